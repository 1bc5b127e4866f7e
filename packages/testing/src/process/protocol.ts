/** How to run one program. */
export interface Launch {
  id: number;
  command: string;
  args: readonly string[];
  env: NodeJS.ProcessEnv;
  stopSignal: NodeJS.Signals;
}

/** What a sandbox asks of its supervisor. */
export type Order =
  ({ type: 'launch' } & Launch) | { type: 'stop'; id: number } | { type: 'close'; keepFolder: boolean };

/** What a supervisor tells its sandbox. */
export type Report =
  | { type: 'ready'; folder: string }
  | { type: 'failed'; message: string }
  | { type: 'launched'; id: number; pid: number }
  | { type: 'ended'; id: number; succeeded: boolean; outcome: string };

/** The file, within the sandbox's folder, that takes a program's stdout and stderr. */
export function logName(id: number): string {
  return `.output-${id}.log`;
}

/** Kills a process and whatever it has started. */
export function killGroup(pid: number): void {
  try {
    process.kill(-pid, 'SIGKILL');
  } catch {
    // The group is empty already.
  }
}
