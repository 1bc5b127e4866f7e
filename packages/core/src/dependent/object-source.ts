/**
 * Tells the sources of the different dependents apart. It goes by their marks and imports only their types, because
 * `instanceof` would put the code of each feature into the bundle of every operator.
 */
import type { EventSource } from '../api/event-source.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { ExternalDependentSource } from './external/dependent-source.ts';
import { KubernetesDependentSource } from './kubernetes/dependent-source.ts';
import type { ReferencedSource } from './references/referenced-source.ts';

/** Whether this is the source of an external dependent. */
export function isExternalSource<P extends KubernetesObject>(
  source: EventSource<P> | undefined,
): source is ExternalDependentSource<unknown, P> {
  return source?.isExternalDependent === true;
}

/** Whether this source keeps the objects that primaries refer to. */
export function isReferencedSource<P extends KubernetesObject>(
  source: EventSource<P>,
): source is ReferencedSource<KubernetesObject, P> {
  return source.isReference === true;
}

/**
 * The source of the Kubernetes objects that a dependent stores, given its event source. For an external dependent,
 * those are its state objects. Any other event source has none.
 */
export function objectSourceOf<P extends KubernetesObject>(
  declared: EventSource<P> | undefined,
): KubernetesDependentSource<KubernetesObject, P> | undefined {
  const source: unknown = isExternalSource(declared) ? declared.store?.source : declared;
  return source instanceof KubernetesDependentSource
    ? (source as KubernetesDependentSource<KubernetesObject, P>)
    : undefined;
}
