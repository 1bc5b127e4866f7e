import { stripVTControlCharacters } from 'node:util';
import type { KubernetesObject, ResourceType } from '@steersman/core';
import { Connection, directClient, systemClock, toError } from '@steersman/core/tooling';
import { showError } from '../show.ts';
import type { ApiReader } from './api-reader.ts';
import { CheckpointWriter, type Checkpoint } from './checkpoint.ts';
import { ClusterControllers } from './cluster-controllers.ts';
import { WRITE_FAULTS, type Fault, type Write } from './faults.ts';
import { editByHand } from './hand-edit.ts';
import { isSameState, type Problem } from './judge.ts';
import { OperatorProcess, type RunEnd } from './operator-process.ts';
import type { Settings, TrialContext } from './options.ts';
import type { Redactor } from './redaction.ts';
import type { Scenario } from './scenarios.ts';
import { NeverSettles, Settler } from './settling.ts';
import { Traffic } from './traffic.ts';
import { parseRequest, TrialObjects, type Live } from './trial-objects.ts';
import type { Variation } from './variation.ts';

/** What all trials of an exploration share. */
export interface TrialEnvironment {
  readonly settings: Settings;
  readonly reader: ApiReader;
  readonly redactor: Redactor;
  readonly variation: Variation;
  readonly hasNodes: boolean;
}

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

/** One of the user's steps has thrown. */
export class StepError extends Error {}

/** The operator's time in which nothing may change before a trial goes on, and before a problem counts. */
const PATIENCE = { short: 15_000, long: 900_000 };
/** A primary that writes in more runs than this, or whose state changes more often, in one step never settles. */
const MOST_CHANGES = 100;
/** A correct operator can loop on a stale view, as when it restores the objects of a deleted primary. The lag then ends. */
const MOST_STALE_RUNS = 10;

/** Runs one scenario in a namespace of its own, with at most one fault. */
export class Trial {
  readonly #environment: TrialEnvironment;
  readonly #plan: TrialPlan;
  readonly #objects: TrialObjects;
  readonly #traffic: Traffic;
  readonly #settler: Settler;
  readonly #writer: CheckpointWriter;
  /** The user's own connection, which notes what the steps write. */
  readonly #connection: Connection;
  readonly #context: TrialContext;
  readonly #checkpoints: Checkpoint[] = [];
  #process: OperatorProcess | undefined;
  #hasStruck = false;
  /** What was noticed between two checkpoints. */
  #problem: Problem | undefined;
  /** By primary, the runs of this step in which something was written. */
  readonly #writingRuns = new Map<string, { runs: number; writes: number }>();

