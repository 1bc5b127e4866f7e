import type { Checkpoint, ObjectFacts } from './checkpoint.ts';
import type { Fault } from './faults.ts';
import type { FindingType } from './report.ts';
import { OBSERVED, pathMatcher, textOf } from './state-tree.ts';
import type { Mismatch, Variation } from './variation.ts';

/** Something that is wrong in one trial. */
export interface Problem {
  readonly type: FindingType;
  readonly step: number;
  /** What is wrong, as a clause. Absent where the mismatches say it. */
  readonly summary?: string;
  /** Problems with the same subjects are taken to have one cause. */
  readonly subjects: readonly string[];
  readonly mismatches?: readonly Mismatch[];
  /** The error of a run that was still failing. */
  readonly error?: string | undefined;
}

/** The checkpoints of a scenario's clean runs, each by step. */
export type CleanRuns = readonly (readonly Checkpoint[])[];

/** Whether a mismatch is of something that is missing, that should not be there, or that has another value. */
export function changeOf({ expected, actual }: Mismatch): 'missing' | 'extra' | 'changed' {
  return expected.length === actual.length
    ? 'changed'
    : expected.length > actual.length
      ? 'missing'
      : 'extra';
}

/** Decides what counts as a finding, given what the clean runs have shown to vary. */
export class Judge {
  readonly #variation: Variation;
  readonly #isRetained: (path: string) => boolean;

  constructor(variation: Variation, retained: readonly string[]) {
    this.#variation = variation;
    this.#isRetained = pathMatcher(retained);
  }

