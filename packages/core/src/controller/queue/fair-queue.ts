/**
 * `change` is for new events. `unobserved` is for primaries that were found at start-up with an unobserved generation
 * or a deletion mark. `backlog` is for the other primaries found then, and for periodic runs.
 */
export const Priority = { change: 0, unobserved: 1, backlog: 2 } as const;
/** Lower goes first. */
export type Priority = (typeof Priority)[keyof typeof Priority];

/** The order in which the priorities are served. If one has no work, its turn goes to the most urgent that has. */
const TURNS: readonly Priority[] = [0, 0, 0, 1, 0, 0, 1, 2];

/** Something that waits in a {@link FairQueue}. */
export interface Queued {
  readonly namespace: string;
  /** Its current node, while it is queued. Only the queue sets it. */
  node: { readonly priority: Priority } | undefined;
}

/** A node of a linked list. It is stale, and skipped, once its item has been deleted or has moved up. */
interface QueueNode<T> {
  readonly priority: Priority;
  readonly item: T;
  next: QueueNode<T> | undefined;
}

/** The waiting items of one namespace. `next` is the namespace whose turn follows. */
interface NamespaceQueue<T> {
  readonly namespace: string;
  first: QueueNode<T>;
  last: QueueNode<T>;
  next: NamespaceQueue<T> | undefined;
}

/** One priority: its namespaces take turns, and within each it is first come, first served. */
class PriorityLevel<T extends Queued> {
  readonly #queues = new Map<string, NamespaceQueue<T>>();
  #first: NamespaceQueue<T> | undefined;
  #last: NamespaceQueue<T> | undefined;

  push(node: QueueNode<T>): void {
    const { namespace } = node.item;
    const queue = this.#queues.get(namespace);
    if (queue) {
      queue.last = queue.last.next = node;
    } else {
      const created = { namespace, first: node, last: node, next: undefined };
      this.#queues.set(namespace, created);
      this.#append(created);
    }
  }

  shift(): T | undefined {
    for (let queue = this.#first; queue; queue = this.#first) {
      this.#first = queue.next;
      queue.next = undefined;
      const node = queue.first;
      if (node.next) {
        queue.first = node.next;
        this.#append(queue);
      } else {
        this.#queues.delete(queue.namespace);
      }
      if (node.item.node === node) return node.item;
    }
    this.#last = undefined;
    return undefined;
  }

  #append(queue: NamespaceQueue<T>): void {
    if (this.#first && this.#last) this.#last.next = queue;
    else this.#first = queue;
    this.#last = queue;
  }
}

/** A queue in which urgent items go first, yet no priority and no namespace starves. A step takes constant time on average. */
export class FairQueue<T extends Queued> {
  readonly #levels = [new PriorityLevel<T>(), new PriorityLevel<T>(), new PriorityLevel<T>()] as const;
  #turn = 0;
  #size = 0;
  #deletedSinceSweep = 0;

  get size(): number {
    return this.#size;
  }

  /** Adds the item, or moves it up if it already waits with a lower priority. */
  push(item: T, priority: Priority): void {
    if (!item.node) this.#size++;
    else if (item.node.priority <= priority) return;
    const node = { priority, item, next: undefined };
    item.node = node;
    this.#levels[priority].push(node);
  }

  delete(item: T): void {
    if (!item.node) return;
    item.node = undefined;
    // `shift` drops the stale nodes that it meets. A standby never shifts, so they are also swept here.
    if (--this.#size === 0 || ++this.#deletedSinceSweep > this.#size) this.#sweep();
  }

  shift(): T | undefined {
    if (this.#size === 0) return undefined;
    const [change, unobserved, backlog] = this.#levels;
    const preferred = this.#levels[TURNS[this.#turn++ % TURNS.length] as Priority];
    const item = (preferred.shift() ?? change.shift() ?? unobserved.shift() ?? backlog.shift()) as T;
    item.node = undefined;
    if (--this.#size === 0) this.#sweep();
    return item;
  }

  #sweep(): void {
    this.#deletedSinceSweep = 0;
    for (const level of this.#levels) {
      const waiting: T[] = [];
      for (let item = level.shift(); item; item = level.shift()) waiting.push(item);
      for (const item of waiting) {
        const node = item.node as QueueNode<T>;
        node.next = undefined;
        level.push(node);
      }
    }
  }
}
