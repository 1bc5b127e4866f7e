import { contentChangesBetween, describePaths, field, isJsonObject, type Path } from '../resource/json.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { HASH_ANNOTATION } from '../resource/stamp.ts';
import { backoffDelay, type Backoff } from '../time/backoff.ts';

/** Runs in a row that may rewrite one object at full speed. */
const FREE_REWRITES = 20;
/** A pause this long, beyond the one that we imposed, ends a streak. */
const QUIET = 2000;
const SLOWDOWN: Backoff = { initialInterval: 250, intervalMultiplier: 2, maxInterval: 10_000 };

interface Streak {
  runs: number;
  /** The version that our last write left. */
  version: string;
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
    return streak?.runs === FREE_REWRITES && streak.expiresAt !== Infinity;
  }

  /** Notes a write that left the object at `version`. Tells whether it engaged the brake. */
  note(object: string, version: string): boolean {
    const streak = this.#streaks.get(object) ?? { runs: 0, version: '', expiresAt: 0 };
    if (streak.version === version) return false;
    const engages = this.isAboutToEngage(object);
    if (streak.expiresAt !== Infinity) streak.runs++;
    streak.version = version;
    streak.expiresAt = Infinity;
    this.#streaks.set(object, streak);
    return engages;
  }

  /** How many milliseconds the next run has to wait. */
  endRun(now: number): number {
    let longest = 0;
    for (const streak of this.#streaks.values()) {
      if (streak.expiresAt !== Infinity) continue;
      const pause = streak.runs > FREE_REWRITES ? backoffDelay(SLOWDOWN, streak.runs - FREE_REWRITES) : 0;
      streak.expiresAt = now + pause + QUIET;
      longest = Math.max(longest, pause);
    }
    return longest;
  }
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
  const changes = contentChangesBetween(before, after).map(({ path }) => path);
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

function owns(fields: unknown, [key, ...rest]: Path): boolean {
  if (!isJsonObject(fields)) return false;
  const children = Object.keys(fields);
  if (key === undefined || children.length === 0) return true;
  // Items are listed by key and paths go by position, so any item of the list will do.
  const candidates = children.filter((child) => child === `f:${key}` || /^[kv]:/.test(child));
  return candidates.some((child) => owns(field(fields, child), rest));
}