  private constructor(environment: TrialEnvironment, plan: TrialPlan, namespace: string) {
    const { settings, reader, redactor, hasNodes } = environment;
    const objects = (this.#objects = new TrialObjects(namespace, settings.cluster, reader, redactor));
    this.#environment = environment;
    this.#plan = plan;
    this.#traffic = new Traffic(objects, plan.fault, async () => {
      const broken = await this.#brokenInvariant('always');
      this.#problem ??= broken;
    });
    this.#writer = new CheckpointWriter(objects, redactor, settings.mask);
    const controllers = new ClusterControllers(settings.cluster, objects, hasNodes);
    this.#settler = new Settler({
      traffic: this.#traffic,
      objects,
      controllers,
      process: () => this.#living(),
    });
    this.#connection = new Connection({ kubeConfig: settings.cluster.kubeConfigPath, clock: systemClock });
    this.#connection.interceptor = async (request) => {
      const parsed = parseRequest(request);
      const type = await objects.typeWrittenBy(parsed);
      const response = await reader.connection.send(request);
      if (type) objects.record('user', type, parsed, response);
      return response;
    };
    this.#context = {
      namespace,
      client: directClient(this.#connection, { namespace, fieldManager: 'steersman-test' }),
    };
  }

  static async run(environment: TrialEnvironment, plan: TrialPlan): Promise<TrialResult> {
    const namespace = await environment.settings.cluster.createNamespace({ prefix: 'explore' });
    const trial = new Trial(environment, plan, namespace);
    try {
      return await trial.#run();
    } finally {
      await trial.#close();
    }
  }

  async #run(): Promise<TrialResult> {
    await this.#environment.settings.setup?.(this.#context);
    await this.#start();
    const initial = await this.#checkpoint();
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
          step: this.#traffic.step,
          summary,
          subjects: [error.message],
        };
      }
    }
    const { writes, struck } = this.#traffic;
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
    const { fault } = this.#plan;
    const traffic = this.#traffic;
    traffic.step = step;
    this.#writingRuns.clear();
    if (fault?.type === 'missedEdits' && step < fault.step && step >= fault.step - (fault.count ?? 0)) {
      traffic.hold();
      return this.#apply(step);
    }
    if (fault?.step !== step || WRITE_FAULTS.includes(fault.type)) await this.#apply(step);
    else this.#hasStruck = await this.#applyWith(fault);
    if (!this.#problem) await this.#settleAndJudge();
  }

  /** Takes the fault's step, and brings about the fault. Tells whether that was possible. */
  async #applyWith({ type, step, target }: Fault): Promise<boolean> {
    const traffic = this.#traffic;
    this.#hasStruck = true;
    if (type === 'downtime') {
      await this.#process?.kill(traffic);
      await this.#apply(step);
      await this.#start();
    } else if (type === 'missedEdits') {
      await this.#apply(step);
      await this.#relist({ code: 410, reason: 'Expired' });
    } else if (type === 'laggingWatch' || type === 'serverBehind') {
      traffic.hold(type === 'laggingWatch' ? target : undefined);
      await this.#apply(step);
      // Such a server answers a list from etcd, but refuses a watch from a version that it has not reached.
      if (type === 'serverBehind')
        await this.#failWatches({ code: 504, details: { causes: [{ reason: 'ResourceVersionTooLarge' }] } });
      await this.#settler.atRest();
      for (const controller of (await this.#living()).operator.getRegisteredControllers())
        void controller.reconcileAll();
      await this.#settle(PATIENCE.short);
      traffic.release();
      await this.#settler.noteChange();
    } else {
      this.#hasStruck = false;
      await this.#apply(step);
      await this.#settleAndJudge();
      if (this.#problem) return false;
      this.#hasStruck = true;
      return type === 'recreatedPrimary' ? this.#recreatePrimaries() : this.#tamper(type, target);
    }
    return true;
  }

  async #apply(step: number): Promise<void> {
    const own = this.#plan.scenario.steps[step];
    try {
      await (own ? own.run(this.#context) : this.#deleteAll(await this.#primaries()));
    } catch (cause) {
      throw new StepError(
        `The step "${own?.name ?? 'delete the primaries'}" failed: ${toError(cause).message}`,
        { cause },
      );
    }
    await this.#settler.noteChange();
  }

  async #primaries(): Promise<Live[]> {
    const { objects } = await this.#objects.read([]);
    return objects.filter(({ creator, type }) => creator === 'user' && this.#isPrimary(type));
  }

  #isPrimary({ group, kind }: ResourceType): boolean {
    return this.#process?.primaryTypes.some((type) => type.group === group && type.kind === kind) ?? false;
  }

  #deleteAll(primaries: readonly Live[]): Promise<string[]> {
    return Promise.all(primaries.map(({ type, object }) => this.#context.client.delete(type, object)));
  }

  async #recreatePrimaries(): Promise<boolean> {
    const primaries = await this.#primaries();
    this.#traffic.hold();
    // A finalizer lets nobody miss the deletion. The successor then follows as soon as the name is free.
    if ((await this.#deleteAll(primaries)).includes('terminating')) {
      this.#traffic.release();
      await this.#settler.noteChange();
      const isHeld = ({ objects }: Checkpoint): boolean =>
        objects.some(({ isPrimary, heldBy }) => isPrimary && heldBy);
      if (isHeld(await this.#settle(0)) && isHeld(await this.#settle(PATIENCE.long))) return true;
      this.#traffic.hold();
    }
    for (const { type, object, original } of primaries) {
      const { name, namespace, labels, annotations } = (original ?? object).metadata;
      const successor = { ...object, status: undefined, metadata: { name, namespace, labels, annotations } };
      await this.#context.client.create(type, successor as KubernetesObject);
    }
    await this.#relist({ code: 410, reason: 'Expired' });
    return primaries.length > 0;
  }

  async #tamper(type: Fault['type'], target: string | undefined): Promise<boolean> {
    const { variation, settings } = this.#environment;
    const found = this.#checkpoints
      .at(-1)
      ?.objects.find(
        ({ kind, name, isOperators }) => isOperators && variation.objectAt(kind, name)[0] === target,
      );
    if (!found) return false;
    const { client } = settings.cluster;
    if (type === 'deletedObject') await client.delete(found.live.type, found.live.object);
    else if (!(await editByHand(client, found.live, variation.objectAt(found.kind, found.name)[1])))
      return false;
    await this.#settler.noteChange();
    return true;
  }

  /** Has the informers list again, without the events that were held back. */
  async #relist(status: Parameters<Traffic['failWatches']>[0]): Promise<void> {
    await this.#failWatches(status);
    this.#traffic.release();
    await this.#settler.noteChange();
  }

  async #failWatches(status: Parameters<Traffic['failWatches']>[0]): Promise<void> {
    // An informer backs off from a watch that has lasted less than a second.
    (await this.#settler.idle()).clock.advance(1000);
    this.#traffic.failWatches(status);
  }

  /** A trial that agrees with the clean runs goes on soon. One that does not gets as long to mend as they had. */
  async #settleAndJudge(): Promise<void> {
    const { judge } = this.#plan;
    for (const patience of judge ? [PATIENCE.short, PATIENCE.long] : [PATIENCE.long]) {
      const checkpoint = await this.#settle(patience);
      const problem = judge?.([...this.#checkpoints, checkpoint]) ?? (await this.#brokenInvariant('settled'));
      if (problem && patience === PATIENCE.short) continue;
      this.#checkpoints.push(checkpoint);
      this.#problem ??= problem;
      return;
    }
  }

  /** Skips ever more of the operator's time, until nothing has changed for `patience` milliseconds. */
  async #settle(patience: number): Promise<Checkpoint> {
    let checkpoint = await this.#checkpoint();
    for (let waited = 0, changes = 0; waited < patience;) {
      const jump = Math.max(1000, waited);
      const writes = this.#traffic.writes.length;
      waited += jump;
      if (!(await this.#living()).clock.advance(jump)) continue;
      const previous = checkpoint;
      checkpoint = await this.#checkpoint();
      const isBraked = this.#traffic.writes.length > writes && (await this.#living()).probe.hasPostponedRun;
      if (isSameState(previous, checkpoint) && !isBraked) continue;
      waited = 0;
      if (++changes > MOST_CHANGES) throw this.#endlessWrites();
    }
    return checkpoint;
  }

  async #checkpoint(): Promise<Checkpoint> {
    const { objects } = await this.#settler.atRest();
    const observed = await this.#environment.settings.observe?.(this.#context);
    return this.#writer.write(this.#traffic.step, objects, observed, await this.#living());
  }

  async #brokenInvariant(when: 'always' | 'settled'): Promise<Problem | undefined> {
    for (const invariant of this.#environment.settings.invariants) {
      if (when === 'always' && invariant.when !== 'always') continue;
      let error: string | undefined;
      try {
        if ((await invariant.check(this.#context)) !== false) continue;
      } catch (thrown) {
        // An assertion's colours could cut a Secret's value into pieces that the redaction would miss.
        error = stripVTControlCharacters(showError(thrown, undefined));
      }
      const summary = `the invariant "${invariant.name}" does not hold${error ? `: ${error}` : ''}`;
      return { type: 'invariant', step: this.#traffic.step, summary, subjects: [invariant.name] };
    }
    return undefined;
  }

  async #living(): Promise<OperatorProcess> {
    if ([...this.#writingRuns.values()].some(({ runs }) => runs > MOST_CHANGES)) throw this.#endlessWrites();
    if (this.#process?.isDead) {
      await this.#process.kill(this.#traffic);
      await this.#start();
    }
    return this.#process as OperatorProcess;
  }

  async #start(): Promise<void> {
    const { settings } = this.#environment;
    const time = this.#process?.diedAt ?? Date.now();
    this.#process = await OperatorProcess.create(settings, this.#objects.namespace, time);
    this.#process.start(this.#traffic, (run) => this.#countRun(run));
  }

  #countRun({ controller, resource }: RunEnd): void {
    const key = `${controller} ${resource.name}`;
    const writes = this.#traffic.writes.length;
    const before = this.#writingRuns.get(key);
    if (writes !== before?.writes) this.#writingRuns.set(key, { runs: (before?.runs ?? 0) + 1, writes });
    if (before && before.runs > MOST_STALE_RUNS) this.#traffic.release();
  }

  #endlessWrites(): NeverSettles {
    const recent = this.#traffic.writes
      .filter(({ step }) => step === this.#traffic.step)
      .slice(-MOST_CHANGES / 4);
    const kinds = [
      ...new Set(
        recent.map(({ kind, subresource }) => `${subresource && `the ${subresource} of `}its ${kind}`),
      ),
    ].sort();
    return new NeverSettles(
      kinds.length > 0
        ? `the operator writes ${kinds.join(' and ')} over and over`
        : 'what "observe" returns keeps changing',
    );
  }

  async #close(): Promise<void> {
    await this.#process?.kill(this.#traffic);
    // A trial that has run to its end has just read what is left.
    const last = this.#checkpoints.at(-1);
    const isComplete =
      last?.step === this.#plan.scenario.steps.length &&
      !this.#problem &&
      this.#environment.settings.mask.length === 0;
    const left = isComplete ? last.objects.map(({ live }) => live) : (await this.#objects.read([])).objects;
    await this.#objects.removeAll(left, (type) => this.#isPrimary(type));
  }
}
