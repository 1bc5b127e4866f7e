import { ConfigurationError } from '@steersman/core';
import { faultsIn, writeTargets } from './fault-plan.ts';
import { FAULT_TYPES, fromReplay, toReplay, type Fault, type FaultType } from './faults.ts';
import { toFinding, type FailedTrial } from './finding.ts';
import { randomFor } from './random.ts';
import { counted, type ExploreReport } from './report.ts';
import { Scenarios, type Scenario } from './scenarios.ts';
import { groupByCause, shrink } from './shrinking.ts';
import { pathMatcher } from './state-tree.ts';
import type { TrialQueue } from './trial-queue.ts';
import { TrialRunner, type Baseline } from './trial-runner.ts';
import type { TrialEnvironment } from './testbed.ts';

interface Planned {
  readonly scenario: Scenario;
  readonly fault: Fault;
}

/** One call of `explore()`: the clean runs, then the faults that those suggest, and then the shrinking. */
export class Exploration {
  readonly #environment: TrialEnvironment;
  readonly #queue: TrialQueue;
  readonly #scenarios: Scenarios;
  readonly #runner: TrialRunner;
  readonly #began = performance.now();
  readonly #failures: FailedTrial[] = [];
  readonly #omissions = new Set<string>();
  readonly #faults = new Map<FaultType, { planned: number; tried: number }>();
  /** For generated specs: what each step that has been given faults changes and writes. */
  readonly #coveredSteps = new Set<string>();
  #repeatedSteps = 0;
  #isComplete = true;

  constructor(environment: TrialEnvironment, queue: TrialQueue) {
    this.#environment = environment;
    this.#queue = queue;
    this.#scenarios = new Scenarios(environment.settings);
    this.#runner = new TrialRunner(environment, this.#scenarios, queue);
  }

