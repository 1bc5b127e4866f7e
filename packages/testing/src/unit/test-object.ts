import { randomUUID } from 'node:crypto';
import type { KubernetesObject, Manifest, ResourceType } from '@steersman/core';
import { Secret } from '@steersman/core/kinds';
import { encodeStringData, jsonCopy, parseObject, type JsonObject } from '@steersman/core/tooling';

/**
 * A whole object for a unit test: with its kind, a UID, generation 1 and its spec's zod defaults. It is named
 * `test` and is in the namespace `default`, unless its metadata says otherwise. A Secret's `stringData` becomes `data`.
 */
export function testObject<T extends KubernetesObject, Input extends KubernetesObject>(
  type: ResourceType<T, Input>,
  manifest: Manifest<NoInfer<Input>>,
): T {
  const { apiVersion, kind, scope } = type;
  const namespace = scope === 'Namespaced' ? 'default' : undefined;
  const metadata = {
    name: 'test',
    namespace,
    uid: randomUUID(),
    creationTimestamp: new Date().toISOString().replace(/\.\d+/, ''),
    generation: 1,
    ...jsonCopy(manifest.metadata),
  };
  const content: JsonObject = { ...manifest, apiVersion, kind, metadata };
  if (type.id === Secret.id) encodeStringData(content);
  const whole = jsonCopy(content) as unknown as T;
  // The server knows the defaults of our own kinds only, and keeps the fields that a partial schema lacks.
  if (type.origin !== 'own') return whole;
  const { object, problem } = parseObject(type, whole);
  if (problem) throw new TypeError(`This ${kind} does not fit its schema: ${problem}`);
  return object;
}
