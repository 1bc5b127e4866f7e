import type { WireObject } from '../client/wire-object.ts';
import { contentChangesBetween, describePaths, type Path } from '../resource/json.ts';
import { coversPath } from '../resource/managed-fields.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { HASH_ANNOTATION } from '../resource/stamp.ts';
import { backoffDelay, type Backoff } from '../time/backoff.ts';

/** A streak starts to slow the runs once its rewrites weigh this much. */
const LIMIT = 200;
/**
 * What a rewrite weighs, and the pause, beyond the one that we imposed, that ends its streak. One that shows no
 * sign of a loop may follow a burst of edits to some input, or a loop through other objects. Only stamina tells.
 */
const LOOPING = { weight: 10, quiet: 2000 };
const UNEXPLAINED = { weight: 1, quiet: 250 };
/** Until a streak is this long, no copy of the object is kept: most streaks end at once, and linger until the next run. */
const UNEXAMINED_RUNS = 2;
const SLOWDOWN: Backoff = { initialInterval: 250, intervalMultiplier: 2, maxInterval: 10_000 };

/** A write that may have changed an object. */
export interface Rewrite {
  /** What the cache showed before. */
  readonly found: { read(): KubernetesObject } | undefined;
  readonly written: Pick<WireObject, 'metadata' | 'read'>;
  readonly created: boolean;
  readonly isPrimary: boolean;
}

interface Streak {
  runs: number;
  weight: number;
  slowedRuns: number;
  quiet: number;
  /** What our last write left. */
  version?: string | undefined;
  left?: KubernetesObject;
  /** Infinity while the run that last wrote is still going. */
  expiresAt: number;
}

/** Notices, for one primary, that run after run rewrites the same object, and spaces those runs out. */
export class RewriteBrake {
  readonly #streaks = new Map<string, Streak>();

  get isIdle(): boolean {
    return this.#streaks.size === 0;
  }

  beginRun(now: number): void {
    for (const [object, streak] of this.#streaks) if (streak.expiresAt < now) this.#streaks.delete(object);
  }

  /** Whether one more rewrite of the object engages the brake. That is the moment to find out why. */
  isAboutToEngage(object: string): boolean {
    const streak = this.#streaks.get(object);
    return streak?.slowedRuns === 0 && streak.weight >= LIMIT && streak.expiresAt !== Infinity;
  }

  /** Notes a write. Tells whether it engaged the brake. */
  note(object: string, rewrite: Rewrite): boolean {
    const streak = this.#streaks.get(object) ?? {
      runs: 0,
      weight: 0,
      slowedRuns: 0,
      quiet: 0,
      expiresAt: 0,
    };
    const { resourceVersion } = rewrite.written.metadata;
    if (streak.version === resourceVersion) return false;
    const engages = this.isAboutToEngage(object);
    if (streak.expiresAt !== Infinity) {
      const { weight, quiet } = !streak.left || looksLikeLoop(streak.left, rewrite) ? LOOPING : UNEXPLAINED;
      if (streak.weight >= LIMIT) streak.slowedRuns++;
      streak.runs++;
      streak.weight += weight;
      streak.quiet = quiet;
    }
    streak.version = resourceVersion;
    if (streak.runs > UNEXAMINED_RUNS) streak.left = rewrite.written.read();
    streak.expiresAt = Infinity;
    this.#streaks.set(object, streak);
    return engages;
  }

  /** How many milliseconds the next run has to wait. */
  endRun(now: number): number {
    let longest = 0;
    for (const streak of this.#streaks.values()) {
      if (streak.expiresAt !== Infinity) continue;
      const pause = streak.slowedRuns > 0 ? backoffDelay(SLOWDOWN, streak.slowedRuns) : 0;
      streak.expiresAt = now + pause + streak.quiet;
      longest = Math.max(longest, pause);
    }
    return longest;
  }
}

/**
 * Whether the write recreates what was deleted, undoes another writer's change, answers the status that our
 * last write provoked, or raises the primary's generation again with no one else at work.
 */
function looksLikeLoop(left: KubernetesObject, { found, written, created, isPrimary }: Rewrite): boolean {
  if (created || !found) return created;
  const before = found.read();
  const theirs = changedPaths(left, before);
  const ours = changedPaths(before, written.read());
  if (theirs.length === 0) return isPrimary && written.metadata.generation !== before.metadata.generation;
  const isStatus = ([first]: Path): boolean => first === 'status';
  return (
    ours.some((mine) => theirs.some((other) => overlap(mine, other))) ||
    (theirs.some(isStatus) && !ours.some(isStatus))
  );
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