  async run(): Promise<Omit<ExploreReport, 'summary'>> {
    const { settings, redactor, variation } = this.#environment;
    await this.#tryFaults(settings.replay ? await this.#planReplay(settings.replay) : await this.#plan());
    const findings = await Promise.all(
      groupByCause(this.#failures).map(async (group) => {
        const first = group[0] as FailedTrial;
        return toFinding(
          settings.replay ? first : await shrink(first, this.#scenarios, this.#runner),
          group,
          redactor,
        );
      }),
    );
    return {
      findings,
      trials: this.#queue.started,
      faults: Object.fromEntries(
        FAULT_TYPES.flatMap((type) => (this.#faults.has(type) ? [[type, this.#faults.get(type)]] : [])),
      ),
      isComplete: this.#isComplete,
      omissions: [...this.#omissions].map((omission) => redactor.redact(omission)),
      varying: variation.paths,
      milliseconds: performance.now() - this.#began,
    };
  }

  /** The share of the budget that has been used. */
  get #spent(): number {
    const { trials, time } = this.#environment.settings.budget;
    return Math.max(this.#queue.started / trials, (performance.now() - this.#began) / time);
  }

  async #planReplay(replay: string): Promise<Planned[]> {
    const { ids, fault } = fromReplay(replay);
    const scenario = this.#scenarios.of(ids);
    this.#isComplete = false;
    this.#omissions.add('Only the trial that "replay" names was run.');
    if (fault) return [{ scenario, fault }];
    await this.#runCleanly(scenario, true);
    return [];
  }

  /** Runs the scenarios cleanly, in at most half of the budget, and lists the faults to try in them. */
  async #plan(): Promise<Planned[]> {
    const { seed, concurrency, budget } = this.#environment.settings;
    const [first, ...rest] = this.#scenarios.planned as [Scenario, ...Scenario[]];
    const others = rest.toSorted((a, b) => randomFor(seed, a.key) - randomFor(seed, b.key));
    const planned = await this.#planIn(first, await this.#runCleanly(first, true));
    // Each scenario takes about four clean runs.
    const batch = Math.ceil(Math.min(concurrency, budget.trials / 4) / 2);
    while (others.length > 0 && this.#spent < 0.5) {
      const scenarios = others.splice(0, batch);
      const baselines = await Promise.all(scenarios.map((scenario) => this.#runCleanly(scenario, false)));
      for (const [index, scenario] of scenarios.entries())
        planned.push(...(await this.#planIn(scenario, baselines[index])));
    }
    if (others.length > 0)
      this.#leaveOut(`${others.length} of ${counted(rest.length + 1, 'generated spec')}, and their faults`);
    if (this.#repeatedSteps > 0)
      this.#omissions.add(
        `${counted(this.#repeatedSteps, 'step')} got no faults, because another step changes the same property with the same writes.`,
      );
    return planned;
  }

  /** Resolves with nothing if the scenario cannot be run. */
  async #runCleanly(scenario: Scenario, isRequired: boolean): Promise<Baseline | undefined> {
    const baseline = await this.#runner.baseline(scenario);
    const stepError = baseline.runs.find((run) => run.stepError)?.stepError;
    if (stepError && isRequired) {
      const remedy = this.#scenarios.areGenerated
        ? 'Give "specs" that the API server accepts.'
        : 'A clean run has to work before faults can be tried.';
      throw new ConfigurationError(`${this.#environment.redactor.redact(stepError.message)}\n${remedy}`, {
        cause: stepError.cause,
      });
    }
    if (stepError) return void this.#omissions.add(`A generated spec was left out. ${stepError.message}`);
    const errors = baseline.runs[0].checkpoints
      .slice(0, scenario.steps.length)
      .map(({ failures }) => failures[0]);
    if (isRequired && baseline.failures.length === 0 && errors.every(Boolean)) {
      throw new ConfigurationError(
        `The operator fails after every step, so no fault can be tried: ${this.#environment.redactor.redact(errors[0]?.message ?? '')}\n` +
          'Give "specs" that it can carry out, or create what they refer to in "setup".',
      );
    }
    this.#failures.push(...baseline.failures);
    return baseline;
  }

  async #planIn(scenario: Scenario, baseline: Baseline | undefined): Promise<Planned[]> {
    const { variation, settings } = this.#environment;
    if (!baseline) return [];
    const { runs } = baseline;
    if (runs.some(({ problem }) => problem)) {
      this.#omissions.add('No faults were tried in a scenario whose clean run has a finding that ends it.');
      return [];
    }
    const planned: Planned[] = [];
    for (const { step, failures } of runs[0].checkpoints) {
      const name = scenario.steps[step]?.name ?? 'delete the primary';
      if (failures[0])
        this.#omissions.add(
          `No faults were tried in the step "${name}", after which runs fail: ${failures[0].message}`,
        );
      else if (this.#isRepeated(scenario, step, runs)) this.#repeatedSteps++;
      else
        planned.push(
          ...faultsIn(step, runs, variation, pathMatcher(settings.retained))
            .filter(({ type }) => settings.faults.includes(type))
            .map((fault) => ({ scenario, fault })),
        );
    }
    // A generated value may call for other objects than the first spec has, whose creation and deletion are then new.
    const alone = this.#scenarios.areGenerated ? this.#scenarios.freshFor(scenario, 1) : undefined;
    if (!alone) return planned;
    const once = await this.#runner.clean(alone, 1);
    const isNew = once[0].checkpoints.some(
      ({ step }) => !this.#coveredSteps.has(signatureOf(alone, step, once)),
    );
    return isNew
      ? [...planned, ...(await this.#planIn(alone, await this.#runCleanly(alone, false)))]
      : planned;
  }

  #isRepeated(scenario: Scenario, step: number, runs: Baseline['runs']): boolean {
    if (!this.#scenarios.areGenerated) return false;
    const { size } = this.#coveredSteps;
    return this.#coveredSteps.add(signatureOf(scenario, step, runs)).size === size;
  }

  async #tryFaults(planned: readonly Planned[]): Promise<void> {
    const outcomes = await Promise.all(
      this.#inFairOrder(planned).map(async ({ scenario, fault }) => {
        const count = this.#faults.get(fault.type) ?? { planned: 0, tried: 0 };
        this.#faults.set(fault.type, count);
        count.planned++;
        const outcome = await this.#runner.withFault(
          scenario,
          fault,
          () => this.#spent < 1 || Boolean(this.#environment.settings.replay),
        );
        if (outcome?.hasStruck) count.tried++;
        return outcome;
      }),
    );
    this.#failures.push(...outcomes.flatMap((outcome) => outcome?.failure ?? []));
    const skipped = outcomes.filter((outcome) => !outcome).length;
    const missed = outcomes.filter((outcome) => outcome && !outcome.hasStruck).length;
    if (skipped > 0) this.#leaveOut(`${skipped} of ${counted(planned.length, 'fault')}`);
    if (missed > 0)
      this.#omissions.add(
        `${counted(missed, 'fault')} could not be injected: the write was not made again, no field could be edited, or a step needed the operator.`,
      );
  }

  /** One fault of each type, and then a second of each, so that a budget has room for all types. */
  #inFairOrder(planned: readonly Planned[]): Planned[] {
    const lot = ({ scenario, fault }: Planned): number =>
      randomFor(this.#environment.settings.seed, toReplay(scenario.key, fault));
    const shuffled = planned.map((each) => ({ each, lot: lot(each) })).sort((a, b) => a.lot - b.lot);
    const turns = FAULT_TYPES.flatMap((type) =>
      shuffled.filter(({ each }) => each.fault.type === type).map(({ each }, turn) => ({ each, turn })),
    );
    return turns.sort((a, b) => a.turn - b.turn).map(({ each }) => each);
  }

  #leaveOut(what: string): void {
    this.#isComplete = false;
    this.#omissions.add(`The budget left out ${what}. EXPLORE=full lifts it.`);
  }
}

function signatureOf(scenario: Scenario, step: number, runs: Baseline['runs']): string {
  const subject = step === 0 ? 'creation' : (scenario.steps[step]?.property ?? 'deletion');
  // Without names and counts, which depend on the value and on timing.
  const writes = writeTargets(step, runs.slice(0, 1)).map(({ target }) => target.replace(/\/[^:]*/, ''));
  const kinds = runs[0].checkpoints[Math.max(0, step - 1)]?.objects.map(({ kind }) => kind) ?? [];
  return [subject, ...[...new Set(writes)].sort(), ...kinds.sort()].join(' ');
}
