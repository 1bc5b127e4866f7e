import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { freePort, Sandbox, type SupervisedProcess } from '@steersman/testing';
import { reconcileCount } from './metrics.ts';
import type { Program } from './sides.ts';

/** What a process has used since it started. */
export interface Usage {
  readonly cpuSeconds: number;
  readonly peakMegabytes: number;
  /** `NaN` if it does not tell. */
  readonly reconciles: number;
}

/** Linux reports CPU time in these units on every architecture that Node supports. */
const TICKS_PER_SECOND = 100;
const IDLE_WINDOW = 2000;
const IDLE_TICKS = 2;
/** A profiler's sampling, like the renewal of Leases, goes on while the program rests. */
const IDLE_TICKS_RESTLESS = 20;
const MOST_IDLE_WINDOWS = 150;

/** An operator in a process of its own, measured through `/proc`. */
export class OperatorProcess {
  /** When it was started, on the scale of `performance.now()`. */
  readonly startedAt: number;
  readonly #process: SupervisedProcess;
  readonly #port: number | undefined;
  readonly #idleTicks: number;

  private constructor(supervised: SupervisedProcess, port: number | undefined, isRestless: boolean) {
    this.startedAt = performance.now();
    this.#process = supervised;
    this.#port = port;
    this.#idleTicks = isRestless ? IDLE_TICKS_RESTLESS : IDLE_TICKS;
  }

  /** Runs the program for as long as `work` takes. Rejects, with the program's output, if either fails. */
  static async during<T>(
    program: Program,
    label: string,
    kubeConfigPath: string,
    work: (operator: OperatorProcess) => Promise<T>,
  ): Promise<T> {
    const port = await freePort();
    const sandbox = await Sandbox.create('bench');
    const [command, ...args] = program.command(label);
    const env = {
      KUBECONFIG: kubeConfigPath,
      ...program.env,
      ...(program.portVariable && { [program.portVariable]: String(port) }),
    };
    // A process must exit by itself to write its profile, or to release its Leases.
    const stopSignal = program.isProfiled || program.replicas ? 'SIGTERM' : 'SIGKILL';
    const supervised = sandbox.spawn(command, args, { env, stopSignal });
    const ended = supervised.ended.then(({ description }) => Promise.reject(new Error(description)));
    try {
      return await Promise.race([
        work(
          new OperatorProcess(supervised, program.portVariable ? port : undefined, stopSignal === 'SIGTERM'),
        ),
        ended,
      ]);
    } catch (cause) {
      const output = supervised.output().slice(-4000);
      throw new Error(`${program.side} failed in ${label}. Its last output:\n${output}`, { cause });
    } finally {
      await supervised.stop();
      await sandbox.close();
    }
  }

  /** Waits until it uses next to no CPU, so that work left over after the last status write counts too. */
  async usageOnceIdle(): Promise<Usage> {
    for (let window = 0; window < MOST_IDLE_WINDOWS; window++) {
      const before = this.#ticks();
      await setTimeout(IDLE_WINDOW);
      const ticks = this.#ticks();
      if (ticks - before > this.#idleTicks) continue;
      const peakKibibytes = Number(/^VmHWM:\s*(\d+)/m.exec(this.#proc('status'))?.[1]);
      return {
        cpuSeconds: ticks / TICKS_PER_SECOND,
        peakMegabytes: (peakKibibytes * 1024) / 1e6,
        reconciles: await this.#reconciles(),
      };
    }
    throw new Error('It never became idle.');
  }

  /** The one figure that depends on the framework's help. Without it the others still stand. */
  async #reconciles(): Promise<number> {
    if (this.#port === undefined) return NaN;
    try {
      return reconcileCount(await (await fetch(`http://127.0.0.1:${this.#port}/metrics`)).text());
    } catch (error) {
      console.error(`  Reconciles cannot be read from its /metrics: ${(error as Error).message}`);
      return NaN;
    }
  }

  /** User and system time of all threads. They follow the command's name, which may hold spaces. */
  #ticks(): number {
    const stat = this.#proc('stat');
    const [user, system] = stat
      .slice(stat.lastIndexOf(')') + 2)
      .split(' ')
      .slice(11, 13);
    return Number(user) + Number(system);
  }

  #proc(file: string): string {
    return readFileSync(`/proc/${this.#process.pid}/${file}`, 'utf8');
  }
}
