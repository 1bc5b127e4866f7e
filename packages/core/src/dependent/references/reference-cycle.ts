/** Finds deleted primaries that wait only for each other. No order suits their references, so any of them may go first. */
import type { ObjectMeta } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import type { AnyReferrersSource } from './referrers-source.ts';

type Uid = ObjectMeta['uid'];

/**
 * The UIDs of all that the primary waits for, directly or through others, if each of those waits for the primary in turn.
 * Otherwise the set is empty: one of them is not deleted or can go first, and may need the others until then.
 */
export function cycleThrough(
  source: Pick<AnyReferrersSource, 'guardsOf'>,
  type: ResourceType,
  primary: ObjectMeta,
): Set<Uid> {
  // Both loops also visit what is added during them.
  const reached = new Map([[primary.uid, { type, metadata: primary }]]);
  const waitersOf = new Map<Uid, Uid[]>();
  for (const [uid, { type: kind, metadata }] of reached) {
    const guards = metadata.deletionTimestamp ? source.guardsOf(kind, metadata) : [];
    if (guards.length === 0) return new Set();
    for (const guard of guards) {
      for (const referrer of guard.referrersTo({ apiVersion: kind.apiVersion, kind: kind.kind, metadata })) {
        if (!reached.has(referrer.uid))
          reached.set(referrer.uid, { type: guard.resourceType, metadata: referrer });
        const waiters = waitersOf.get(referrer.uid) ?? [];
        waiters.push(uid);
        waitersOf.set(referrer.uid, waiters);
      }
    }
  }
  const waiting = new Set(waitersOf.get(primary.uid));
  for (const uid of waiting) for (const waiter of waitersOf.get(uid) ?? []) waiting.add(waiter);
  return waiting.size === reached.size ? waiting : new Set();
}
