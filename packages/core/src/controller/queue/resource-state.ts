import type { RetryInfo, Trigger } from '../../api/context.ts';
import type { ResolvedConfiguration } from '../../api/options.ts';
import type { PrimaryState } from '../../api/run-internals.ts';
import type { HotLoopLimiter } from '../../write/hot-loop-limiter.ts';
import { idOf } from '../../resource/object.ts';
import type { Scheduled } from '../../util/deadline-heap.ts';
import { Priority, type Queued } from './fair-queue.ts';
import type { Owners } from '../status/partial-status.ts';

const MAX_TRIGGERS = 16;
/** A rate-limited run waits at least this many milliseconds, so that the window has ended when its timer fires. */
const SHORTEST_POSTPONEMENT = 50;

/** Why a primary has a timer. A `postponed` run is due already, and a rate limit or a pause holds it back. */
export type TimerPurpose = 'retry' | 'reschedule' | 'maxInterval' | 'postponed';

/** A deleted primary that is owed a run. */
export interface Deletion<D> {
  readonly lastKnown: D;
  readonly isFinalStateUnknown: boolean;
  /** A successor of the same name waits for the first delete run, and for the whole of a cleanup. */
  blocksSuccessor: boolean;
  /** Whether the server has confirmed that the event was a deletion, and no departure from a selector. */
  isConfirmed?: boolean;
  /** Present if the run that is owed is a cleanup. */
  readonly onDone: (() => void) | undefined;
}

/**
 * The queue's item for one namespace and name. Runs are serialised by name, so that a primary that was deleted and
 * created again (its successor) never runs at the same time as the deleted one (its predecessor).
 */
export class QueueItem<D> implements Queued {
  readonly key: string;
  /** One for each UID, oldest first. All but the last belong to deleted primaries. */
  states: ResourceState<D>[] = [];
  isRunning = false;
  node: Queued['node'];

  constructor(key: string) {
    this.key = key;
  }

  get namespace(): string {
    return idOf(this.key).namespace ?? '';
  }

  /** The state whose run is next, if one is due. A deletion that blocks its successor hides all later states. */
  get due(): ResourceState<D> | undefined {
    let next: ResourceState<D> | undefined;
    for (const state of this.states) {
      const isDue = state.triggers && state.timer !== 'postponed';
      // The one that has waited longest goes first, or a predecessor that keeps running would starve its successor.
      if (isDue && (!next || state.triggeredAt <= next.triggeredAt)) next = state;
      if (state.deletion?.blocksSuccessor) break;
    }
    return next;
  }
}

/** All that is remembered about one primary. It belongs to a UID: a successor of the same name inherits nothing. */
export class ResourceState<D> implements Scheduled {
  readonly item: QueueItem<D>;
  readonly uid: string;
  /** Present while a run is owed. */
  triggers: Trigger[] | undefined;
  priority: Priority = Priority.backlog;
  /** When the first of those triggers came, in whole milliseconds. */
  triggeredAt = 0;
  /** What its one timer is for. */
  timer: TimerPurpose | undefined;
  deadline = 0;
  heapIndex = -1;
  /** Present from a failure until a success. `deadline` is that of the last retry that was scheduled. */
  retry: { attempts: number; deadline: number } | undefined;
  /** No run starts before this, by the server's `Retry-After`. */
  notBefore = 0;
  /** Present while its runs keep rewriting an object. */
  hotLoopLimiter: HotLoopLimiter | undefined;
  /** The primary is being deleted, and our cleanup is done. It gets no further run. */
  isFinalized = false;
  deletion: Deletion<D> | undefined;
  /** The user's `context.memory`. The framework keeps nothing in it. */
  memory: Map<unknown, unknown> | undefined;
  /** What workflows and dependents keep between runs. */
  primaryState: PrimaryState | undefined;
  /** When its first cleanup run began. */
  cleanupBegan: number | undefined;
  /** Who owned the status at one version. Kept only for a reconciler that returns fresh objects. */
  statusOwners: { resourceVersion: string; owners: Owners } | undefined;
  /** The current window of the rate limit. */
  #window: { start: number; runs: number } | undefined;

  constructor(item: QueueItem<D>, uid: string) {
    this.item = item;
    this.uid = uid;
  }

  /** Notes that a run is owed. Once there are `MAX_TRIGGERS`, a trigger is added only if its reason is new. */
  addTrigger(trigger: Trigger, priority: Priority): void {
    if (!this.triggers) {
      this.triggers = [trigger];
      this.priority = priority;
      return;
    }
    if (priority < this.priority) this.priority = priority;
    const isFull = this.triggers.length >= MAX_TRIGGERS;
    const isCovered = ({ reason, source, key, action }: Trigger): boolean =>
      reason === trigger.reason &&
      (isFull || (source === trigger.source && key === trigger.key && action === trigger.action));
    if (!this.triggers.some(isCovered)) this.triggers.push(trigger);
  }

  retryInfo(maxAttempts: number): RetryInfo | undefined {
    return (
      this.retry && { attemptCount: this.retry.attempts, isLastAttempt: this.retry.attempts >= maxAttempts }
    );
  }

  /** Counts a run that starts now, or returns the time until which it has to wait. */
  admit(now: number, limit: ResolvedConfiguration['rateLimit']): number | undefined {
    const notBefore = Math.max(this.notBefore, this.hotLoopLimiter?.holdsUntil(this.triggers ?? []) ?? 0);
    if (now < notBefore) return notBefore;
    if (!limit) return undefined;
    const window = this.#window;
    if (!window || (window.runs >= limit.maxReconciliations && now >= window.start + limit.within)) {
      this.#window = { start: now, runs: 1 };
    } else if (window.runs < limit.maxReconciliations) {
      window.runs++;
    } else {
      return Math.max(window.start + limit.within, now + SHORTEST_POSTPONEMENT);
    }
    return undefined;
  }
}
