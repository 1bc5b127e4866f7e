import { systemClock, type Clock } from '../util/clock.ts';
import type { Logger } from '../util/logger.ts';

/** The part of `process` that tells of memory, in bytes. */
export interface MemoryMeter {
  /** The limit of the process's cgroup. Without one, Node gives 0, `undefined` or a number near 2^64. */
  constrainedMemory(): number | undefined;
  readonly memoryUsage: { rss(): number };
}

const MIB = 2 ** 20;
/** Shares of the limit. The gap between them keeps a process that hovers around one from warning again and again. */
const [WARN_ABOVE, RESET_BELOW] = [0.8, 0.7];
/** A first list can fill a container within seconds, so a growing process is checked often, and a steady one seldom. */
const [SHORTEST_PAUSE, LONGEST_PAUSE] = [250, 4000];

/**
 * Warns when the process nears its container's memory limit, since the kernel kills it there without a word in its
 * log. Returns a function that ends the checks.
 */
export function watchMemory(
  log: Logger,
  meter: MemoryMeter = process,
  clock: Clock = systemClock,
): () => void {
  let hasWarned = false;
  let cancel = (): void => {};
  const check = (before: number, lastPause: number): void => {
    // The limit is read each time, because a pod can be resized while it runs.
    const limit = meter.constrainedMemory();
    if (!limit || limit > Number.MAX_SAFE_INTEGER) return;
    // The cgroup's own count would include cached files, which the kernel drops before it kills anything.
    const used = meter.memoryUsage.rss();
    if (used > WARN_ABOVE * limit && !hasWarned) log.warn(warningFor(used, limit));
    hasWarned = used > (hasWarned ? RESET_BELOW : WARN_ABOVE) * limit;
    const pause = used > before + MIB ? SHORTEST_PAUSE : Math.min(2 * lastPause, LONGEST_PAUSE);
    cancel = clock.setTimer(pause, () => check(used, pause));
  };
  check(0, SHORTEST_PAUSE);
  return () => cancel();
}

function warningFor(used: number, limit: number): string {
  const [usedMib, limitMib] = [Math.round(used / MIB), Math.round(limit / MIB)];
  return (
    `The operator uses ${usedMib} MiB of its container's ${limitMib} MiB, and will be killed (OOMKilled) at that limit. ` +
    `Raise the limit, as with "steersman manifests --memory ${2 * limitMib}Mi" or the chart's value "resources". ` +
    'Or cache less, with selectors, "transform" or "metadataOnly".'
  );
}
