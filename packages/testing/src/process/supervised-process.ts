import { readFileSync } from 'node:fs';
import type { Duration } from '@steersman/core';
import { waitFor } from '../wait-for.ts';

/** How a program ended. */
export interface ProcessEnd {
  /** Whether its exit code was 0. */
  readonly succeeded: boolean;
  /** The program's name, its exit code or signal, and the last lines of its output. */
  readonly description: string;
}

/** A program that runs in a {@link Sandbox}. */
export interface SupervisedProcess {
  /** Its process id, once it has one. */
  readonly pid: number | undefined;
  /** Resolves when it has ended. It never rejects. */
  readonly ended: Promise<ProcessEnd>;
  /** What it has written to stdout and stderr so far. */
  output(): string;
  /** Polls `probe` until it gives a truthy value. Fails at once, with the output, if the program ends first. */
  waitUntilReady(probe: () => unknown, options?: { timeout?: Duration }): Promise<void>;
  /** Stops it, along with whatever it has started. */
  stop(): Promise<void>;
}

/** The sandbox's side of a {@link SupervisedProcess}. */
export class Supervised implements SupervisedProcess {
  pid: number | undefined;
  readonly ended: Promise<ProcessEnd>;
  readonly #name: string;
  readonly #logPath: string;
  readonly #requestStop: () => void;
  #resolveEnded!: (end: ProcessEnd) => void;

  constructor(name: string, logPath: string, requestStop: () => void) {
    this.#name = name;
    this.#logPath = logPath;
    this.#requestStop = requestStop;
    this.ended = new Promise((resolve) => (this.#resolveEnded = resolve));
  }

  launched(pid: number): void {
    this.pid = pid;
  }

  end(succeeded: boolean, outcome: string): void {
    this.#resolveEnded({ succeeded, description: `${this.#name} ${outcome}.${this.#lastLines()}` });
  }

  output(): string {
    try {
      return readFileSync(this.#logPath, 'utf8');
    } catch (error) {
      // The supervisor may remove the folder at any moment.
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') return '';
      throw error;
    }
  }

  async waitUntilReady(
    probe: () => unknown,
    { timeout = '60s' }: { timeout?: Duration } = {},
  ): Promise<void> {
    const alive = new AbortController();
    void this.ended.then(({ description }) => alive.abort(new Error(description)));
    const description = `${this.#name} to be ready`;
    try {
      await waitFor(probe, { timeout, description, signal: alive.signal });
    } catch (error) {
      if (alive.signal.aborted) throw error;
      throw new Error(`${(error as Error).message}${this.#lastLines()}`, { cause: error });
    }
  }

  async stop(): Promise<void> {
    this.#requestStop();
    await this.ended;
  }

  #lastLines(): string {
    const lines = this.output().trimEnd().split('\n').slice(-15);
    const text = lines.map((line) => line.slice(0, 400)).join('\n');
    return text && `\nIts last output:\n${text}`;
  }
}
