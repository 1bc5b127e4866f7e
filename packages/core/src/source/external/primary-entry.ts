import { isDeepStrictEqual } from 'node:util';
import type { PrimaryChange } from '../../api/event-source.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { Scheduled } from '../../util/deadline-heap.ts';
import type { Pause } from './rate-limiter.ts';

/** Resources by id. They are private copies that nobody alters, so maps may share them. */
export type Items<R> = ReadonlyMap<string, R>;

/** What happened to one resource. It was added if there is no `before`, and deleted if there is no `after`. */
export interface ItemChange<R> {
  readonly id: string;
  readonly before: R | undefined;
  readonly after: R | undefined;
}

/** Numbers the fetches and writes of one source in the order in which they begin. A clock could give two the same time. */
export class Sequence {
  #last = 0;

  next(): number {
    return ++this.#last;
  }
}

/** The cached external resources of one primary. A new primary of the same name gets a new entry. */
export class PrimaryEntry<R, P extends KubernetesObject> implements Scheduled, Pause {
  deadline = 0;
  heapIndex = -1;
  pausedUntil = -Infinity;
  /** The newest version of the primary. */
  primary: PrimaryChange<P>;
  /** The primary's generation that the last fetch was made for. */
  generation: number | undefined;
  /** The first fetch, while it is under way. */
  loading: Promise<R[]> | undefined;
  #items = new Map<string, R>();
  /** The times below are numbers from this sequence. */
  readonly #sequence: Sequence;
  readonly #createdAt: number;
  /** When the fetch that gave `#items` began, or 0 before the first. */
  #fetchedAt = 0;
  /** When each resource was written, by id, until a later fetch has confirmed it. */
  #written: Map<string, number> | undefined;

  constructor(primary: PrimaryChange<P>, sequence: Sequence) {
    this.primary = primary;
    this.#sequence = sequence;
    this.#createdAt = sequence.next();
  }

  get items(): Items<R> {
    return this.#items;
  }

  /** Whether a resource that is not among the items is known not to exist. */
  get isComplete(): boolean {
    return this.#fetchedAt > 0;
  }

  /** Whether the items come from a fetch that began after this primary appeared. */
  get isFetchedSinceCreation(): boolean {
    return this.#fetchedAt > this.#createdAt;
  }

  /** Stores or removes one resource. No fetch that has already begun can undo that. */
  write(id: string, after: R | undefined): ItemChange<R>[] {
    const before = this.#items.get(id);
    (this.#written ??= new Map()).set(id, this.#sequence.next());
    if (after === undefined) this.#items.delete(id);
    else this.#items.set(id, after);
    return isDeepStrictEqual(before, after) ? [] : [{ id, before, after }];
  }

  /** Stores the result of a fetch that began at `startedAt`. Whatever was fetched or written after that is kept. */
  replace(fetched: Items<R>, startedAt: number): ItemChange<R>[] {
    if (startedAt < this.#fetchedAt) return [];
    this.#fetchedAt = startedAt;
    const [old, next] = [this.#items, new Map(fetched)];
    for (const [id, writtenAt] of this.#written ?? []) {
      if (writtenAt < startedAt) this.#written?.delete(id);
      else if (old.has(id)) next.set(id, old.get(id) as R);
      else next.delete(id);
    }
    // Most polls find no change. The old copies are kept then, because short-lived objects are cheaper to collect.
    if (isDeepStrictEqual([...old], [...next])) return [];
    this.#items = next;
    return [...new Set([...old.keys(), ...next.keys()])]
      .map((id) => ({ id, before: old.get(id), after: next.get(id) }))
      .filter(({ before, after }) => !isDeepStrictEqual(before, after));
  }
}
