import type { Entry } from './journal.ts';

/** What one process has done. */
export interface Life {
  readonly name: string;
  readonly entries: readonly Entry[];
  /** When it was killed or found dead. */
  readonly endedAt: number | undefined;
}

/** One run. */
export interface Run {
  readonly process: string;
  readonly tenant: string;
  readonly start: number;
  /** Its end, or its process's. No other run in its process may start before. */
  end: number;
  /**
   * Once its signal has aborted: that moment, or its last write if that is later. No other process may start a run
   * before. A process that has lost its Lease can promise no more, since it cannot make user code return.
   */
  silentFrom: number | undefined;
  wasKilled: boolean;
}

/** The runs in one process's journal. */
export function runsOf({ name, entries, endedAt = Infinity }: Life): Run[] {
  const runs: Run[] = [];
  const open = new Map<number, Run>();
  const latest = new Map<string, Run>();
  for (const entry of entries) {
    if (entry.type === 'started' || entry.type === 'heap') continue;
    const { tenant, at } = entry;
    if (entry.type === 'runStarted') {
      const run = {
        process: name,
        tenant,
        start: at,
        end: Infinity,
        silentFrom: undefined,
        wasKilled: false,
      };
      runs.push(run);
      open.set(entry.run, run);
      latest.set(tenant, run);
    } else if (entry.type === 'runEnded') {
      (open.get(entry.run) as Run).end = at;
      open.delete(entry.run);
    } else {
      const run = latest.get(tenant);
      if (!run) continue;
      if (entry.type === 'aborted' ? at <= run.end : run.silentFrom !== undefined) run.silentFrom = at;
      // A write that leaves after its run has ended still belongs to that run.
      if (entry.type === 'wrote') run.end = Math.max(run.end, at);
    }
  }
  for (const run of open.values()) Object.assign(run, { end: endedAt, wasKilled: endedAt !== Infinity });
  return runs;
}

/** A sentence for each run that started while another of the same name was going on. */
export function overlapsIn(runs: readonly Run[]): string[] {
  const earlier = new Map<string, Run[]>();
  const found: string[] = [];
  for (const run of runs.toSorted((a, b) => a.start - b.start)) {
    const going = (earlier.get(run.tenant) ?? []).filter(({ end }) => end > run.start);
    for (const other of going) {
      const until = other.process === run.process ? other.end : (other.silentFrom ?? other.end);
      if (until > run.start) {
        const by = Math.ceil(until - run.start);
        found.push(
          `${run.tenant}: a run in ${run.process} started ${by} ms before one in ${other.process} was over`,
        );
      }
    }
    earlier.set(run.tenant, [...going, run]);
  }
  return found;
}
