import { randomUUID } from 'node:crypto';
import type { KubernetesObject, Manifest, ResourceType } from '@steersman/core';
import { jsonCopy, parseObject } from '@steersman/core/tooling';

/**
 * A whole object for a unit test: with its kind, a UID, generation 1 and its spec's zod defaults. It is named
 * `test` and is in the namespace `default`, unless its metadata says otherwise.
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
  const whole = jsonCopy({ ...manifest, apiVersion, kind, metadata }) as unknown as T;
  // The server knows the defaults of our own kinds only, and keeps the fields that a partial schema lacks.
  if (type.origin !== 'own') return whole;
  const { object, problem } = parseObject(type, whole);
  if (problem) throw new TypeError(`This ${kind} does not fit its schema: ${problem}`);
  return object;
}
