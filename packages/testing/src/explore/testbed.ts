import type { ResourceType } from '@steersman/core';
import { Connection, directClient, systemClock, toError } from '@steersman/core/tooling';
import { Namespace } from '@steersman/core/kinds';
import { kubeConfigText } from '../cluster/credentials.ts';
import { readContext } from '../cluster/existing-context.ts';
import type { ApiReader } from './api-reader.ts';
import { CheckpointWriter, type Checkpoint } from './checkpoint.ts';
import { ClusterControllers } from './cluster-controllers.ts';
import type { Fault } from './faults.ts';
import { isSameState } from './judge.ts';
import { OperatorProcess, type RunEnd } from './operator-process.ts';
import type { ExploreStep, Settings, TrialContext } from './options.ts';
import type { Redactor } from './redaction.ts';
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

/** One of the user's steps has thrown. */
export class StepError extends Error {}

/** The operator's time in which nothing may change before a trial goes on, and before a problem counts. */
export const PATIENCE = { short: 15_000, long: 900_000 };
/** A primary that writes in more runs than this, or whose state changes more often, in one step never settles. */
const MOST_CHANGES = 100;
/** A correct operator can loop on a stale view, as when it restores the objects of a deleted primary. The lag then ends. */
const MOST_STALE_RUNS = 10;

/** A trial's namespace with an operator in it: takes steps there, restarts the operator, and waits until it has settled. */
export class Testbed {
  readonly environment: TrialEnvironment;
  readonly traffic: Traffic;
  readonly settler: Settler;
  readonly context: TrialContext;
  readonly #objects: TrialObjects;
  readonly #writer: CheckpointWriter;
  #process: OperatorProcess | undefined;
  /** By primary, the runs of this step in which something was written. */
  readonly #writingRuns = new Map<string, { runs: number; writes: number }>();

  /** `afterWrite` is called when a write of the operator's has landed, before the operator gets the answer. */
  constructor(
    environment: TrialEnvironment,
    namespace: string,
    fault: Fault | undefined,
    afterWrite: () => Promise<void>,
  ) {
    const { settings, reader, redactor, hasNodes } = environment;
    const objects = (this.#objects = new TrialObjects(namespace, settings.cluster, reader, redactor));
    const controllers = new ClusterControllers(settings.cluster, objects, hasNodes);
    this.environment = environment;
    this.traffic = new Traffic(objects, fault, afterWrite);
    this.settler = new Settler({ traffic: this.traffic, objects, controllers, process: () => this.living() });
    this.#writer = new CheckpointWriter(objects, redactor, settings.mask);
    // This connection opens no socket. It notes what the user writes, and sends it on the sockets that all trials share.
    const connection = new Connection({ kubeConfig: settings.cluster.kubeConfigPath, clock: systemClock });
    connection.interceptor = async (request) => {
      const parsed = parseRequest(request);
      const type = await objects.typeWrittenBy(parsed);
      const response = await reader.connection.send(request);
      if (type) objects.record('user', type, parsed, response);
      return response;
    };
    const client = directClient(connection, { namespace, fieldManager: 'steersman-test' });
    this.context = {
      namespace,
      client,
      async addMember(name) {
        const { metadata } = await client.create(Namespace, { metadata: { name: `${namespace}-${name}` } });
        const { kubeConfig, kubeConfigPath } = environment.settings.cluster;
        return kubeConfigText({
          ...readContext(kubeConfig.getCurrentContext(), kubeConfigPath),
          namespace: metadata.name,
        });
      },
    };
  }

  beginStep(step: number): void {
    this.traffic.step = step;
    this.#writingRuns.clear();
  }

  /** Takes one of the user's steps or, given none, deletes the primaries. */
  async apply(own: ExploreStep | undefined): Promise<void> {
    try {
      await (own ? own.run(this.context) : this.deleteAll(await this.primaries()));
    } catch (cause) {
      throw new StepError(
        `The step "${own?.name ?? 'delete the primaries'}" failed: ${toError(cause).message}`,
        { cause },
      );
    }
    await this.settler.noteChange();
  }

  /** The primaries that the user has created. */
  async primaries(): Promise<Live[]> {
    const { objects } = await this.#objects.read([]);
    return objects.filter(({ creator, type }) => creator === 'user' && this.#isPrimary(type));
  }

  deleteAll(primaries: readonly Live[]): Promise<string[]> {
    return Promise.all(primaries.map(({ type, object }) => this.context.client.delete(type, object)));
  }

  /** Skips ever more of the operator's time, until nothing has changed for `patience` milliseconds. */
  async settle(patience: number): Promise<Checkpoint> {
    let checkpoint = await this.checkpoint();
    for (let waited = 0, changes = 0; waited < patience;) {
      const jump = Math.max(1000, waited);
      const writes = this.traffic.writes.length;
      waited += jump;
      if (!(await this.living()).clock.advance(jump)) continue;
      const previous = checkpoint;
      checkpoint = await this.checkpoint();
      const isHeldBack = this.traffic.writes.length > writes && (await this.living()).probe.hasPostponedRun;
      if (isSameState(previous, checkpoint) && !isHeldBack) continue;
      waited = 0;
      if (++changes > MOST_CHANGES) throw this.#endlessWrites();
    }
    return checkpoint;
  }

  async checkpoint(): Promise<Checkpoint> {
    const { objects } = await this.settler.atRest();
    const observed = await this.environment.settings.observe?.(this.context);
    return this.#writer.write(this.traffic.step, objects, observed, await this.living());
  }

  /** The operator, started again first if it has crashed. */
  async living(): Promise<OperatorProcess> {
    if ([...this.#writingRuns.values()].some(({ runs }) => runs > MOST_CHANGES)) throw this.#endlessWrites();
    if (this.#process?.isDead) {
      await this.kill();
      await this.start();
    }
    return this.#process as OperatorProcess;
  }

  async start(): Promise<void> {
    const { settings } = this.environment;
    const time = this.#process?.diedAt ?? Date.now();
    this.#process = await OperatorProcess.create(settings, this.#objects.namespace, time);
    this.#process.start(this.traffic, (run) => this.#countRun(run));
  }

  async kill(): Promise<void> {
    await this.#process?.kill(this.traffic);
  }

  async close(): Promise<void> {
    await this.kill();
    const { objects } = await this.#objects.read([]);
    await this.#objects.removeAll(objects, (type) => this.#isPrimary(type));
  }

  #isPrimary({ group, kind }: ResourceType): boolean {
    return this.#process?.primaryTypes.some((type) => type.group === group && type.kind === kind) ?? false;
  }

  #countRun({ controller, resource }: RunEnd): void {
    const key = `${controller} ${resource.name}`;
    const writes = this.traffic.writes.length;
    const before = this.#writingRuns.get(key);
    if (writes !== before?.writes) this.#writingRuns.set(key, { runs: (before?.runs ?? 0) + 1, writes });
    if (before && before.runs > MOST_STALE_RUNS) this.traffic.release();
  }

  #endlessWrites(): NeverSettles {
    const recent = this.traffic.writes
      .filter(({ step }) => step === this.traffic.step)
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
}
