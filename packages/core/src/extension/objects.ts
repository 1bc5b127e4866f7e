import { patchBetween } from '../client/json-patch.ts';
import { encodeBody, type JsonPatchOperation } from '../client/write.ts';
import { mergeChanges } from '../controller/status/merge.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { parseObject } from '../resource/parse.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { OWNER_SHARD_LABEL_PREFIX, SHARD_LABEL_PREFIX } from '../resource/stored-names.ts';
import { jsonCopy } from '../util/json.ts';

/** The patch is made against the very version that was edited, so there is no other writer to conflict with. */
const NO_OTHER_WRITER = { isOwnWrite: () => false, onConflict: () => {} };

/**
 * The JSON Patch that makes in `raw` the changes that were made in `edited`, a copy of it that went through
 * `parseObject`. The patch neither adds the schema's defaults nor removes the fields that the schema does not know.
 */
export function patchForEdits<T extends KubernetesObject>(
  type: ResourceType<T>,
  raw: T,
  edited: T,
): JsonPatchOperation[] {
  const given = (): T => parseObject(type, jsonCopy(raw)).object;
  const returned = jsonCopy(edited);
  const wanted =
    (type.spec ?? type.status)
      ? mergeChanges({ base: given(), ours: returned, rawBase: raw, theirs: raw }, NO_OTHER_WRITER)
      : returned;
  // encodeBody refuses the mark of a partial copy, which the edit may have copied to another place.
  return JSON.parse(encodeBody(patchBetween(raw, wanted))) as JsonPatchOperation[];
}

/** Whether a label is one that a sharded operator puts on primaries and dependents. */
export function isShardLabel(label: string): boolean {
  return label.startsWith(SHARD_LABEL_PREFIX) || label.startsWith(OWNER_SHARD_LABEL_PREFIX);
}
