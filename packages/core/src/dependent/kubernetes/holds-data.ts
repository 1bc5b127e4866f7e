import type { KubernetesObject } from '../../resource/object.ts';
import { isSecretType, type ResourceType } from '../../resource/resource-type.ts';
import type { KubernetesObjectOptions } from './options.ts';
import { mayRetain } from './retention.ts';

/** The kinds whose objects hold data that nothing can make again. */
export const HOLDS_DATA = new Set([
  'PersistentVolumeClaim',
  'PersistentVolume',
  'Namespace',
  'CustomResourceDefinition',
  'VolumeSnapshot',
  'VolumeSnapshotContent',
]);

type DataOptions = Pick<
  KubernetesObjectOptions<KubernetesObject, KubernetesObject>,
  'prune' | 'createOnly'
> & { readonly deletionPolicy?: unknown; readonly fixedAtCreation?: readonly unknown[] };

/** Whether a dependent's objects hold data, by their kind or by the dependent's options. */
export function holdsData(type: ResourceType, options: DataOptions): boolean {
  // A password that was generated once is as hard to replace as the volume that it opens.
  const isGeneratedOnce = options.createOnly || (isSecretType(type) && options.fixedAtCreation?.length);
  return !(options.prune ?? !(isGeneratedOnce || mayRetain(options) || HOLDS_DATA.has(type.kind)));
}
