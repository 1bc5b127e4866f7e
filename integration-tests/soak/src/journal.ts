import { readFileSync } from 'node:fs';

/** What an operator process tells the harness. */
export type Note =
  | { readonly type: 'started' }
  | { readonly type: 'runStarted' | 'runEnded'; readonly tenant: string; readonly run: number }
  /** The signal of the Tenant's run has aborted; a request that changes something of the Tenant's has left. */
  | { readonly type: 'aborted' | 'wrote'; readonly tenant: string }
  | { readonly type: 'heap'; readonly bytes: number };

/** A line of a journal. It is written synchronously, so that a SIGKILL loses none. */
export type Entry = Note & { readonly at: number };

/** Milliseconds on the machine's monotonic clock, which all its processes share. */
export function now(): number {
  return Number(process.hrtime.bigint() / 1000n) / 1000;
}

/** The complete lines of a journal. */
export function readJournal(path: string): Entry[] {
  return readFileSync(path, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line) as Entry);
}
