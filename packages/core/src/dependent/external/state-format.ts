/**
 * What external dependents leave in clusters and in other people's services.
 * Every later release must still understand these names and formats, and give the same keys.
 */
import { hash } from 'node:crypto';
import * as z from 'zod';

/** The key in a state object's `data`. */
export const STATE_KEY = 'state.json';

const VERSION = 1;

/** A resource that `create` may or may not have made. `attempts` are the desired states that were sent with `key`. */
const pending = z.object({
  id: z.string(),
  key: z.string(),
  attempts: z.array(z.unknown()).min(1),
  /** The operation that the service has begun for the one entry of `attempts`. */
  operation: z.string().optional(),
});
/** A resource that was made. */
const created = z.object({
  id: z.string(),
  state: z.string(),
  /** It was taken over by `importId`, so another primary may have it on record too. */
  imported: z.boolean().optional(),
  /** When it was made, for as long as no fetch has shown it. */
  unseenSince: z.iso.datetime().optional(),
  /** Since when fetches that used to show it have not. */
  missingSince: z.iso.datetime().optional(),
  /** We have asked for its deletion, so a fetch that does not show it is believed at once. */
  deleting: z.boolean().optional(),
  /** The id that it had until it was given up for lost. It is looked for again only when that id is deleted. */
  formerId: z.string().optional(),
  /** What `create` returned, until the workflow has had it. Only a Secret holds this. */
  createResult: z.unknown().optional(),
  /**
   * The values of the option `secret`, by field, for as long as the resource lives. Only a Secret holds this. It is empty
   * if the creation has not shown them, so that nobody can have used the resource.
   */
  secret: z.record(z.string(), z.unknown()).optional(),
});
const document = z.object({ version: z.literal(VERSION), items: z.array(z.union([pending, created])) });

/** What is recorded about a resource that was made. */
export type CreatedRecord = z.output<typeof created>;

/** What is recorded about a resource whose creation has not been seen to end. */
export type PendingRecord = z.output<typeof pending>;

/** What is recorded about one resource. */
export type StateRecord = PendingRecord | CreatedRecord;

/** The text under {@link STATE_KEY}. */
export function encodeState(records: Iterable<StateRecord>): string {
  return JSON.stringify({ version: VERSION, items: [...records] });
}

/** The records in a text, or `undefined` if it is damaged or of a later version. */
export function decodeState(text: string): StateRecord[] | undefined {
  try {
    return document.parse(JSON.parse(text)).items;
  } catch {
    // Either error could quote the text, which may be secret.
    return undefined;
  }
}

/** One dependent of one primary. */
export interface StateOwner {
  readonly uid: string;
  readonly fieldManager: string;
  readonly dependent: string;
}

function digestOf({ uid, fieldManager, dependent }: StateOwner, ...rest: string[]): string {
  return hash('sha256', JSON.stringify([uid, fieldManager, dependent, ...rest]), 'hex');
}

/** The state object's name. It can be worked out without a label or a cache, and differs for each UID. */
export function stateName(primaryName: string, scope: StateOwner): string {
  const readable = primaryName
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '-')
    .replace(/^-/, '')
    .slice(0, 200);
  return `${readable || 'x'}-state-${digestOf(scope).slice(0, 16)}`;
}

/** The form of the names that {@link stateName} gives. The API server's own regular expressions must understand it. */
export const STATE_NAME = /-state-[0-9a-f]{16}$/;

/** The idempotency key where no state is kept. It has the form of a UUID, which some services demand. */
export function derivedKey(scope: StateOwner, id: string): string {
  return digestOf(scope, id).replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5');
}