  /** After the last step: a primary that is still there, or anything that it has left. `initial` is from before the first step. */
  afterDeletion(initial: Checkpoint, last: Checkpoint): Problem | undefined {
    const stuck = this.stuckPrimary(last);
    if (stuck) return stuck;
    const left = last.objects
      .filter((object) => object.isOperators && !object.outlivesPrimary)
      .map((object) => this.#pathOf(object));
    const mismatches = this.#variation
      .compare(initial.state, last.state)
      .filter((each) =>
        each.subject === OBSERVED
          ? changeOf(each) !== 'missing' && !last.retainsObserved
          : left.includes(each.path),
      )
      .filter(({ path }) => !this.#isRetained(path));
    return fromMismatches('leftBehind', last, mismatches);
  }

  stuckPrimary({ step, objects, failures }: Checkpoint): Problem | undefined {
    const stuck = objects.find(({ isPrimary, heldBy }) => isPrimary && heldBy);
    if (!stuck) return undefined;
    const summary = `${stuck.kind} ${stuck.name} never finishes deleting: it keeps the finalizer ${stuck.heldBy?.join(', ')}`;
    return {
      type: 'neverDeleted',
      step,
      summary,
      subjects: [`${stuck.kind} is stuck`],
      error: failures[0]?.message,
    };
  }

  /** Runs that fail and are retried without end. */
  endlessRetries({ step, failures }: Checkpoint, mayBeInvalid: boolean): Problem | undefined {
    const error = failures.find(
      ({ isRetried, isInvalid }) => isRetried && !(mayBeInvalid && isInvalid),
    )?.message;
    if (error === undefined) return undefined;
    const summary = 'the primary never settles: its runs fail, and are retried for ever';
    return { type: 'neverSettles', step, summary, subjects: [error.replace(/\d+/g, '')], error };
  }

  /** In a clean run: a volume or the like that a step has had deleted and made again. */
  replacedData(before: Checkpoint, after: Checkpoint): Problem | undefined {
    const earlier = (object: ObjectFacts): number =>
      before.objects.find(({ kind, name }) => kind === object.kind && name === object.name)?.live.creations ??
      Infinity;
    const replaced = after.objects.find(
      (object) => object.isOperators && object.holdsData && object.live.creations > earlier(object),
    );
    return replaced && this.#madeTwice(after, replaced);
  }

  /** Compares a spec that was reached by edits with the same spec created at once. */
  againstFresh(fresh: Checkpoint, edited: Checkpoint): Problem | undefined {
    return fromMismatches('differsFromFresh', edited, this.#acrossHistories(fresh, edited));
  }

  /** Compares the last of a trial's checkpoints with the clean runs' at the same step. */
  againstClean(runs: CleanRuns, checkpoints: readonly Checkpoint[], fault: Fault): Problem | undefined {
    const actual = checkpoints.at(-1) as Checkpoint;
    const expected = runs[0]?.[actual.step];
    // What a failing run leaves depends on how far it got, and on what was there before.
    if (!expected || expected.failures.length > 0) return undefined;
    const isAfter = actual.step >= fault.step;
    const hasOtherHistory = isAfter && ['missedEdits', 'recreatedPrimary'].includes(fault.type);
    const mismatches = hasOtherHistory
      ? this.#acrossHistories(expected, actual)
      : this.#variation
          .compare(expected.state, actual.state)
          .filter((mismatch) => !(isAfter && this.#startsAnew(expected, fault, mismatch)));
    // Whoever deletes the primary or one of its objects has given up the data that goes with it.
    const mayLoseData = isAfter && ['missedEdits', 'recreatedPrimary', 'deletedObject'].includes(fault.type);
    const isReplaced = isAfter && (fault.type === 'recreatedPrimary' || fault.type === 'deletedObject');
    return (
      (this.stuckPrimary(expected) ? undefined : this.stuckPrimary(actual)) ??
      fromMismatches('differsFromCleanRun', actual, mismatches) ??
      this.endlessRetries(actual, false) ??
      (isReplaced && this.#isDataAffected(expected, fault)
        ? undefined
        : this.#extraCreation(expected, actual)) ??
      this.#brokenCopy(runs, actual, isReplaced ? fault : undefined) ??
      (mayLoseData ? undefined : this.#regenerated(runs, checkpoints))
    );
  }

  #pathOf({ kind, name }: ObjectFacts): string {
    return this.#variation.objectAt(kind, name)[0];
  }

  /** Some objects depend on their history on purpose: they are never updated, or never removed. */
  #acrossHistories(expected: Checkpoint, actual: Checkpoint): Mismatch[] {
    const objects = [...expected.objects, ...actual.objects];
    // What is retained stays as the last spec that the operator saw has left it.
    const isDeleted = !objects.some(({ isPrimary }) => isPrimary);
    return this.#variation.compare(expected.state, actual.state).filter((mismatch) => {
      if (mismatch.subject === OBSERVED && isDeleted && actual.retainsObserved) return false;
      const isWhole = mismatch.path === mismatch.subject;
      const isIntended = objects.some(
        (object) =>
          this.#pathOf(object) === mismatch.subject &&
          ((isDeleted && object.outlivesPrimary) ||
            (isWhole ? object.outlivesSpec : object.keepsFields || object.isState)),
      );
      return !isIntended && !this.#isRetained(mismatch.path);
    });
  }

  /** An object whose fields keep their first values takes today's when it is deleted and made again. */
  #startsAnew({ objects }: Checkpoint, { type, target }: Fault, { subject, path }: Mismatch): boolean {
    const isInDeleted = type === 'deletedObject' && subject === target && path !== subject;
    return isInDeleted && objects.some((object) => object.keepsFields && this.#pathOf(object) === target);
  }

  #holdsData(object: ObjectFacts): boolean {
    if (object.holdsData) return true;
    const data = this.#variation.objectAt(object.kind, object.name)[1].resolve('.data')[1];
    return object.kind === 'Secret' && !object.isState && !data.varyingPaths().next().done;
  }

  #isDataAffected(expected: Checkpoint, { type, target }: Fault): boolean {
    return (
      type === 'recreatedPrimary' ||
      !expected.objects.some((object) => this.#pathOf(object) === target && !this.#holdsData(object))
    );
  }

  #extraCreation(expected: Checkpoint, actual: Checkpoint): Problem | undefined {
    const usual = (object: ObjectFacts): number =>
      Math.max(
        1,
        ...expected.objects
          .filter((each) => this.#pathOf(each) === this.#pathOf(object))
          .map(({ live }) => live.creations),
      );
    const twice = actual.objects.find(
      (object) => object.isOperators && this.#holdsData(object) && object.live.creations > usual(object),
    );
    return twice && this.#madeTwice(actual, twice);
  }

  #madeTwice({ step }: Checkpoint, object: ObjectFacts): Problem {
    const summary = `${object.kind} ${object.name}, which holds data, was deleted and made again`;
    return { type: 'dataLost', step, summary, subjects: [`${this.#pathOf(object)} is made twice`] };
  }

  /** A generated value that each clean run has in two places, as a password is in a Secret and in a database. */
  #brokenCopy(runs: CleanRuns, actual: Checkpoint, replacing: Fault | undefined): Problem | undefined {
    const clean = runs
      .flatMap((run) => run[actual.step] ?? [])
      .map(({ state }) => this.#variation.generatedValues(state));
    const values = this.#variation.generatedValues(actual.state);
    const kept = actual.objects
      .filter(({ keepsFields }) => replacing && keepsFields)
      .map((object) => this.#pathOf(object));
    const isKept = pathMatcher(kept);
    const firstPaths = new Map<string, string>();
    for (const [path, value] of clean[0] ?? []) {
      const first = firstPaths.get(value) ?? path;
      firstPaths.set(value, first);
      if (values.get(first) === values.get(path) || clean.some((run) => run.get(first) !== run.get(path)))
        continue;
      // A create-only copy cannot follow its source, unless the copy is the source: then the other side has to follow.
      if (isKept(first) && isKept(path)) continue;
      const summary = `${first} and ${path} hold different values, though they are equal in every clean run`;
      return { type: 'differsFromCleanRun', step: actual.step, summary, subjects: [first, path].sort() };
    }
    return undefined;
  }

  /** A password, or an external resource's id, that each clean run keeps from one step to the next. */
  #regenerated(runs: CleanRuns, checkpoints: readonly Checkpoint[]): Problem | undefined {
    const [before, after] = checkpoints.slice(-2);
    if (!before || !after) return undefined;
    const changed = (from: Checkpoint | undefined, to: Checkpoint | undefined): string[] => {
      const [old, now] = [from, to].map((each) => this.#variation.generatedValues(each?.state ?? new Map()));
      return [...(old ?? [])].filter(([path, value]) => now?.get(path) !== value).map(([path]) => path);
    };
    const usual = new Set(runs.flatMap((run) => changed(run[before.step], run[after.step])));
    const isData = pathMatcher(['Secret/*.data', OBSERVED]);
    const path = changed(before, after).find((each) => isData(each) && !usual.has(each));
    if (path === undefined) return undefined;
    const summary = `${path} was generated anew, though every clean run keeps its value`;
    return { type: 'dataLost', step: after.step, summary, subjects: [`${path} is made twice`] };
  }
}

/** Whether two checkpoints hold the very same state. */
export function isSameState(a: Checkpoint, b: Checkpoint): boolean {
  return textOf(a.state) === textOf(b.state);
}

function fromMismatches(
  type: FindingType,
  { step, failures }: Checkpoint,
  mismatches: readonly Mismatch[],
): Problem | undefined {
  if (mismatches.length === 0) return undefined;
  const subjects = mismatches.map(
    (each) =>
      `${each.subject} ${each.path === each.subject || each.subject === OBSERVED ? changeOf(each) : 'changed'}`,
  );
  return { type, step, mismatches, subjects: [...new Set(subjects)].sort(), error: failures[0]?.message };
}
