import * as z from 'zod';
import type { Inventory } from '../api/inventory.ts';
import type { Lease } from '../resource/kinds.ts';
import { INVENTORY_ANNOTATION } from '../resource/stored-names.ts';
import type { LeaseCache } from './lease-cache.ts';
import { isReplicaLease } from './lease-names.ts';

/** Each inventory's entries, by its name. */
const inventories = z.record(z.string(), z.array(z.string()));

/** A controller's {@link Inventory}, in an annotation on the operator's Leases. Their renewals store each change. */
export function leaseInventory(leaseCache: LeaseCache, controller: string): Inventory {
  /** Whether each entry that this process has an opinion on belongs in the inventory. Absent until it has looked. */
  let changes: Map<string, boolean> | undefined;
  const store = (annotations: Record<string, string>): void => {
    const all = inventoriesIn(annotations);
    const entries = new Set([...(all.get(controller) ?? []), ...(changes?.keys() ?? [])]);
    all.set(controller, [...entries].filter((entry) => changes?.get(entry) !== false).toSorted());
    annotations[INVENTORY_ANNOTATION] = JSON.stringify(Object.fromEntries(all));
  };
  const change = (entries: readonly string[], isPresent: boolean): void => {
    if (!changes) leaseCache.annotators.push(store);
    changes ??= new Map();
    for (const entry of entries) changes.set(entry, isPresent);
  };
  const liveLeases = (): Lease[] =>
    leaseCache
      .all()
      .filter((observed) => leaseCache.isLive(observed))
      .map(({ lease }) => lease);
  const entriesOn = ({ metadata }: Lease): string[] | undefined =>
    inventoriesIn(metadata.annotations).get(controller);
  return {
    read() {
      const stored = liveLeases().map(entriesOn);
      if (!changes && stored.every((entries) => !entries)) return undefined;
      // A replica of an earlier release may since have written objects of a kind that this process has removed.
      return [...new Set([...stored.flatMap((entries) => entries ?? []), ...(changes?.keys() ?? [])])];
    },
    add: (entries) => change(entries, true),
    remove: (entries) => change(entries, false),
    isLargerOnPeers() {
      // A shard's Lease is handed on with its entries, whereas a replica's own has only those of one process.
      const replicas = liveLeases().filter(isReplicaLease);
      const own = replicas
        .filter(({ spec }) => spec?.holderIdentity === leaseCache.identity)
        .flatMap((lease) => entriesOn(lease) ?? []);
      return replicas.some((lease) => entriesOn(lease)?.some((entry) => !own.includes(entry)));
    },
  };
}

/** The inventories on one Lease. A damaged annotation counts as none, which costs one search of all kinds. */
export function inventoriesIn(annotations: Record<string, string> | undefined): Map<string, string[]> {
  try {
    return new Map(
      Object.entries(inventories.parse(JSON.parse(annotations?.[INVENTORY_ANNOTATION] ?? '{}'))),
    );
  } catch {
    return new Map();
  }
}
