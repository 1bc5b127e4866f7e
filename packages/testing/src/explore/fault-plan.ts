import type { Checkpoint } from './checkpoint.ts';
import { targetOf, WRITE_FAULTS, type Fault, type Write } from './faults.ts';
import type { TrialResult } from './trial.ts';
import type { Variation } from './variation.ts';

/** The faults to try in one step of a scenario, given its clean runs. */
export function faultsIn(
  step: number,
  runs: readonly TrialResult[],
  variation: Variation,
  isRetained: (path: string) => boolean,
): Fault[] {
  const [run] = runs;
  const now = run?.checkpoints[step];
  if (!run || !now) return [];
  const before = run.checkpoints[step - 1] ?? run.initial;
  const isDeletion = step === run.checkpoints.length - 1;
  const faults: Fault[] = [
    ...writeTargets(step, runs).flatMap((place) => WRITE_FAULTS.map((type) => ({ type, step, ...place }))),
    { type: 'downtime', step },
    { type: 'serverBehind', step },
    ...changingWatches(before, now).map((target): Fault => ({ type: 'laggingWatch', step, target })),
  ];
  // An operator that misses everything from the creation to the deletion has nothing to get wrong.
  for (let count = 1; count <= (isDeletion ? step - 1 : step); count++)
    faults.push({ type: 'missedEdits', step, count });
  if (isDeletion) return faults;
  faults.push({ type: 'recreatedPrimary', step });
  const objects = now.objects.filter(
    ({ isOperators, isWatched, isState }) => isOperators && isWatched && !isState,
  );
  for (const [target, object] of new Map(
    objects.map((each) => [variation.objectAt(each.kind, each.name)[0], each]),
  )) {
    // What merely stays from an earlier spec is nobody's to repair, and only a new object is surely wanted.
    const isOld = before.objects.some(({ kind, name }) => kind === object.kind && name === object.name);
    if (isOld && (object.outlivesSpec || isRetained(target))) continue;
    if (!object.keepsFields) faults.push({ type: 'editedObject', step, target });
    if (!object.isFinished) faults.push({ type: 'deletedObject', step, target });
  }
  return faults;
}

/** Each write of the step that all clean runs make. Parallel writes have no order, so each is known by its object. */
export function writeTargets(
  step: number,
  runs: readonly TrialResult[],
): { target: string; count: number }[] {
  const [writes = [], ...others] = runs.map((run) => run.writes.filter((write) => write.step === step));
  const isStable = ({ kind, name }: Write): boolean =>
    name !== '' &&
    runs.every((run) => run.writes.some((other) => other.kind === kind && other.name === name));
  return writes.flatMap((write, index) => {
    const isNamed = isStable(write);
    const target = targetOf(write, isNamed ? write.name : '*');
    const countIn = (some: Write[]): number =>
      some.filter((each) => targetOf(each, isNamed ? each.name : '*') === target).length;
    const count = countIn(writes.slice(0, index + 1));
    return others.every((other) => countIn(other) >= count) ? [{ target, count }] : [];
  });
}

/** The plurals of the watched kinds in which the step changes something. */
function changingWatches(before: Checkpoint, now: Checkpoint): string[] {
  const versions = ({ objects }: Checkpoint): Map<string | undefined, string> =>
    new Map(
      objects
        .filter(({ isWatched }) => isWatched)
        .map(({ live }) => [live.object.metadata.resourceVersion, live.type.plural]),
    );
  const [old, current] = [versions(before), versions(now)];
  const changed = [...old, ...current].filter(([version]) => !old.has(version) || !current.has(version));
  return [...new Set(changed.map(([, plural]) => plural))].sort();
}
