/**
 * Decides when a resource that fetches do not show is gone. Many services are eventually consistent, so one read
 * proves nothing: believing it would create a second resource, or leave the first one behind.
 */
import { digest } from '../kubernetes/desired-object.ts';
import type { CreatedRecord, StateRecord } from './state-format.ts';
import type { Records } from './state-source.ts';

/** How long a service may take to show a new resource. One that is missing after that is taken to be gone. */
const VISIBILITY_LIMIT = 300_000;

/** How many lost resources are remembered for each id. */
const MAX_FORMER = 5;

/** How long a resource that fetches used to show must stay missing: two polls, and 3 to 10 seconds. */
export function gracePeriodFor(pollPeriod: number): number {
  return Math.min(Math.max(2 * pollPeriod, 3000), 10_000);
}

/** The records of the resources that fetches should show. */
export function expectedIn(records: Records | undefined): CreatedRecord[] {
  return [...(records?.values() ?? [])].filter(
    (record): record is CreatedRecord => 'state' in record && record.formerId === undefined,
  );
}

/** Updates the records from a fresh fetch. Drops those whose resource is gone, and returns the ones that we did not delete. */
export function noteFetch(
  records: Records,
  shown: ReadonlyMap<string, unknown>,
  now: Date,
  gracePeriod: number,
): CreatedRecord[] {
  const lost: CreatedRecord[] = [];
  for (const record of expectedIn(records)) {
    if (shown.has(record.id)) {
      record.unseenSince = record.missingSince = undefined;
      continue;
    }
    if (!record.deleting) {
      if (!record.unseenSince) record.missingSince ??= now.toISOString();
      const limit = record.unseenSince ? VISIBILITY_LIMIT : gracePeriod;
      if (now.getTime() - Date.parse(record.unseenSince ?? record.missingSince ?? '') < limit) continue;
      lost.push(record);
    }
    records.delete(record.id);
  }
  return lost;
}

/** In how many milliseconds to look again for a resource that no fetch shows. */
export function nextLookFor({ missingSince }: CreatedRecord, now: Date, gracePeriod: number): number {
  if (!missingSince) return VISIBILITY_LIMIT;
  // Another replica's clock may be ahead of ours.
  return Math.min(gracePeriod, Date.parse(missingSince) + gracePeriod - now.getTime());
}

/** Keeps the state of a resource that was given up, so that it is not left behind if it exists after all. */
export function rememberLost(records: Records, { id: formerId, state, imported }: CreatedRecord): void {
  const earlier = [...records.values()].filter((record) => 'state' in record && record.formerId === formerId);
  for (const { id } of earlier.slice(0, 1 - MAX_FORMER)) records.delete(id);
  const id = `${formerId} (lost, ${digest([state])})`;
  records.set(id, { id, state, imported, formerId });
}

/**
 * Adds an earlier primary's records, and returns the ids for which both have a resource. The earlier one of those is
 * then treated as a lost one is: it is not used, and goes along with its replacement.
 */
export function mergeRecords(records: Records, earlier: Records): string[] {
  const identityOf = (record: StateRecord): string => ('key' in record ? record.key : record.state);
  const known = new Set([...records.values()].map(identityOf));
  const duplicated: string[] = [];
  for (const record of earlier.values()) {
    if (known.has(identityOf(record))) continue;
    if (!records.has(record.id)) {
      records.set(record.id, record);
      continue;
    }
    duplicated.push(record.id);
    if ('state' in record) rememberLost(records, record);
  }
  return duplicated;
}

/** The lost resources whose id is no longer wanted. */
export function unwantedLostIn(
  records: Records | undefined,
  wanted: ReadonlyMap<string, unknown>,
): CreatedRecord[] {
  return [...(records?.values() ?? [])].filter(
    (record): record is CreatedRecord =>
      'state' in record && record.formerId !== undefined && !wanted.has(record.formerId),
  );
}

/** Those of the fetched resources that have a record, by the record's id. */
export function recordedAmong<R>(
  records: Records,
  resources: R[],
  stateOf: (resource: R) => string,
): Map<string, R> {
  const byState = new Map(resources.map((resource) => [stateOf(resource), resource]));
  const paired = new Map<string, R>();
  for (const { id, state } of expectedIn(records))
    if (byState.has(state)) paired.set(id, byState.get(state) as R);
  return paired;
}
