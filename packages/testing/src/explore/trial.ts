import { stripVTControlCharacters } from 'node:util';
import { showError } from '../show.ts';
import type { Checkpoint } from './checkpoint.ts';
import { injectAfter, injectDuring, LATE_FAULTS } from './fault-injection.ts';
import { WRITE_FAULTS, type Fault, type Write } from './faults.ts';
import type { Problem } from './judge.ts';
import type { Scenario } from './scenarios.ts';
import { NeverSettles } from './settling.ts';
import { PATIENCE, StepError, Testbed, type TrialEnvironment } from './testbed.ts';

/** One run of a scenario. */
export interface TrialPlan {
  readonly scenario: Scenario;
  readonly fault?: Fault | undefined;
  /** Judges the last of the checkpoints so far. A trial ends at its first problem. */
  readonly judge?: (checkpoints: readonly Checkpoint[]) => Problem | undefined;
}

/** How a trial went. */
export interface TrialResult {
  /** From before the first step. */
  readonly initial: Checkpoint;
  readonly checkpoints: readonly Checkpoint[];
  readonly writes: readonly Write[];
  readonly problem: Problem | undefined;
  /** Whether the fault came about, and the write that it struck. */
  readonly hasStruck: boolean;
  readonly struck: Write | undefined;
  /** A step threw this, so the trial shows nothing. */
  readonly stepError: StepError | undefined;
}

/** Runs one scenario in a namespace of its own, with at most one fault. */
export class Trial {
  readonly #environment: TrialEnvironment;
  readonly #plan: TrialPlan;
  readonly #testbed: Testbed;
  readonly #checkpoints: Checkpoint[] = [];
  #hasStruck = false;
  /** What was noticed between two checkpoints. */
  #problem: Problem | undefined;

  private constructor(environment: TrialEnvironment, plan: TrialPlan, namespace: string) {
    this.#environment = environment;
    this.#plan = plan;
    this.#testbed = new Testbed(environment, namespace, plan.fault, async () => {
      const broken = await this.#brokenInvariant('always');
      this.#problem ??= broken;
    });
  }

  static async run(environment: TrialEnvironment, plan: TrialPlan): Promise<TrialResult> {
    const namespace = await environment.settings.cluster.createNamespace({ prefix: 'explore' });
    const trial = new Trial(environment, plan, namespace);
    try {
      return await trial.#run();
    } finally {
      await trial.#testbed.close();
    }
  }

  async #run(): Promise<TrialResult> {
    await this.#environment.settings.setup?.(this.#testbed.context);
    await this.#testbed.start();
    const initial = await this.#testbed.checkpoint();
    let stepError: StepError | undefined;
    try {
      for (let step = 0; step <= this.#plan.scenario.steps.length && !this.#problem; step++)
        await this.#take(step);
    } catch (error) {
      if (error instanceof StepError) stepError = error;
      else if (!(error instanceof NeverSettles)) throw error;
      else {
        const summary = `the primary never settles: ${error.message}`;
        this.#problem ??= {
          type: 'neverSettles',
          step: this.#testbed.traffic.step,
          summary,
          subjects: [error.message],
        };
      }
    }
    const { writes, struck } = this.#testbed.traffic;
    const hasStruck = this.#hasStruck || struck !== undefined;
    return {
      initial,
      checkpoints: this.#checkpoints,
      writes,
      problem: this.#problem,
      hasStruck,
      struck,
      stepError,
    };
  }

  async #take(step: number): Promise<void> {
    const testbed = this.#testbed;
    const { scenario, fault } = this.#plan;
    const takeStep = (): Promise<void> => testbed.apply(scenario.steps[step]);
    testbed.beginStep(step);
    if (fault?.type === 'missedEdits' && step < fault.step && step >= fault.step - (fault.count ?? 0)) {
      testbed.traffic.hold();
      return takeStep();
    }
    // The faults of writes strike in the traffic, by themselves.
    if (fault?.step !== step || WRITE_FAULTS.includes(fault.type)) await takeStep();
    else if (LATE_FAULTS.includes(fault.type)) {
      await takeStep();
      await this.#settleAndJudge();
      if (this.#problem) return;
      this.#hasStruck = true;
      if (!(await injectAfter(testbed, fault, this.#checkpoints.at(-1) as Checkpoint)))
        this.#hasStruck = false;
    } else {
      this.#hasStruck = true;
      await injectDuring(testbed, fault, takeStep);
    }
    await this.#settleAndJudge();
  }

  /** A trial that agrees with the clean runs goes on soon. One that does not gets as long to mend as they had. */
  async #settleAndJudge(): Promise<void> {
    const { judge } = this.#plan;
    for (const patience of judge ? [PATIENCE.short, PATIENCE.long] : [PATIENCE.long]) {
      const checkpoint = await this.#testbed.settle(patience);
      const problem = judge?.([...this.#checkpoints, checkpoint]) ?? (await this.#brokenInvariant('settled'));
      if (problem && patience === PATIENCE.short) continue;
      this.#checkpoints.push(checkpoint);
      this.#problem ??= problem;
      return;
    }
  }

  async #brokenInvariant(when: 'always' | 'settled'): Promise<Problem | undefined> {
    for (const invariant of this.#environment.settings.invariants) {
      if (when === 'always' && invariant.when !== 'always') continue;
      let error: string | undefined;
      try {
        if ((await invariant.check(this.#testbed.context)) !== false) continue;
      } catch (thrown) {
        // An assertion's colours could cut a Secret's value into pieces that the redaction would miss.
        error = stripVTControlCharacters(showError(thrown, undefined));
      }
      const summary = `the invariant "${invariant.name}" does not hold${error ? `: ${error}` : ''}`;
      return { type: 'invariant', step: this.#testbed.traffic.step, summary, subjects: [invariant.name] };
    }
    return undefined;
  }
}
