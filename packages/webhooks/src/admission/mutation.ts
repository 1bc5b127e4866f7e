import type { KubernetesObject, ResourceType } from '@steersman/core';
import { encodeBody, jsonCopy, mergeChanges, parseObject, patchBetween } from '@steersman/core/internal';

/** Nobody else writes to an object during its admission. */
const ALONE = { isOwnWrite: () => false, onConflict: () => {} };

/** A copy of the object as a reconciler would see it: with the schema's defaults, and without unknown fields. */
export function handlersCopy(type: ResourceType, raw: KubernetesObject): KubernetesObject {
  return parseObject(type, jsonCopy(raw)).object;
}

/** The JSON Patch that makes in `raw` the changes which a handler made in its copy, and no others. */
export function patchFor(type: ResourceType, raw: KubernetesObject, changed: KubernetesObject): object[] {
  const returned = jsonCopy(changed);
  const wanted =
    (type.spec ?? type.status)
      ? mergeChanges({ given: handlersCopy(type, raw), returned, original: raw, latest: raw }, ALONE)
      : returned;
  // The handler may have copied the mark of a partial copy to another place.
  return JSON.parse(encodeBody(patchBetween(raw, wanted))) as object[];
}
