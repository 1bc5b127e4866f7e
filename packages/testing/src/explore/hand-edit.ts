import { isApiError, type KubernetesClient } from '@steersman/core';
import { valueAt } from '@steersman/core/extension';
import { isJsonObject, toPointer } from '@steersman/core/tooling';
import type { Live } from './trial-objects.ts';
import type { Shape } from './variation.ts';

/** In a list, most fields may be the key that an item is merged by. Editing that would add an item of our own. */
const SAFE_IN_LISTS = ['image', 'value', 'host'];

function* leavesOf(value: unknown, path: string[], isInList: boolean): Generator<string[]> {
  if (Array.isArray(value) || isJsonObject(value)) {
    for (const [key, child] of Object.entries(value))
      yield* leavesOf(child, [...path, key], isInList || Array.isArray(value));
  } else if (!isInList || SAFE_IN_LISTS.includes(path.at(-1) ?? '')) yield path;
}

/**
 * Changes one value that the operator has written, as `kubectl edit` would. It spares generated values, which
 * nothing could restore. Tells whether the server accepted any such edit.
 */
export async function editByHand(
  client: KubernetesClient,
  { type, object, written }: Live,
  shape: Shape,
): Promise<boolean> {
  const {
    apiVersion: _version,
    kind: _kind,
    metadata: _metadata,
    status: _status,
    stringData,
    ...content
  } = JSON.parse(written ?? '{}') as Record<string, unknown>;
  const isSecret = type.id === 'secrets.v1';
  const fields = isSecret ? { data: { ...(content['data'] as object), ...(stringData as object) } } : content;
  for (const path of leavesOf(fields, [], false)) {
    const current = valueAt(object, path);
    const isGenerated = path.reduce((parent, key) => parent.resolve(`.${key}`)[1], shape).varies;
    if (isGenerated || current === undefined || current === null) continue;
    const text = isSecret || path[0] === 'binaryData' ? Buffer.from('edited').toString('base64') : 'edited';
    const value = typeof current === 'number' ? current + 1 : typeof current === 'boolean' ? !current : text;
    try {
      await client.patch(type, object, [{ op: 'replace', path: toPointer(path), value }], {
        fieldManager: 'kubectl-edit',
      });
      return true;
    } catch (error) {
      if (!isApiError(error) || error.code >= 500) throw error;
    }
  }
  return false;
}
