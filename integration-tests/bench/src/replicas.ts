import { OperatorProcess, type Usage } from './operator-process.ts';
import type { Program } from './sides.ts';

/** All processes of one side. */
export interface Replicas {
  /** When the first was started, on the scale of `performance.now()`. */
  readonly startedAt: number;
  /** The sums, and each process's part, the busiest first. */
  usageOnceIdle(): Promise<Usage & { readonly each: readonly Usage[] }>;
}

/** Runs as many processes as the program asks for, for as long as `work` takes. */
export function duringReplicas<T>(
  program: Program,
  label: string,
  kubeConfigPath: string,
  work: (replicas: Replicas) => Promise<T>,
): Promise<T> {
  const startRest = (running: readonly OperatorProcess[]): Promise<T> =>
    running.length < (program.replicas ?? 1)
      ? OperatorProcess.during(
          program,
          running.length === 0 ? label : `${label}-${running.length + 1}`,
          kubeConfigPath,
          (next) => startRest([...running, next]),
        )
      : work({
          startedAt: Math.min(...running.map(({ startedAt }) => startedAt)),
          usageOnceIdle: () => usageOf(running),
        });
  return startRest([]);
}

async function usageOf(processes: readonly OperatorProcess[]): ReturnType<Replicas['usageOnceIdle']> {
  const each = await Promise.all(processes.map((operator) => operator.usageOnceIdle()));
  const sum = (figure: keyof Usage): number => each.reduce((total, usage) => total + usage[figure], 0);
  return {
    cpuSeconds: sum('cpuSeconds'),
    peakMegabytes: sum('peakMegabytes'),
    reconciles: sum('reconciles'),
    each: each.toSorted((a, b) => b.cpuSeconds - a.cpuSeconds),
  };
}
