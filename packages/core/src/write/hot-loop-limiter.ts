import type { WireObject } from '../client/wire/wire-object.ts';
import { contentChangesBetween, describePaths, type Path } from '../util/json.ts';
import { coversPath } from '../resource/managed-fields.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { HASH_ANNOTATION } from '../resource/stored-names.ts';
import { backoffDelay, type Backoff } from '../util/backoff.ts';

/** A streak slows the primary's runs once the weights of its rewrites add up to this. */
const LIMIT = 200;
/**
 * The weight of a rewrite that looks like a loop, and of one that does not. The second kind may come from an input that
 * keeps changing, or from a loop through other objects. A streak ends when no run has started for `quiet`
 * milliseconds after the pause that the limiter imposed.
 */
const LOOPING = { weight: 10, quiet: 2000 };
const UNEXPLAINED = { weight: 1, quiet: 250 };
/**
 * A trial pause tells a busy input from a loop through other objects. While nothing is written, the events of a loop
 * stop, and those of a busy input go on. Such a loop is reported after this many pauses in which the events stopped.
 */
const TRIAL_PAUSES = 2;
const SHORTEST_TRIAL = 2 * UNEXPLAINED.quiet;
/**
 * No copy of the object is kept until a streak has more runs than this. Most streaks have one run, and stay in memory
 * until the primary's next run.
 */
const UNEXAMINED_RUNS = 2;
const SLOWDOWN: Backoff = { initialInterval: 250, intervalMultiplier: 2, maxInterval: 10_000 };

/** The reasons of the triggers that come from an edit of the primary. */
const EDITS = ['specChanged', 'updated'] as const;
type Edit = (typeof EDITS)[number];

/** Identifies an object among those of all kinds. */
export function objectId(type: Pick<ResourceType, 'id'>, key: string): string {
  return `${type.id} ${key}`;
}

/** Why a run takes place: a trigger's reason and, for a secondary resource in a cluster, its {@link objectId}. */
export interface Cause {
  readonly reason: string;
  readonly object?: string | undefined;
}

/** A write that may have changed an object. */
export interface Rewrite {
  /** What the cache showed before. */
  readonly cached: { read(): KubernetesObject } | undefined;
  readonly written: Pick<WireObject, 'metadata' | 'read'>;
  readonly created: boolean;
  readonly isPrimary: boolean;
}

/** The runs in a row that have rewritten one object. */
class Streak {
  runs = 0;
  /** How many of them an edit of the primary has triggered. */
  readonly edits: Record<Edit, number> = { specChanged: 0, updated: 0 };
  weight = 0;
  /** The part of the weight that comes from rewrites with a sign of a loop. */
  loopingWeight = 0;
  slowedRuns = 0;
  isReported = false;
  quiet = 0;
  /** The resourceVersion and the object that our last write produced. */
  version: string | undefined;
  lastWritten: KubernetesObject | undefined;
  /** Whether the run that last wrote is still going. */
  isInRun = false;
  pausedUntil = 0;

  /** Whether the rewrites themselves show a loop, so that no trial pause is needed. */
  get isEvident(): boolean {
    return this.loopingWeight >= LIMIT / 2;
  }

  remember(written: Rewrite['written']): void {
    this.version = written.metadata.resourceVersion;
    if (this.runs > UNEXAMINED_RUNS) this.lastWritten = written.read();
  }
}

/** Notices, for one primary, that run after run rewrites the same object, and spaces those runs out. */
export class HotLoopLimiter {
  readonly #streaks = new Map<string, Streak>();
  #causes: readonly Cause[] = [];
  #lastEventAt = -Infinity;

  get isIdle(): boolean {
    return this.#streaks.size === 0;
  }

