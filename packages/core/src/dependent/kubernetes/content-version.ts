/**
 * Release 0.1.0 marked pods with the versions of their Secrets, and with nothing that stands for the content. If we
 * change only a Secret's metadata, as for a shard or a new release's label, before its workloads have their check, the
 * earlier version is the one proof that those pods are up to date. So the same write records it on the Secret.
 */
import { field, jsonEqual } from '../../util/json.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { CONTENT_VERSION_ANNOTATION } from '../../resource/stored-names.ts';
import { ownsField } from './field-paths.ts';

/** Whether an input's version stands in for its content in a pod template's annotation. */
export function isStampedByVersion(input: KubernetesObject): boolean {
  return (
    input.kind === 'Secret' || ['data', 'binaryData', 'spec'].every((key) => field(input, key) === undefined)
  );
}

/** The annotation to send with a write that leaves the object's content as it is, if its kind needs one. */
export function contentVersionOf(object: KubernetesObject): Record<string, string> | undefined {
  if (!['Secret', 'ConfigMap'].includes(object.kind) || !isStampedByVersion(object)) return undefined;
  const { annotations, resourceVersion = '' } = object.metadata;
  return { [CONTENT_VERSION_ANNOTATION]: annotations?.[CONTENT_VERSION_ANNOTATION] || resourceVersion };
}

/** Whether applying `body` changes a Secret's or a ConfigMap's data. `ours` is what our applies own of the object. */
export function changesData(body: object, object: KubernetesObject, ours: unknown): boolean {
  return ['data', 'binaryData'].some((name) => {
    const [sent, stored] = [field(body, name) ?? {}, field(object, name) ?? {}];
    return [...Object.keys(sent), ...Object.keys(stored)].some((key) =>
      field(sent, key) === undefined
        ? ownsField(ours, [name, key])
        : !jsonEqual(field(sent, key), field(stored, key)),
    );
  });
}
