import { describeFault, toReplay, type Fault, type Write } from './faults.ts';
import { changeOf, type Problem } from './judge.ts';
import type { Redactor } from './redaction.ts';
import { counted, type Difference, type Finding } from './report.ts';
import type { Scenario } from './scenarios.ts';
import { OBSERVED } from './state-tree.ts';
import type { TrialResult } from './trial.ts';
import type { Mismatch } from './variation.ts';

/** A trial that has shown a problem. */
export interface FailedTrial {
  readonly scenario: Scenario;
  /** Absent for a clean run. */
  readonly fault: Fault | undefined;
  readonly problem: Problem;
  readonly result: TrialResult;
  /** A clean run of the same scenario. */
  readonly clean: TrialResult;
}

const MOST_DIFFERENCES = 10;

/** Puts a group of trials with one symptom into words. `shortest` is the example. */
export function toFinding(shortest: FailedTrial, group: readonly FailedTrial[], redactor: Redactor): Finding {
  const { scenario, fault, problem, result } = shortest;
  const names = [...scenario.steps.map(({ name }) => redactor.redact(name)), 'delete the primary'];
  const steps = names.slice(0, problem.step + 1);
  const differences = (problem.mismatches ?? []).map((mismatch) => toDifference(mismatch, redactor));
  const replay = toReplay(scenario.key, fault);
  const symptom = problem.summary === undefined ? symptomOf(problem) : redactor.redact(problem.summary);
  const story = fault && result.hasStruck ? `${describeFault(fault, writesAround(shortest))} ` : '';
  const when =
    story && problem.step === fault?.step
      ? 'Afterwards'
      : `After step ${problem.step + 1}${story ? '' : ', with no fault'}`;
  const others = [...new Set(group.map((each) => each.fault?.type ?? 'clean run'))];
  const lines = [
    `${story}${when}, ${symptom}.`,
    ...steps.map((name, index) => `  Step ${index + 1}: ${name}`),
    ...differences
      .slice(0, MOST_DIFFERENCES)
      .map(
        ({ path, expected = 'nothing', actual = 'nothing' }) =>
          `  ${path}: expected ${expected}, found ${actual}`,
      ),
    ...(differences.length > MOST_DIFFERENCES
      ? [`  … and ${counted(differences.length - MOST_DIFFERENCES, 'more difference')}`]
      : []),
    ...(problem.error === undefined ? [] : [`  The last run failed: ${redactor.redact(problem.error)}`]),
    ...(group.length > 1 ? [`  ${group.length} trials showed this (${others.join(', ')}).`] : []),
    `  To run it alone, add the option  replay: '${replay}'`,
  ];
  return {
    type: problem.type,
    message: lines.join('\n'),
    fault: story ? fault?.type : undefined,
    steps,
    differences,
    replay,
    trials: group.length,
  };
}

function toDifference({ path, subject, shape, expected, actual }: Mismatch, redactor: Redactor): Difference {
  const isWholeObject = path === subject && subject !== OBSERVED;
  const show = (trees: Mismatch['actual']): string | undefined =>
    trees.length === 0
      ? undefined
      : isWholeObject
        ? counted(trees.length, 'object')
        : redactor.show(trees, shape, path);
  return {
    path: subject + redactor.redact(path.slice(subject.length)),
    expected: show(expected),
    actual: show(actual),
  };
}

function symptomOf({ type, mismatches = [] }: Problem): string {
  const clauses = mismatches.map((mismatch) => {
    const { subject, path, expected } = mismatch;
    const isGenerated = subject.endsWith('/*');
    const object = isGenerated ? `a ${subject.slice(0, -2)}` : subject.replace('/', ' ');
    if (subject === OBSERVED)
      return `what "observe" returns ${type === 'leftBehind' ? 'is not as it was at the start' : 'differs'}`;
    if (type === 'leftBehind') return `${object} is left behind`;
    if (path !== subject) return `${object} differs`;
    if (changeOf(mismatch) === 'missing') return `${object} is missing`;
    return expected.length > 0 ? `there is ${object} too many` : `${object} should not exist`;
  });
  const text = new Intl.ListFormat('en').format(new Set(clauses));
  return type === 'differsFromFresh' ? `${text}, compared with the same spec created at once` : text;
}

/** The write that was struck or, for a crash, the last one that landed and the one that would have followed. */
function writesAround({ fault, result: { writes, struck }, clean }: FailedTrial): {
  before?: Write | undefined;
  after?: Write | undefined;
} {
  if (!struck || !fault?.type.startsWith('crash')) return { before: struck };
  const isLike = (a: Write, b: Write): boolean =>
    a.kind === b.kind && a.verb === b.verb && a.subresource === b.subresource;
  const isInStep = ({ step }: Write): boolean => step === struck.step;
  const landed = writes
    .slice(0, writes.indexOf(struck) + (fault.type === 'crashAfterWrite' ? 1 : 0))
    .filter(isInStep);
  const remaining = clean.writes.filter(isInStep);
  for (const write of landed) {
    const at = remaining.findIndex((other) => isLike(write, other));
    if (at >= 0) remaining.splice(at, 1);
  }
  const next =
    fault.type === 'crashAfterWrite'
      ? remaining[0]
      : (remaining.find((write) => isLike(write, struck) && write.name === struck.name) ?? struck);
  return { before: landed.findLast(({ outcome }) => outcome !== 'failed'), after: next };
}
