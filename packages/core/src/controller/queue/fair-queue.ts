/** New changes; objects found at start-up with a generation still to deal with; and the rest of the backlog. */
export const Priority = { change: 0, unobserved: 1, backlog: 2 } as const;
/** Lower goes first. */
export type Priority = (typeof Priority)[keyof typeof Priority];

/** Whose turn it is while all three have work. A turn that is not needed goes to the most urgent. */
const TURNS: readonly Priority[] = [0, 0, 0, 1, 0, 0, 1, 2];

/** Something that waits in a {@link FairQueue}. */
export interface Queued {
  readonly namespace: string;
  /** Its current place. The queue owns it. */
  ticket: { readonly priority: Priority } | undefined;
}

interface Ticket<T> {
  readonly priority: Priority;
  readonly item: T;
  next: Ticket<T> | undefined;
}

/** The waiting items of one namespace, which is itself waiting for its turn. */
interface Line<T> {
  readonly namespace: string;
  first: Ticket<T>;
  last: Ticket<T>;
  next: Line<T> | undefined;
}

/** One priority: its namespaces take turns, and within each it is first come, first served. */
class Rotation<T extends Queued> {
  readonly #lines = new Map<string, Line<T>>();
  #first: Line<T> | undefined;
  #last: Line<T> | undefined;

  push(ticket: Ticket<T>): void {
    const { namespace } = ticket.item;
    const line = this.#lines.get(namespace);
    if (line) {
      line.last = line.last.next = ticket;
    } else {
      const created = { namespace, first: ticket, last: ticket, next: undefined };
      this.#lines.set(namespace, created);
      this.#append(created);
    }
  }

  shift(): T | undefined {
    for (let line = this.#first; line; line = this.#first) {
      this.#first = line.next;
      line.next = undefined;
      const ticket = line.first;
      if (ticket.next) {
        line.first = ticket.next;
        this.#append(line);
      } else {
        this.#lines.delete(line.namespace);
      }
      if (ticket.item.ticket === ticket) return ticket.item;
    }
    this.#last = undefined;
    return undefined;
  }

  #append(line: Line<T>): void {
    if (this.#first && this.#last) this.#last.next = line;
    else this.#first = line;
    this.#last = line;
  }
}

/** A queue in which urgent items go first, yet no priority and no namespace starves. A step takes constant time on average. */
export class FairQueue<T extends Queued> {
  readonly #rotations = [new Rotation<T>(), new Rotation<T>(), new Rotation<T>()] as const;
  #turn = 0;
  #size = 0;
  #withdrawn = 0;

  get size(): number {
    return this.#size;
  }

  /** Adds the item, or moves it up if it already waits with a lower priority. */
  push(item: T, priority: Priority): void {
    if (!item.ticket) this.#size++;
    else if (item.ticket.priority <= priority) return;
    const ticket = { priority, item, next: undefined };
    item.ticket = ticket;
    this.#rotations[priority].push(ticket);
  }

  delete(item: T): void {
    if (!item.ticket) return;
    item.ticket = undefined;
    // Withdrawn tickets are dropped as they come up. On a standby none ever does, so they are swept here.
    if (--this.#size === 0 || ++this.#withdrawn > this.#size) this.#sweep();
  }

  shift(): T | undefined {
    if (this.#size === 0) return undefined;
    const [change, unobserved, backlog] = this.#rotations;
    const preferred = this.#rotations[TURNS[this.#turn++ % TURNS.length] as Priority];
    const item = (preferred.shift() ?? change.shift() ?? unobserved.shift() ?? backlog.shift()) as T;
    item.ticket = undefined;
    if (--this.#size === 0) this.#sweep();
    return item;
  }

  #sweep(): void {
    this.#withdrawn = 0;
    for (const rotation of this.#rotations) {
      const waiting: T[] = [];
      for (let item = rotation.shift(); item; item = rotation.shift()) waiting.push(item);
      for (const item of waiting) {
        const ticket = item.ticket as Ticket<T>;
        ticket.next = undefined;
        rotation.push(ticket);
      }
    }
  }
}
