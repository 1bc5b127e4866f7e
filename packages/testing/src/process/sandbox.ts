import { fork, type ChildProcess } from 'node:child_process';
import { rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, resolve as resolvePath } from 'node:path';
import { fileURLToPath } from 'node:url';
import { killGroup, logName, type Order, type Report } from './protocol.ts';
import { Supervised, type SupervisedProcess } from './supervised-process.ts';

// Named from the package's root, so that it is found from the sources as well.
const SUPERVISOR = fileURLToPath(new URL('../../dist/process/supervisor.js', import.meta.url));

/** Options of {@link Sandbox.create}. */
export interface SandboxOptions {
  /** Where to make the folder. Default: the system's temporary folder. */
  parent?: string;
  /** As root, run the programs as `nobody`, and give that user the folder. PostgreSQL refuses to run as root. */
  unprivileged?: boolean;
}

/** Options of {@link Sandbox.spawn}. */
export interface SpawnOptions {
  /** Added to this process's environment. */
  env?: Record<string, string>;
  /** The signal that stops the program. `SIGKILL`, the default, follows any other after five seconds. */
  stopSignal?: NodeJS.Signals;
}

/**
 * A temporary folder and the programs that run in it. Both are gone after `close()`, and after this process
 * has ended in any way, `SIGKILL` included. It is not a security boundary.
 */
export class Sandbox {
  readonly #supervisor: ChildProcess;
  readonly #processes = new Map<number, Supervised>();
  readonly #ready: Promise<void>;
  readonly #gone: Promise<void>;
  #folder = '';
  #launches = 0;
  #closed = false;
  #keepFolder = false;

  private constructor(prefix: string, unprivileged: boolean) {
    this.#supervisor = fork(SUPERVISOR, [prefix, unprivileged ? 'unprivileged' : 'same-user'], {
      // In a session of its own, Ctrl-C and a kill of the owner's process group pass it by.
      detached: true,
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
      execArgv: [],
      env: { ...process.env, NODE_OPTIONS: '' },
    });
    this.#gone = new Promise<void>((resolve) => {
      this.#supervisor.once('exit', () => resolve()).on('error', () => resolve());
    }).then(() => this.#sweep());
    this.#ready = new Promise((resolve, reject) => {
      void this.#gone.then(() => reject(new Error(`The supervisor ${SUPERVISOR} did not start.`)));
      this.#supervisor.on('message', (report: Report) => {
        if (report.type === 'ready') {
          this.#folder = report.folder;
          resolve();
        } else if (report.type === 'failed') {
          reject(new Error(`Cannot make a folder ${prefix}*: ${report.message}`));
        } else if (report.type === 'launched') {
          this.#processes.get(report.id)?.launched(report.pid);
        } else {
          this.#processes.get(report.id)?.end(report.succeeded, report.outcome);
          this.#processes.delete(report.id);
        }
      });
    });
  }

  /** Makes a folder named `steersman-<name>-<random>`. Like a server, it keeps Node running until it is closed. */
  static async create(name: string, options: SandboxOptions = {}): Promise<Sandbox> {
    const prefix = resolvePath(options.parent ?? tmpdir(), `steersman-${encodeURIComponent(name)}-`);
    const sandbox = new Sandbox(prefix, options.unprivileged ?? false);
    try {
      await sandbox.#ready;
      return sandbox;
    } catch (error) {
      await sandbox.close();
      throw error;
    }
  }

  /** The folder, which is the working directory of the programs. Only its owner can read it. */
  get folder(): string {
    return this.#folder;
  }

  /** Starts a program in the background. No shell reads the arguments. */
  spawn(command: string, args: readonly string[] = [], options: SpawnOptions = {}): SupervisedProcess {
    if (this.#closed) throw new Error(`Cannot start ${basename(command)}: its sandbox is closed.`);
    const id = ++this.#launches;
    const stop = () => this.#send({ type: 'stop', id });
    const supervised = new Supervised(basename(command), join(this.#folder, logName(id)), stop);
    this.#processes.set(id, supervised);
    const env = { ...process.env, ...options.env };
    this.#send({ type: 'launch', id, command, args, env, stopSignal: options.stopSignal ?? 'SIGKILL' });
    return supervised;
  }

  /** Runs a program to its end and returns its output. If it fails, the error shows the end of that output. */
  async run(command: string, args: readonly string[] = [], options: SpawnOptions = {}): Promise<string> {
    const supervised = this.spawn(command, args, options);
    const { succeeded, description } = await supervised.ended;
    if (!succeeded) throw new Error(description);
    return supervised.output();
  }

  /** Stops the programs and removes the folder. It may be called again. */
  close(options: { keepFolder?: boolean } = {}): Promise<void> {
    if (!this.#closed) {
      this.#closed = true;
      this.#keepFolder = options.keepFolder ?? false;
      this.#send({ type: 'close', keepFolder: this.#keepFolder });
    }
    return this.#gone;
  }

  #send(order: Order): void {
    // If the supervisor is gone, #sweep answers in its place.
    this.#supervisor.send(order, () => {});
  }

  /** Finishes the work of a supervisor that was itself killed. */
  #sweep(): void {
    this.#closed = true;
    for (const supervised of this.#processes.values()) {
      if (supervised.pid !== undefined && this.#supervisor.exitCode !== 0) killGroup(supervised.pid);
      supervised.end(false, 'ended with its sandbox');
    }
    if (this.#folder && !this.#keepFolder)
      rmSync(this.#folder, { recursive: true, force: true, maxRetries: 5 });
  }
}
