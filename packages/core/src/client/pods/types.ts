import type { Duration } from '../../util/duration.ts';
import type { DeleteOptions } from '../request-options.ts';

/** The options that `logs` and `exec` have in common. */
export interface ContainerOptions {
  /** Required if the Pod has several containers. */
  container?: string;
  /** The call fails after this time. Within a run, it also ends when the run's `signal` aborts. */
  timeout?: Duration;
  /** Ends the call early. */
  signal?: AbortSignal;
  /** The call fails if there are more bytes of output than this. 10 MiB by default. */
  maxBytes?: number;
}

/** Options of `KubernetesClient.logs`. */
export interface LogOptions extends ContainerOptions {
  /** Reads the log of the container's previous life, as after a crash. */
  previous?: boolean;
  /** Reads only so many lines from the end. */
  tailLines?: number;
  /** Reads only what was written from this time on, counted in whole seconds. */
  sinceTime?: Date;
  /** Begins each line with the time at which it was written. */
  timestamps?: boolean;
}

/** Options of `KubernetesClient.exec`. */
export interface ExecOptions extends ContainerOptions {
  /** The command's standard input. Pass secrets this way, because the cluster's audit log records arguments. */
  stdin?: string | Uint8Array;
  /** Returns the result whatever the exit code is. By default, any code but 0 is an `ExecError`. */
  allowFailure?: boolean;
  /** How `stdout` is turned into text: `'utf8'` by default, or `'base64'` for binary output. */
  encoding?: 'utf8' | 'base64';
}

/** What a command has printed, and how it has ended. */
export interface ExecResult {
  readonly stdout: string;
  readonly stderr: string;
  readonly exitCode: number;
}

/**
 * A command has ended with an exit code other than 0. The message of an error reaches logs, Events and the primary's
 * status, so this one quotes neither the arguments nor the output. `stdout` and `stderr` are not logged either.
 *
 * @example
 * ```ts
 * import { ExecError, type Context } from '@steersman/core';
 *
 * async function createDatabase({ client }: Context) {
 *   try {
 *     await client.exec('db-0', ['createdb', 'shop']);
 *   } catch (error) {
 *     if (!(error instanceof ExecError && error.stderr.includes('already exists'))) throw error;
 *   }
 * }
 * ```
 */
export class ExecError extends Error implements ExecResult {
  override readonly name = 'ExecError';
  readonly exitCode: number;
  readonly #result: ExecResult;

  constructor(message: string, result: ExecResult) {
    super(message);
    this.exitCode = result.exitCode;
    this.#result = result;
  }

  get stdout(): string {
    return this.#result.stdout;
  }

  get stderr(): string {
    return this.#result.stderr;
  }
}

/** Options of `KubernetesClient.evict`. */
export type EvictOptions = Omit<DeleteOptions, 'propagation'>;

/** What became of an eviction. */
export interface EvictResult {
  /**
   * - `evicted`: the Pod is being deleted.
   * - `absent`: there was no such Pod, or only a successor of the same name.
   * - `blocked`: a PodDisruptionBudget does not allow it now. Ask again later.
   */
  readonly outcome: 'evicted' | 'absent' | 'blocked';
  /** Present if it is blocked. It names the budget. */
  readonly message?: string;
}
