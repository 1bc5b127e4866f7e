import type { View } from '../cache/entry.ts';
import { isJsonObject, jsonCopy } from '../util/json.ts';
import type { Logger } from '../util/logger.ts';
import { keyOf, type KubernetesObject } from '../resource/object.ts';
import { atOnce, shielded } from './user-code.ts';

/** Caches what a user's `transform` leaves of each object, or the whole object if it fails. */
export function reducingView<T extends KubernetesObject>(
  transform: (object: T) => Partial<T>,
  logOf: () => Logger | undefined,
): View<T> {
  return {
    transform(object) {
      const log = logOf();
      if (!log) return object;
      const { apiVersion, kind, metadata } = object;
      const { name, namespace, uid, resourceVersion, ownerReferences, deletionTimestamp } = metadata;
      const identity = { name, namespace, uid, resourceVersion, ownerReferences, deletionTimestamp };
      return shielded<object>(log, 'transform', keyOf(metadata), object, () => {
        // Copied here, so that a result that is no JSON fails inside the shield.
        const reduced = jsonCopy(atOnce(transform(jsonCopy(object))));
        if (!isJsonObject(reduced)) throw new TypeError('It has to return the reduced object.');
        return { ...reduced, apiVersion, kind, metadata: { ...(reduced.metadata ?? metadata), ...identity } };
      });
    },
  };
}
