/**
 * What external dependents leave in clusters and in other people's services.
 * Every later release must still understand these names and formats, and give the same keys.
 */
import { hash } from 'node:crypto';
import * as z from 'zod';

/** Keeps a state object through foreground and namespace deletion, until its resources are gone. */
export const STATE_FINALIZER = 'steersman.dev/external-state';

/** The key in a state object's `data`. */
export const STATE_KEY = 'state.json';

const VERSION = 1;

/** A resource that `create` may or may not have made. `attempts` are the desired states that were sent with `key`. */
const pending = z.object({ id: z.string(), key: z.string(), attempts: z.array(z.unknown()).min(1) });
/** A resource that was made. `unseenSince` is the time of that, for as long as no fetch has shown it. */
const created = z.object({ id: z.string(), state: z.string(), unseenSince: z.iso.datetime().optional() });
const document = z.object({ version: z.literal(VERSION), items: z.array(z.union([pending, created])) });

/** What is recorded about one resource. */
export type StateRecord = z.output<typeof pending> | z.output<typeof created>;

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
export interface Scope {
  readonly uid: string;
  readonly fieldManager: string;
  readonly dependent: string;
}

function digestOf({ uid, fieldManager, dependent }: Scope, ...rest: string[]): string {
  return hash('sha256', JSON.stringify([uid, fieldManager, dependent, ...rest]), 'hex');
}

/** The state object's name. It can be worked out without a label or a cache, and a successor has another. */
export function stateName(primaryName: string, scope: Scope): string {
  const readable = primaryName
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '-')
    .replace(/^-/, '')
    .slice(0, 200);
  return `${readable || 'x'}-state-${digestOf(scope).slice(0, 16)}`;
}

/** The idempotency key where no state is kept. It has the form of a UUID, which some services demand. */
export function derivedKey(scope: Scope, id: string): string {
  return digestOf(scope, id).replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5');
}
