import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { ClusterHandle } from '@steersman/testing';
import { progress } from '../terminal.ts';

/** The milliseconds that a process gets to stop. A developer should not wait for `shutdownTimeout` after each edit. */
const STOP_TIMEOUT = 5000;

/** Keeps at most one process of an operator. A new one starts only after the old one has ended. */
export class OperatorProcess {
  readonly #compiled: string;
  readonly #parameters: string[];
  readonly #environment: NodeJS.ProcessEnv;
  #child: ChildProcess | undefined;
  #code: string | undefined;
  #lastChange: Promise<void> = Promise.resolve();

  constructor(entry: string, compiled: string, cluster: ClusterHandle) {
    this.#compiled = compiled;
    this.#parameters = [entry, compiled, JSON.stringify(cluster)];
    // OPERATOR_NAME is removed, because an extension would otherwise take this process for a pod of the Deployment.
    this.#environment = { ...process.env, KUBECONFIG: cluster.kubeConfigPath, OPERATOR_NAME: undefined };
  }

  /** Whether a process is running exactly this code. */
  runs(code: string): boolean {
    return this.#child !== undefined && this.#code === code;
  }

  restart(code: string): Promise<void> {
    return (this.#lastChange = this.stop().then(() => {
      // The file is replaced only after the old process has ended, since one that is still starting has yet to read it.
      mkdirSync(dirname(this.#compiled), { recursive: true });
      writeFileSync(this.#compiled, code);
      this.#code = code;
      // The child has its own process group, so it gets Ctrl-C only through stop(). A second signal would end it at
      // once.
      const options = { env: this.#environment, detached: true };
      const child = (this.#child = fork(new URL('./runner.js', import.meta.url), this.#parameters, options));
      child.on('exit', () => {
        if (this.#child !== child) return;
        this.#child = undefined;
        progress('The operator has ended. Waiting for a change.');
      });
    }));
  }

  stop(): Promise<void> {
    return (this.#lastChange = this.#lastChange.then(async () => {
      const child = this.#child;
      this.#child = undefined;
      if (!child) return;
      const timer = setTimeout(() => child.kill('SIGKILL'), STOP_TIMEOUT);
      child.kill('SIGTERM');
      await once(child, 'exit');
      clearTimeout(timer);
    }));
  }
}
