import type { WireObject } from '../client/wire/wire-object.ts';
import { contentChangesBetween, describePaths, type Path } from '../util/json.ts';
import { coversPath } from '../resource/managed-fields.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { HASH_ANNOTATION } from '../resource/stored-names.ts';
import { backoffDelay, type Backoff } from '../util/backoff.ts';

/** A streak starts to slow the runs once its rewrites weigh this much. */
const LIMIT = 200;
/**
 * What a rewrite weighs, and the silence, beyond the pause that we imposed, that ends its streak. A rewrite that shows
 * no sign of a loop may follow from an input that keeps changing, or from a loop through other objects.
 */
const LOOPING = { weight: 10, quiet: 2000 };
const UNEXPLAINED = { weight: 1, quiet: 250 };
/**
 * A pause tells those two apart: the events of a loop dry up while we write nothing, and those of a busy input go on.
 * Such a streak is reported only after this many pauses that ended in silence.
 */
const TRIAL_PAUSES = 2;
const SHORTEST_TRIAL = 2 * UNEXPLAINED.quiet;
/** Until a streak is this long, no copy of the object is kept: most streaks end at once, and linger until the next run. */
const UNEXAMINED_RUNS = 2;
const SLOWDOWN: Backoff = { initialInterval: 250, intervalMultiplier: 2, maxInterval: 10_000 };

/** The reasons of the triggers that come from an edit of the primary. */
const EDITS = ['specChanged', 'updated'] as const;
type Edit = (typeof EDITS)[number];

/** How the brake names an object. */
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
  readonly found: { read(): KubernetesObject } | undefined;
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
  /** What our last write left. */
  version: string | undefined;
  left: KubernetesObject | undefined;
  /** Whether the run that last wrote is still going. */
  isInRun = false;
  pausedUntil = 0;

  /** Whether the rewrites themselves show a loop, so that it needs no trial. */
  get isEvident(): boolean {
    return this.loopingWeight >= LIMIT / 2;
  }

  remember(written: Rewrite['written']): void {
    this.version = written.metadata.resourceVersion;
    if (this.runs > UNEXAMINED_RUNS) this.left = written.read();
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

  /** The primary was triggered. */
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

  /** Whether one more rewrite of the object has it reported. That is the moment to find out why. */
  isAboutToEngage(object: string): boolean {
    const streak = this.#streaks.get(object);
    if (!streak || streak.isInRun || streak.isReported || streak.weight < LIMIT) return false;
    return streak.isEvident || streak.slowedRuns >= TRIAL_PAUSES;
  }

  /** Notes a write. Tells whether to report the object now. */
  note(object: string, rewrite: Rewrite): boolean {
    const streak = this.#streaks.get(object) ?? new Streak();
    if (streak.version === rewrite.written.metadata.resourceVersion) return false;
    const engages = this.isAboutToEngage(object);
    if (!streak.isInRun) {
      const isLooping = !streak.left || looksLikeLoop(streak.left, rewrite, this.#hasOtherInput());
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
    streak.isReported ||= engages;
    this.#streaks.set(object, streak);
    return engages;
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

  /** Edits are held only where they feed the loop, as those of a reconciler that changes its own spec do. */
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
 * Whether the write recreates what was deleted, undoes another writer's change, raises the primary's generation again
 * with no one else at work, or raises a generation in answer to nothing but the status that our last write provoked.
 */
function looksLikeLoop(left: KubernetesObject, rewrite: Rewrite, hasOtherInput: boolean): boolean {
  const { found, written, created, isPrimary } = rewrite;
  if (created || !found) return created;
  const before = found.read();
  const theirs = changedPaths(left, before);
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
  // These paths go by position, which the entry does not know, so any item of a list will do.
  return coversPath(fields, path, (child) => /^[kv]:/.test(child));
}
