import { FAULT_TYPES, type Fault } from './faults.ts';
import type { FailedTrial } from './finding.ts';
import type { Scenarios } from './scenarios.ts';
import type { TrialRunner } from './trial-runner.ts';

/** Groups trials by their symptom, each group with its plainest trial first. */
export function groupByCause(failures: readonly FailedTrial[]): FailedTrial[][] {
  const rank = ({ fault, problem }: FailedTrial): number[] => [
    fault ? 1 : 0,
    problem.subjects.length,
    problem.step,
    fault ? FAULT_TYPES.indexOf(fault.type) : 0,
  ];
  const byRank = (a: FailedTrial, b: FailedTrial): number =>
    rank(a)
      .map((value, at) => value - (rank(b)[at] ?? 0))
      .find(Boolean) ?? 0;
  const groups: FailedTrial[][] = [];
  for (const failure of failures.toSorted(byRank)) {
    const group = groups.find(([first]) => first && hasSymptomOf(first, failure));
    if (group) group.push(failure);
    else groups.push([failure]);
  }
  return groups;
}

/** The same bug often shows with more damage around it. */
function hasSymptomOf(first: FailedTrial, other: FailedTrial): boolean {
  // What is extra after an edit is missing, compared with that, in a trial whose fault skips the edit.
  const isMirrored = first.problem.type === 'differsFromFresh' && other.fault !== undefined;
  const [ours = [], theirs = []] = [first, other].map(({ problem }) =>
    problem.subjects.map((subject) => (isMirrored ? subject.replace(/ (extra|missing)$/, '') : subject)),
  );
  return ours.every((subject) => theirs.includes(subject));
}

/** Leaves out one step after another, for as long as the symptom stays. */
export async function shrink(
  failure: FailedTrial,
  scenarios: Scenarios,
  runner: TrialRunner,
): Promise<FailedTrial> {
  const { scenario, fault, problem } = failure;
  const ids = scenario.steps.map(({ id }) => id);
  // Steps after the problem are never reached, and the report leaves them out.
  for (let omitted = Math.min(problem.step, ids.length - 1); omitted >= 0 && ids.length > 1; omitted--) {
    const moved = fault && withoutStep(fault, omitted);
    if (fault && !moved) continue;
    const shorter = scenarios.of(ids.slice(0, problem.step + 1).toSpliced(omitted, 1));
    if (shorter.steps.length === 0) continue;
    const [clean] = await runner.clean(shorter, 1);
    if (clean.stepError) continue;
    const found = moved
      ? [(await runner.withFault(shorter, moved))?.failure]
      : (await runner.baseline(shorter)).failures;
    const same = found.find(
      (other) => other && other.problem.step < problem.step && hasSymptomOf(failure, other),
    );
    if (same) return shrink(same, scenarios, runner);
  }
  return failure;
}

/** The same fault in a scenario that lacks one step, if it has a place there. */
function withoutStep(fault: Fault, omitted: number): Fault | undefined {
  if (omitted > fault.step) return fault;
  if (fault.type !== 'missedEdits')
    return omitted === fault.step ? undefined : { ...fault, step: fault.step - 1 };
  const count = (fault.count ?? 0) - (omitted >= fault.step - (fault.count ?? 0) ? 1 : 0);
  return count > 0 ? { ...fault, step: fault.step - 1, count } : undefined;
}