  /** Call it for each trigger of the primary. */
  noteTrigger({ reason }: Cause, now: number): void {
    if (!this.#letsPass(reason)) this.#lastEventAt = now;
  }

  /** The time before which no run with these causes may start. An edit that is no part of the loop is never held. */
  holdsUntil(causes: readonly Cause[]): number {
    if (causes.some(({ reason }) => this.#letsPass(reason))) return 0;
    let until = 0;
    for (const { slowedRuns, pausedUntil } of this.#streaks.values())
      if (slowedRuns > 0) until = Math.max(until, pausedUntil);
    return until;
  }

  beginRun(now: number, causes: readonly Cause[]): void {
    this.#causes = causes;
    for (const [object, { isInRun, slowedRuns, isEvident, pausedUntil, quiet }] of this.#streaks) {
      const hasBusyInput =
        slowedRuns > 0 && !isEvident && this.#lastEventAt > pausedUntil - UNEXPLAINED.quiet;
      if (!isInRun && (hasBusyInput || pausedUntil + quiet < now)) this.#streaks.delete(object);
    }
  }

  /** Whether the next rewrite of the object will be reported, so that the caller can first fetch the live object. */
  isAboutToReport(object: string): boolean {
    const streak = this.#streaks.get(object);
    if (!streak || streak.isInRun || streak.isReported || streak.weight < LIMIT) return false;
    return streak.isEvident || streak.slowedRuns >= TRIAL_PAUSES;
  }

  /** Notes a write. Tells whether to report the object now. */
  note(object: string, rewrite: Rewrite): boolean {
    const streak = this.#streaks.get(object) ?? new Streak();
    if (streak.version === rewrite.written.metadata.resourceVersion) return false;
    const isToBeReported = this.isAboutToReport(object);
    if (!streak.isInRun) {
      const isLooping =
        !streak.lastWritten || looksLikeLoop(streak.lastWritten, rewrite, this.#hasOtherInput());
      const { weight, quiet } = isLooping ? LOOPING : UNEXPLAINED;
      if (streak.weight >= LIMIT) streak.slowedRuns++;
      streak.runs++;
      for (const edit of EDITS) if (this.#causes.some(({ reason }) => reason === edit)) streak.edits[edit]++;
      streak.weight += weight;
      if (isLooping) streak.loopingWeight += weight;
      streak.quiet = quiet;
    }
    streak.remember(rewrite.written);
    streak.isInRun = true;
    streak.isReported ||= isToBeReported;
    this.#streaks.set(object, streak);
    return isToBeReported;
  }

  /** Notes a write that cannot be part of a loop, so that it is not later taken for another writer's. */
  noteUncounted(object: string, written: Rewrite['written']): void {
    this.#streaks.get(object)?.remember(written);
  }

  endRun(now: number): void {
    for (const streak of this.#streaks.values()) {
      if (!streak.isInRun) continue;
      const shortest = streak.isEvident ? 0 : SHORTEST_TRIAL;
      const pause = streak.slowedRuns > 0 ? Math.max(shortest, backoffDelay(SLOWDOWN, streak.slowedRuns)) : 0;
      streak.pausedUntil = now + pause;
      streak.isInRun = false;
    }
  }

  /** Whether a trigger starts a run at once. Edits wait only if they feed the loop, as when a reconciler changes its own spec. */
  #letsPass(reason: string): boolean {
    if (reason === 'deleted') return true;
    const edit = EDITS.find((each) => each === reason);
    if (!edit) return false;
    return [...this.#streaks.values()].every(
      ({ slowedRuns, edits, runs }) => slowedRuns === 0 || edits[edit] < runs / 4,
    );
  }

  /** Whether something other than the objects that it keeps rewriting has triggered this run. */
  #hasOtherInput(): boolean {
    return this.#causes.some(
      ({ reason, object = '' }) => reason === 'secondary' && !this.#streaks.has(object),
    );
  }
}

/**
 * Whether the write shows one of the signs of a loop:
 * - it recreates an object that was deleted;
 * - it changes a field that another writer has just changed;
 * - it raises the primary's generation again, although nobody else has changed the primary;
 * - it raises an object's generation, and the only new input is the status that followed our last write.
 */
function looksLikeLoop(lastWritten: KubernetesObject, rewrite: Rewrite, hasOtherInput: boolean): boolean {
  const { cached, written, created, isPrimary } = rewrite;
  if (created || !cached) return created;
  const before = cached.read();
  const theirs = changedPaths(lastWritten, before);
  const ours = changedPaths(before, written.read());
  const raisesGeneration = written.metadata.generation !== before.metadata.generation;
  if (theirs.length === 0) return isPrimary && raisesGeneration;
  if (ours.some((mine) => theirs.some((other) => overlap(mine, other)))) return true;
  return raisesGeneration && !hasOtherInput && theirs.some(([first]) => first === 'status');
}

function changedPaths(before: KubernetesObject, after: KubernetesObject): Path[] {
  return contentChangesBetween(before, after).map(({ path }) => path);
}

function overlap(a: Path, b: Path): boolean {
  return a.every((key, index) => index >= b.length || key === b[index]);
}

/** Says which fields a write keeps changing and who else sets them, from the live object before and after it. */
export function explainRewrites(
  before: KubernetesObject | undefined,
  after: KubernetesObject,
  fieldManager: string | undefined,
): string {
  const subject = `${after.kind} "${after.metadata.name}"`;
  const slowed = 'over and over, so its runs are slowed down.';
  if (!before)
    return `${subject} is being written ${slowed} Look for something that keeps deleting or changing it.`;
  const changes = changedPaths(before, after);
  const paths = changes.length > 1 ? changes.filter((path) => path.at(-1) !== HASH_ANNOTATION) : changes;
  const rivals = (before.metadata.managedFields ?? [])
    .filter(({ manager, fieldsV1 }) => manager !== fieldManager && paths.some((path) => owns(fieldsV1, path)))
    .map(({ manager }) => `"${manager}"`);
  const cause =
    rivals.length > 0
      ? `The field manager ${[...new Set(rivals)].join(' and ')} sets them too: let only one side do so.`
      : 'No other field manager sets them: look for a value that differs on every run, such as a timestamp.';
  return `${subject} is being rewritten ${slowed} Fields: ${describePaths(paths)}. ${cause}`;
}

function owns(fields: unknown, path: Path): boolean {
  // Our paths name list items by position and `managedFields` by key or value, so any item of a list counts as a match.
  return coversPath(fields, path, (child) => /^[kv]:/.test(child));
}
