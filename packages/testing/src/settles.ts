import { clearTimeout, setTimeout } from 'node:timers';
import type { Duration, Operator } from '@steersman/core';
import { quiesce, toMilliseconds } from '@steersman/core/tooling';
import type { FaultProxy } from './proxy/fault-proxy.ts';
import { toPredicate, type ProxiedRequest, type RequestFilter } from './proxy/request.ts';
import { describeWrites } from './proxy/write-report.ts';
import { waitFor } from './wait-for.ts';

/** Options of {@link assertSettles}. */
export interface SettleOptions {
  /** Writes that are meant to go on, such as a heartbeat. Those to Leases never count. */
  ignore?: RequestFilter;
  /** For the whole check. Default: 30 seconds. */
  timeout?: Duration;
}

const FORCED_RUNS = 10;
const isWrite = toPredicate({ verb: 'write' });
/** Leases are renewed for ever. The other two groups take questions, which are posted and not stored. */
const isExempt = toPredicate({
  group: ['coordination.k8s.io', 'authorization.k8s.io', 'authentication.k8s.io'],
});
const counts = (request: ProxiedRequest): boolean => isWrite(request) && !isExempt(request);

/**
 * Asserts that an operator which has converged stays silent: ten forced runs of every primary, and a restart, send
 * no write. The failure names the writes and their fields. The operator must reach the cluster through `proxy`.
 */
export async function assertSettles(
  operator: Operator,
  proxy: FaultProxy,
  options: SettleOptions = {},
): Promise<void> {
  const timeout = toMilliseconds(options.timeout ?? '30s', 'timeout');
  const isIgnored = options.ignore ? toPredicate(options.ignore) : () => false;
  if (!operator.getRuntimeInfo().isStarted)
    throw new Error('assertSettles needs an operator that has started.');
  if (proxy.openWatches() === 0) {
    throw new Error('The operator does not use this proxy. Create it with { kubeConfig: proxy.kubeConfig }.');
  }

  let timer: NodeJS.Timeout | undefined;
  const timeIsUp = new Promise<'late'>((resolve) => (timer = setTimeout(resolve, timeout, 'late')));
  let ended = 0;
  const failures = new Set<string>();
  const subscription = operator.events$.subscribe((event) => {
    if (event.type !== 'runEnded') return;
    ended++;
    if (event.result === 'failed') failures.add(`${event.controller} failed: ${event.error?.message}`);
  });

  /** Does `work`, and throws if that takes too long or, once the operator should be silent, makes it write. */
  const step = async (when: string, mayWrite: boolean, work: () => Promise<unknown>): Promise<void> => {
    const from = proxy.count();
    const isLate = (await Promise.race([work().then(() => quiesce(operator)), timeIsUp])) === 'late';
    const log = proxy.requests();
    const writes = log.slice(from).filter((request) => counts(request) && !isIgnored(request));
    if (!isLate && (mayWrite || (writes.length === 0 && failures.size === 0))) return;
    const problem = isLate
      ? `was still busy after ${timeout} ms`
      : writes.length > 0
        ? 'wrote'
        : 'had failed runs';
    const details = [...describeWrites(writes, log), ...failures].map((line) => `\n  ${line}`);
    throw new Error(`The operator does not settle: ${when} it ${problem}.${details.join('')}`);
  };

  try {
    await step('before any forced run', true, async () => {});
    ended = 0;
    failures.clear();
    await step(`in ${FORCED_RUNS} forced runs`, false, async () => {
      for (let run = 0; run < FORCED_RUNS; run++)
        await Promise.all(operator.getRegisteredControllers().map((controller) => controller.reconcileAll()));
    });
    if (ended === 0)
      throw new Error('The operator ran no primary, so there is nothing to check. Create one first.');
    await step('after a restart', false, async () => {
      await operator.stop();
      ended = 0;
      await operator.start();
      // With leader election, runs begin only once the Lease has been won again.
      await waitFor(() => ended > 0, { timeout, description: 'a run after the restart' });
    });
  } finally {
    clearTimeout(timer);
    subscription.unsubscribe();
  }
}
