import type { FaultType } from './faults.ts';

/** What is wrong in a {@link Finding}. */
export type FindingType =
  | 'differsFromCleanRun'
  | 'differsFromFresh'
  | 'dataLost'
  | 'neverSettles'
  | 'neverDeleted'
  | 'leftBehind'
  | 'invariant';

/** One place in which a trial's state is wrong. No value of a Secret is shown. */
export interface Difference {
  /** Such as `ConfigMap/example.data.size`. The options `mask` and `retained` take it as it is. */
  readonly path: string;
  /** Absent if nothing should be there. */
  readonly expected: string | undefined;
  /** Absent if it is missing. */
  readonly actual: string | undefined;
}

/** One bug, as shown by the shortest trial that has it. */
export interface Finding {
  readonly type: FindingType;
  /** The whole account: the steps, the fault, the differences and how to replay it. */
  readonly message: string;
  /** Absent if it takes no fault. */
  readonly fault: FaultType | undefined;
  readonly steps: readonly string[];
  readonly differences: readonly Difference[];
  /** Pass it as the option `replay` to run this trial alone. */
  readonly replay: string;
  /** How many trials showed the same symptom. */
  readonly trials: number;
}

/** What {@link explore} has tried and found. */
export interface ExploreReport {
  readonly findings: readonly Finding[];
  /** How many trials were run, with the clean runs and those that shrank a finding. */
  readonly trials: number;
  /** For each type of fault: how many trials were planned, and in how many of them the fault came about. */
  readonly faults: Readonly<Partial<Record<FaultType, { readonly planned: number; readonly tried: number }>>>;
  /** False if the budget left anything out. */
  readonly isComplete: boolean;
  /** What was not tried, and why, in sentences. */
  readonly omissions: readonly string[];
  /** The paths whose values differ between clean runs, and so were not compared. */
  readonly varying: readonly string[];
  readonly milliseconds: number;
  /** All of the above but the findings, as text. */
  readonly summary: string;
}

/** How far an exploration has come. */
export interface ExploreProgress {
  /** How many trials have ended. */
  readonly done: number;
  /** How many are planned so far. It grows once the clean runs have shown the writes. */
  readonly planned: number;
  /** How many of them have shown a problem. */
  readonly failed: number;
}

/** A number with its noun. */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** The text of {@link ExploreReport.summary}. */
export function summarize(subject: string, report: Omit<ExploreReport, 'summary'>): string {
  const { findings, trials, milliseconds, isComplete, omissions, varying } = report;
  const faults = Object.entries(report.faults).map(
    ([type, { planned, tried }]) => `${type} ${tried}/${planned}`,
  );
  const verdict = findings.length > 0 ? counted(findings.length, 'finding') : 'no finding';
  return [
    `Explored ${subject}${isComplete ? '' : ' in part'}: ${verdict} in ${counted(trials, 'trial')} and ${(milliseconds / 1000).toFixed(1)} s.`,
    `  Faults tried: ${faults.join(', ') || 'none'}.`,
    ...omissions.map((omission) => `  ${omission}`),
    ...(varying.length > 0
      ? [`  These vary between clean runs, so their values were not compared: ${varying.join(', ')}.`]
      : []),
  ].join('\n');
}
