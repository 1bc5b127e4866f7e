import type { Clock } from './clock.ts';

/** Something that waits in a {@link DeadlineHeap}. The heap owns both fields. */
export interface Scheduled {
  deadline: number;
  /** Its place in the heap, or -1. */
  heapIndex: number;
}

/** Any number of deadlines on one timer. Items carry their own position, so moving one allocates nothing. */
export class DeadlineHeap<T extends Scheduled> {
  readonly #items: T[] = [];
  readonly #clock: Clock;
  readonly #onDue: (item: T) => void;
  #armedFor = Infinity;
  #cancelTimer: (() => void) | undefined;

  constructor(clock: Clock, onDue: (item: T) => void) {
    this.#clock = clock;
    this.#onDue = onDue;
  }

  get size(): number {
    return this.#items.length;
  }

  /** Adds the item, or moves it if it already waits. */
  set(item: T, deadline: number): void {
    item.deadline = deadline;
    if (item.heapIndex < 0) item.heapIndex = this.#items.push(item) - 1;
    this.#settle(item);
    this.#arm();
  }

  delete(item: T): void {
    if (item.heapIndex < 0) return;
    const last = this.#items.pop() as T;
    if (last !== item) {
      last.heapIndex = item.heapIndex;
      this.#settle(last);
    }
    item.heapIndex = -1;
    if (this.#items.length === 0) this.#disarm();
  }

  /** A timer that is set too early is left alone: waking for nothing is cheaper than resetting it on every change. */
  #arm(): void {
    const earliest = this.#items[0]?.deadline ?? Infinity;
    if (earliest >= this.#armedFor) return;
    this.#cancelTimer?.();
    this.#armedFor = earliest;
    this.#cancelTimer = this.#clock.setTimer(earliest - this.#clock.now(), () => this.#fire());
  }

  #disarm(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    this.#armedFor = Infinity;
  }

  #fire(): void {
    this.#disarm();
    const now = this.#clock.now();
    for (let item = this.#items[0]; item && item.deadline <= now; item = this.#items[0]) {
      this.delete(item);
      this.#onDue(item);
    }
    this.#arm();
  }

  #settle(item: T): void {
    const items = this.#items;
    let index = item.heapIndex;
    const takeFrom = (other: T): void => {
      const vacated = other.heapIndex;
      items[(other.heapIndex = index)] = other;
      index = vacated;
    };
    while (index > 0) {
      const parent = items[(index - 1) >> 1] as T;
      if (parent.deadline <= item.deadline) break;
      takeFrom(parent);
    }
    for (;;) {
      const left = items[2 * index + 1];
      const right = items[2 * index + 2];
      const child = left && right && right.deadline < left.deadline ? right : left;
      if (!child || child.deadline >= item.deadline) break;
      takeFrom(child);
    }
    items[(item.heapIndex = index)] = item;
  }
}
