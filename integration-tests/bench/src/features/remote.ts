import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import type { Program } from '../sides.ts';
import type { Commands } from './commands.ts';
import type { Setting } from './feature.ts';

const LONGEST_COMMAND = 180_000;
const KEPT_OUTPUT = 4000;

/** A feature's operator, in a process of its own that ends with this one. It takes one command at a time. */
export class RemoteOperator {
  readonly #child: ChildProcess;
  readonly #ended: Promise<unknown>;
  #output = '';

  constructor(program: Pick<Program, 'command'>, setting: Setting, kubeConfigPath: string) {
    const [command, ...args] = program.command(`${setting.feature}-${setting.size}`);
    this.#child = spawn(command, [...args, JSON.stringify(setting)], {
      env: { ...process.env, KUBECONFIG: kubeConfigPath },
      stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
    });
    this.#ended = once(this.#child, 'exit');
    for (const stream of [this.#child.stdout, this.#child.stderr])
      stream?.on('data', (chunk) => (this.#output = `${this.#output}${chunk}`.slice(-KEPT_OUTPUT)));
  }

  /** The end of what it has logged. */
  get output(): string {
    return this.#output;
  }

  async call<Name extends keyof Commands>(
    name: Name,
    ...args: Parameters<Commands[Name]>
  ): Promise<Awaited<ReturnType<Commands[Name]>>> {
    this.#child.send([name, ...args]);
    const [{ result }] = await Promise.race([
      once(this.#child, 'message', { signal: AbortSignal.timeout(LONGEST_COMMAND) }),
      this.#ended.then(() => Promise.reject(new Error('Its process has ended.'))),
    ]).catch((cause: unknown) => {
      throw new Error(`The operator did not answer ${name}(${args.join(', ')}).`, { cause });
    });
    return result;
  }

  /** Lets it exit by itself, so that it writes its profile. */
  async close(): Promise<void> {
    if (this.#child.connected) this.#child.disconnect();
    await this.#ended;
  }
}
