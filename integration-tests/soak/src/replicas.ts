import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor, type FaultProxy, type Sandbox, type SupervisedProcess } from '@steersman/testing';
import { now, readJournal, type Entry } from './journal.ts';
import type { Life } from './overlaps.ts';
import type { Mode, Release } from './tenant.ts';

/** Optimised code grows for minutes, and idle bytecode is dropped a megabyte at a time. Either would blur a leak. */
const V8_FLAGS = ['--expose-gc', '--max-opt=1', '--no-flush-bytecode', '--no-lazy-feedback-allocation'];

/** What every operator process is started with. */
export interface Launch {
  readonly sandbox: Sandbox;
  readonly bundle: string;
  readonly mode: Mode;
  readonly serviceUrl: string;
  /** The release of the processes that start from now on. */
  release: Release;
  /** No process starts before this resolves. */
  mayStart: Promise<unknown>;
}

/** One operator process. */
export class OperatorProcess implements Life {
  readonly name: string;
  readonly program: SupervisedProcess;
  endedAt: number | undefined;
  /** The signal by which the harness has ended it. */
  endedBy: 'SIGKILL' | 'SIGTERM' | undefined;
  readonly #journal: string;

  constructor(name: string, proxy: FaultProxy, { sandbox, bundle, mode, serviceUrl, release }: Launch) {
    this.name = name;
    this.#journal = join(sandbox.folder, `${name}.journal`);
    writeFileSync(this.#journal, '');
    const parameters = [mode, name, proxy.kubeConfigPath, serviceUrl, this.#journal, release];
    this.program = sandbox.spawn(process.execPath, [...V8_FLAGS, bundle, ...parameters]);
    void this.program.ended.then(() => (this.endedAt ??= now()));
  }

  get entries(): Entry[] {
    return readJournal(this.#journal);
  }

  get hasStarted(): boolean {
    return this.entries.some(({ type }) => type === 'started');
  }

  /** Tells whether it was there to be ended. */
  end(signal: 'SIGKILL' | 'SIGTERM'): boolean {
    const sentAt = now();
    if (this.endedBy || !this.#signal(signal)) return false;
    this.endedBy = signal;
    if (signal === 'SIGKILL') this.endedAt = sentAt;
    return true;
  }

  /** The bytes on its heap after a forced collection. */
  async heap(): Promise<number> {
    const askedAt = now();
    this.#signal('SIGUSR2');
    const isAnswer = (entry: Entry) => entry.type === 'heap' && entry.at > askedAt;
    const description = `the heap of ${this.name}`;
    const answer = await waitFor(() => this.entries.findLast(isAnswer), { timeout: '2m', description });
    return (answer as Entry & { type: 'heap' }).bytes;
  }

  #signal(signal: NodeJS.Signals): boolean {
    const { pid } = this.program;
    return pid !== undefined && this.endedAt === undefined && process.kill(pid, signal);
  }
}

/** One place in the Deployment: a fault proxy, and behind it a process that is started again whenever it ends. */
export class Replica {
  readonly proxy: FaultProxy;
  /** Oldest first. */
  readonly processes: OperatorProcess[] = [];
  /** How each process ended that had started and was not told to, or that failed to stop in good order. */
  readonly crashes: string[] = [];
  #isRetired = false;

  constructor(name: string, proxy: FaultProxy, launch: Launch) {
    this.proxy = proxy;
    void this.#keepRunning(name, launch);
  }

  get current(): OperatorProcess {
    return this.processes.at(-1) as OperatorProcess;
  }

  /** Kills the process, and starts no other. */
  async retire(): Promise<void> {
    this.#isRetired = true;
    this.current.endedBy = 'SIGKILL';
    await this.current.program.stop();
  }

  async #keepRunning(name: string, launch: Launch): Promise<void> {
    while (!this.#isRetired) {
      const started = new OperatorProcess(`${name}${this.processes.length + 1}`, this.proxy, launch);
      this.processes.push(started);
      const { succeeded, description } = await started.program.ended;
      const isInOrder = started.endedBy === 'SIGKILL' || (started.endedBy === 'SIGTERM' && succeeded);
      // A start may fail while the API server is out of reach.
      if (!isInOrder && started.hasStarted) this.crashes.push(`${started.name}: ${description}`);
      await sleep(200);
      await launch.mayStart;
    }
  }
}
