import { isJsonObject } from '../util/json.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import type { References } from './mappers.ts';
import { atOnce, present } from './user-code.ts';

/** A reference, made complete. */
export interface Target {
  readonly key: string;
  readonly namespace: string | undefined;
  /** Present if only this very object is meant, and no other of its name. */
  readonly uid: string | undefined;
}

/**
 * Completes what a mapper returned. Names come from users' objects: one that no object can have, being empty or
 * holding a slash, refers to nothing. It never reaches into another namespace.
 */
export function targetsOf(
  references: References,
  type: ResourceType,
  defaultNamespace: string | undefined,
): Target[] {
  return present(atOnce(references)).flatMap((reference): Target[] => {
    const { name, namespace: given, uid } = partsOf(reference);
    if (!name || name.includes('/')) return [];
    if (type.scope === 'Cluster') return [{ key: name, namespace: undefined, uid }];
    const namespace = given ?? defaultNamespace;
    if (namespace === undefined) {
      throw new TypeError(
        `A cluster-scoped object has no namespace to lend: name that of ${type.kind} "${name}".`,
      );
    }
    return namespace.includes('/') ? [] : [{ key: `${namespace}/${name}`, namespace, uid }];
  });
}

function partsOf(reference: unknown): Record<'name' | 'namespace' | 'uid', string | undefined> {
  const given = typeof reference === 'string' ? { name: reference } : reference;
  const id = isJsonObject(given) && 'metadata' in given ? given['metadata'] : given;
  if (!isJsonObject(id) || Symbol.iterator in id) throw malformed();
  const part = (name: string): string | undefined => {
    const value = id[name] ?? '';
    if (typeof value !== 'string') throw malformed();
    return value || undefined;
  };
  return { name: part('name'), namespace: part('namespace'), uid: part('uid') };
}

function malformed(): TypeError {
  return new TypeError(
    'A mapper returns a name, { name, namespace }, an object, an array of those, or undefined.',
  );
}
