import { isDeepStrictEqual } from 'node:util';
import type { PrimaryChange } from '../../api/event-source.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { Scheduled } from '../../util/deadline-heap.ts';

/** Resources by id. They are private copies that nobody alters, so maps may share them. */
export type Items<R> = ReadonlyMap<string, R>;

/** What happened to one resource. It was added if there is no `before`, and deleted if there is no `after`. */
export interface ItemChange<R> {
  readonly id: string;
  readonly before: R | undefined;
  readonly after: R | undefined;
}

let lastMoment = 0;

/** Orders fetches and writes. A clock would give two of them the same time. */
export function nextMoment(): number {
  return ++lastMoment;
}

/** The external resources of one primary, which is one UID. */
export class Slot<R, P extends KubernetesObject> implements Scheduled {
  deadline = 0;
  heapIndex = -1;
  /** The newest version of the primary. */
  primary: PrimaryChange<P>;
  /** The primary's generation that the last fetch was made for. */
  generation: number | undefined;
  /** The first fetch, while it is under way. */
  loading: Promise<R[]> | undefined;
  #items = new Map<string, R>();
  readonly #born = nextMoment();
  /** When the fetch began that `#items` stems from. */
  #asOf = 0;
  /** When each resource was written that no later fetch has confirmed. */
  #written: Map<string, number> | undefined;

  constructor(primary: PrimaryChange<P>) {
    this.primary = primary;
  }

  get items(): Items<R> {
    return this.#items;
  }

  /** Whether a resource that is not among the items is known not to exist. */
  get isComplete(): boolean {
    return this.#asOf > 0;
  }

  /** Whether the items stem from a fetch that began in this primary's lifetime. */
  get isOwn(): boolean {
    return this.#asOf > this.#born;
  }

  /** Stores or removes one resource. No fetch that has already begun can undo that. */
  write(id: string, after: R | undefined): ItemChange<R>[] {
    const before = this.#items.get(id);
    (this.#written ??= new Map()).set(id, nextMoment());
    if (after === undefined) this.#items.delete(id);
    else this.#items.set(id, after);
    return isDeepStrictEqual(before, after) ? [] : [{ id, before, after }];
  }

  /** Takes the answer of a fetch that began at `since`, except where it has been overtaken. */
  replace(fetched: Items<R>, since: number): ItemChange<R>[] {
    if (since < this.#asOf) return [];
    this.#asOf = since;
    const [old, next] = [this.#items, new Map(fetched)];
    for (const [id, moment] of this.#written ?? []) {
      if (moment < since) this.#written?.delete(id);
      else if (old.has(id)) next.set(id, old.get(id) as R);
      else next.delete(id);
    }
    // Most polls bring no news. Keeping the old copies lets the new ones die young, which keeps the heap small.
    if (isDeepStrictEqual([...old], [...next])) return [];
    this.#items = next;
    return [...new Set([...old.keys(), ...next.keys()])]
      .map((id) => ({ id, before: old.get(id), after: next.get(id) }))
      .filter(({ before, after }) => !isDeepStrictEqual(before, after));
  }
}
