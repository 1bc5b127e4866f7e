import { TerminalError } from '../util/errors.ts';
import { field, isJsonObject, type JsonObject } from '../util/json.ts';
import { keyOf, type KubernetesObject } from './object.ts';

/**
 * The field that marks a copy which lacks some of the stored object's content. It is an ordinary field, so that it
 * survives a spread, a clone and a JSON round trip. No label, annotation or data key can have this name.
 */
export const PARTIAL_MARK = 'steersman:partial';

/** Why a copy lacks some of the content. */
export type Reduction = 'metadataOnly' | 'transform' | 'primaryTransform' | 'schema' | 'depth';

interface Mark {
  readonly reducedBy: Reduction;
  /** The kind and key of the object that was copied. */
  readonly of: string;
}

const CAUSES: Record<Reduction, string> = {
  metadataOnly: 'it comes from a cache with "metadataOnly"',
  primaryTransform: 'its controller has a "transform"',
  transform: 'it comes from a source with "transform"',
  schema: 'its schema leaves out the fields that it does not name',
  depth: 'it is nested too deeply',
};

/** Marks the object and its metadata, since code that builds one object from another often spreads only one of the two. */
export function markAsPartial<T extends KubernetesObject>(object: T, reducedBy: Reduction): T {
  const mark: Mark = { reducedBy, of: `${object.kind} "${keyOf(object.metadata)}"` };
  for (const part of [object, object.metadata]) (part as unknown as JsonObject)[PARTIAL_MARK] ??= mark;
  return object;
}

/** Why the object lacks some of its content, or `undefined` if it is whole. */
export function reductionOf(object: unknown): Reduction | undefined {
  return (markOn(object) ?? markOn(field(object, 'metadata')))?.reducedBy;
}

/** Whether a primary has been reduced by its controller's `metadataOnly` or `transform`. */
export function isReducedPrimary(primary: unknown): boolean {
  const reduction = reductionOf(primary);
  return reduction === 'metadataOnly' || reduction === 'primaryTransform';
}

/** Throws if the object is a partial copy. For a write that stores its argument as the whole object. */
export function checkIsWhole(action: string, object: unknown): void {
  const mark = markOn(object) ?? markOn(field(object, 'metadata'));
  if (mark) throw refusal(action, mark);
}

/**
 * Throws if `content` is a partial copy of the very object that it is to be written to. Content that only borrows
 * the metadata of such a copy, or that makes another object from it, is what its author meant.
 */
export function checkIsNoPartialCopyOf(action: string, content: unknown, kind: string, key: string): void {
  const mark = markOn(content);
  if (mark?.of === `${kind} "${key}"`) throw refusal(action, mark);
}

function markOn(value: unknown): Mark | undefined {
  return isJsonObject(value) ? (value[PARTIAL_MARK] as Mark | undefined) : undefined;
}

function refusal(action: string, { of, reducedBy }: Mark): TerminalError {
  return new TerminalError(
    `This copy of ${of} holds only some of its fields, because ${CAUSES[reducedBy]}, so ${action} could erase ` +
      `the others. Use edit(), or patch() with only the fields to change. For the primary, return ` +
      `UpdateControl.patchResource() with the copy that reconcile() was given.`,
  );
}
