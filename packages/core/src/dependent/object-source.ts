import type { KubernetesObject } from '../resource/object.ts';
import { ExternalDependentSource } from './external/dependent-source.ts';
import { KubernetesDependentSource } from './kubernetes/dependent-source.ts';

/**
 * The source of the Kubernetes objects that a dependent stores, given its event source. For an external dependent,
 * those are its state objects. Any other event source has none.
 */
export function objectSourceOf<P extends KubernetesObject>(
  declared: unknown,
): KubernetesDependentSource<KubernetesObject, P> | undefined {
  const source: unknown = declared instanceof ExternalDependentSource ? declared.store?.source : declared;
  return source instanceof KubernetesDependentSource
    ? (source as KubernetesDependentSource<KubernetesObject, P>)
    : undefined;
}
