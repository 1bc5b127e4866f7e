import { hash } from 'node:crypto';
import type { JsonPatchOperation, Write } from '../client/write.ts';
import { field, fromPointer, isJsonObject, jsonEqual, valueAt } from '../util/json.ts';
import type { CacheEntry } from '../cache/entry.ts';

/** Identifies an apply. It stays in memory only. */
export function digestOfApply({ fieldManager, subresource, body }: Write): string {
  return hash('sha256', JSON.stringify([fieldManager, subresource, body]), 'base64');
}

/** Whether the cached version shows that the write would change nothing. When in doubt, it would. */
export function changesNothing(write: Write, cached: CacheEntry): boolean {
  if (cached.marked || (write.subresource ?? 'status') !== 'status') return false;
  switch (write.verb) {
    // Values alone cannot tell whether an apply drops a field that an earlier one set.
    case 'apply':
      return cached.appliedDigest !== undefined && cached.appliedDigest === digestOfApply(write);
    case 'update':
      return jsonEqual(write.body, cached.read());
    case 'mergePatch':
      return isMergedInto(write.body, cached.read());
    case 'jsonPatch': {
      const object = cached.read();
      return (write.body as JsonPatchOperation[]).every((operation) => holdsIn(operation, object));
    }
    default:
      return false;
  }
}

function isMergedInto(patch: unknown, actual: unknown): boolean {
  if (!isJsonObject(patch)) return patch === undefined || jsonEqual(patch ?? undefined, actual);
  return (
    isJsonObject(actual) && Object.keys(patch).every((key) => isMergedInto(patch[key], field(actual, key)))
  );
}

function holdsIn(operation: JsonPatchOperation, object: unknown): boolean {
  const path = fromPointer(operation.path);
  const insertsItem = operation.op === 'add' && Array.isArray(valueAt(object, path.slice(0, -1)));
  return 'value' in operation && !insertsItem && jsonEqual(operation.value, valueAt(object, path));
}
