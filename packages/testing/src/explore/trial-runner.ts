import type { Checkpoint } from './checkpoint.ts';
import type { Fault } from './faults.ts';
import type { FailedTrial } from './finding.ts';
import { Judge, type Problem } from './judge.ts';
import type { Scenario, Scenarios } from './scenarios.ts';
import type { TrialQueue } from './trial-queue.ts';
import type { TrialEnvironment } from './testbed.ts';
import { Trial, type TrialResult } from './trial.ts';

/** What the clean runs of a scenario have shown. */
export interface Baseline {
  readonly runs: readonly [TrialResult, ...TrialResult[]];
  readonly failures: readonly FailedTrial[];
}

/** Two clean runs show what varies. A difference counts only after more, since two can agree by chance. */
const CLEAN_RUNS = { usual: 2, confirming: 4 };

/** Runs trials and judges them against their scenarios' clean runs, which it makes once and keeps. */
export class TrialRunner {
  readonly #environment: TrialEnvironment;
  readonly #scenarios: Scenarios;
  readonly #queue: TrialQueue;
  readonly #judge: Judge;
  /** By the scenario's key. */
  readonly #cleanRuns = new Map<string, Promise<TrialResult>[]>();
  /** Each scenario's key with the number of runs that have been learnt from. */
  readonly #learnt = new Set<string>();

  constructor(environment: TrialEnvironment, scenarios: Scenarios, queue: TrialQueue) {
    this.#environment = environment;
    this.#scenarios = scenarios;
    this.#queue = queue;
    this.#judge = new Judge(environment.variation, environment.settings.retained);
  }

  /** Runs a scenario without a fault, and each of its specs on its own, and judges that. */
  async baseline(scenario: Scenario): Promise<Baseline> {
    const first = await this.#baseline(scenario, CLEAN_RUNS.usual, 1);
    const needsConfirming = first.failures.some(({ problem }) => problem.mismatches);
    return needsConfirming ? this.#baseline(scenario, CLEAN_RUNS.confirming, CLEAN_RUNS.usual) : first;
  }

  /** Runs one trial with a fault. `isWanted` is asked when its turn comes. */
  async withFault(
    scenario: Scenario,
    fault: Fault,
    isWanted?: () => boolean,
  ): Promise<{ hasStruck: boolean; failure?: FailedTrial } | undefined> {
    let runs = await this.clean(scenario, CLEAN_RUNS.usual);
    const judge = (checkpoints: readonly Checkpoint[]): Problem | undefined =>
      this.#judge.againstClean(
        runs.map((run) => run.checkpoints),
        checkpoints,
        fault,
      );
    const run = (): Promise<TrialResult> => Trial.run(this.#environment, { scenario, fault, judge });
    let result = await this.#queue.run(run, isWanted);
    if (result?.problem && !['invariant', 'neverSettles', 'neverDeleted'].includes(result.problem.type)) {
      runs = await this.clean(scenario, CLEAN_RUNS.confirming);
      const problem = judge(result.checkpoints);
      // The trial ended early over something that merely varies, so its later steps are still to be tried.
      result = problem ? { ...result, problem } : await this.#queue.run(run);
    }
    if (!result) return undefined;
    const { problem, hasStruck, stepError } = result;
    if (!problem) return { hasStruck: hasStruck && !stepError };
    return { hasStruck, failure: { scenario, fault, problem, result, clean: runs[0] } };
  }

  /** At least `count` clean runs of a scenario. */
  async clean(scenario: Scenario, count: number): Promise<Baseline['runs']> {
    const pending = this.#cleanRuns.get(scenario.key) ?? [];
    this.#cleanRuns.set(scenario.key, pending);
    while (pending.length < count)
      pending.push(this.#queue.run(() => Trial.run(this.#environment, { scenario })) as Promise<TrialResult>);
    const runs = (await Promise.all(pending)) as unknown as Baseline['runs'];
    if (runs.length > 1 && !this.#learnt.has(`${scenario.key} ${runs.length}`)) this.#learn(scenario, runs);
    return runs;
  }

  #learn(scenario: Scenario, runs: Baseline['runs']): void {
    const { variation } = this.#environment;
    this.#learnt.add(`${scenario.key} ${runs.length}`);
    variation.learn(runs.map(({ initial }) => initial.state));
    for (const { step } of runs[0].checkpoints) {
      const checkpoints = runs.flatMap((run) => run.checkpoints[step] ?? []);
      if (checkpoints.length > 1) variation.learn(checkpoints.map(({ state }) => state));
    }
  }

  async #baseline(scenario: Scenario, count: number, freshCount: number): Promise<Baseline> {
    const freshOf = async (_: unknown, step: number): Promise<Checkpoint | undefined> => {
      const fresh = this.#scenarios.freshFor(scenario, step);
      return fresh && (await this.clean(fresh, freshCount))[0].checkpoints[0];
    };
    const [runs, fresh] = await Promise.all([
      this.clean(scenario, count),
      Promise.all(scenario.steps.map(freshOf)),
    ]);
    const result = runs.find(({ problem }) => problem) ?? runs[0];
    const problems = [
      ...result.checkpoints.map((checkpoint) =>
        this.#judgeClean(scenario, result, checkpoint, fresh[checkpoint.step]),
      ),
      result.problem,
    ];
    return {
      runs,
      failures: problems.flatMap((problem) =>
        problem ? { scenario, fault: undefined, problem, result, clean: result } : [],
      ),
    };
  }

  #judgeClean(
    scenario: Scenario,
    run: TrialResult,
    checkpoint: Checkpoint,
    fresh: Checkpoint | undefined,
  ): Problem | undefined {
    const judge = this.#judge;
    const step = scenario.steps[checkpoint.step];
    if (!step) return judge.afterDeletion(run.initial, checkpoint);
    const mustSucceed = step.id === this.#scenarios.soundId;
    // A step of the user's own may leave a primary failing for want of what the next step creates.
    const mayFail = this.#environment.settings.steps && !mustSucceed;
    return (
      judge.replacedData(run.checkpoints[checkpoint.step - 1] ?? run.initial, checkpoint) ??
      (fresh?.failures.length === 0 ? judge.againstFresh(fresh, checkpoint) : undefined) ??
      (mayFail ? undefined : judge.endlessRetries(checkpoint, !mustSucceed && fresh?.failures.length !== 0))
    );
  }
}
