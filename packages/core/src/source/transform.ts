import type { ResolvedConfiguration } from '../api/options.ts';
import type { Projection } from '../cache/entry.ts';
import { keyOf, type KubernetesObject, type ObjectMeta } from '../resource/object.ts';
import { parseObject } from '../resource/parse.ts';
import { markAsPartial, PARTIAL_MARK } from '../resource/partial-copy.ts';
import { field, isJsonObject, jsonCopy, type JsonObject } from '../util/json.ts';
import type { Logger } from '../util/logger.ts';
import { callOrLog, requireSync } from './user-code.ts';

/** The prefix of the annotations by which the framework keeps its records on a primary, and by which one is paused. */
const OWN_ANNOTATIONS = 'steersman.dev/';

/** Caches what a source's `transform` leaves of each object, or the whole object if it fails. */
export function sourceProjection<T extends KubernetesObject>(
  transform: (object: T) => object,
  logOf: () => Logger | undefined,
): Projection<T> {
  return {
    transform(object) {
      const log = logOf();
      if (!log) return object;
      const { apiVersion, kind, metadata } = object;
      const { name, namespace, uid, resourceVersion, ownerReferences, deletionTimestamp } = metadata;
      const identity = { name, namespace, uid, resourceVersion, ownerReferences, deletionTimestamp };
      const reduced = reduce(transform, jsonCopy(object), log) ?? object;
      return { ...reduced, apiVersion, kind, metadata: { ...(reduced.metadata ?? metadata), ...identity } };
    },
  };
}

/**
 * Caches what a controller's `transform` leaves of each primary, and whatever the framework itself reads: the metadata,
 * but for other people's annotations, and the status of a kind that the operator defines.
 */
export function primaryProjection<P extends KubernetesObject>(
  { resource, transform, metadataOnly }: ResolvedConfiguration<P>,
  log: Logger,
): Projection<P> | undefined {
  if (!transform) return undefined;
  return {
    reduction: 'primaryTransform',
    transform(stored) {
      const copy = jsonCopy(stored);
      // What is left afterwards need not fit the schema, so this is the only chance to check it.
      const isInvalid = !metadataOnly && parseObject(resource, copy).problem !== undefined;
      // With this mark, a run parses the primary again, and reports the problem.
      if (isInvalid) return markAsPartial(jsonCopy(stored), 'schema');
      const { apiVersion, kind, metadata } = stored;
      const reduced = reduce(transform, copy, log) ?? stored;
      return {
        ...reduced,
        ...(resource.origin === 'own' && { status: field(stored, 'status') }),
        [PARTIAL_MARK]: undefined,
        apiVersion,
        kind,
        metadata: { ...metadata, annotations: annotationsToKeep(metadata, reduced.metadata) },
      };
    },
  };
}

function annotationsToKeep(stored: ObjectMeta, reduced: unknown): JsonObject | undefined {
  if (!isJsonObject(reduced)) return stored.annotations;
  const own = Object.entries(stored.annotations ?? {}).filter(([key]) => key.startsWith(OWN_ANNOTATIONS));
  const kept = { ...(reduced.annotations as JsonObject | undefined), ...Object.fromEntries(own) };
  return Object.keys(kept).length > 0 ? kept : undefined;
}

/** What `transform` makes of the copy, or nothing if it fails. */
function reduce<T extends KubernetesObject>(
  transform: (object: T) => object,
  copy: T,
  log: Logger,
): JsonObject | undefined {
  return callOrLog<JsonObject | undefined>(log, 'transform', keyOf(copy.metadata), undefined, () => {
    // The result is copied here, so that one that is not JSON is caught and logged like any other failure.
    const reduced = jsonCopy(requireSync(transform(copy)));
    if (!isJsonObject(reduced)) throw new TypeError('transform() must return the reduced object.');
    return reduced;
  });
}
