import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { Operator } from '@steersman/core';
import { features } from './catalogue.ts';
import type { Setting } from './feature.ts';

/** What the operator's process has used and done since it began. */
export interface Reading {
  readonly cpuMilliseconds: number;
  readonly peakMegabytes: number;
  /** Those that have ended, failed ones included. An open watch is not among them. */
  readonly requests: number;
  readonly counters: Readonly<Record<string, number>>;
}

/** What the harness can ask of the operator's process. */
export type Commands = Awaited<ReturnType<typeof commandsFor>>;

/** Events are sent in the background, so the operator is at rest only once it has sent nothing for this long. */
const QUIET = 100;

/** Sets up a feature's operator, in its own process. */
export async function commandsFor(setting: Setting) {
  const counters: Record<string, number> = {};
  let onCount: (() => void) | undefined;
  const count = (counter: string): void => {
    counters[counter] = (counters[counter] ?? 0) + 1;
    onCount?.();
  };
  const operator = new Operator({ namespaces: [setting.namespace] });
  operator.events$.subscribe(({ type }) => type === 'runEnded' && count('run'));
  await features.find(({ name }) => name === setting.feature)?.operate({ ...setting, operator, count });

  const requestsOnceIdle = async (): Promise<number> => {
    await operator.idle();
    const metric = await operator.metricsRegistry?.getSingleMetric('rest_client_requests_total')?.get();
    if (!metric) throw new Error('The operator does not count its requests.');
    return metric.values.reduce((sum, { value }) => sum + value, 0);
  };

  return {
    start: () => operator.start(),
    async rerun(times: number): Promise<void> {
      for (let round = 0; round < times; round++)
        for (const controller of operator.getRegisteredControllers()) await controller.reconcileAll();
    },
    until: (counter: string, total: number) =>
      new Promise<number>((resolve) => {
        onCount = () => {
          if ((counters[counter] ?? 0) >= total) resolve(counters[counter] ?? 0);
        };
        onCount();
      }),
    /** Megabytes of heap and buffers after a full garbage collection. */
    async retained(): Promise<number> {
      setFlagsFromString('--expose-gc');
      (runInNewContext('gc') as () => void)();
      const { heapUsed, arrayBuffers } = process.memoryUsage();
      return (heapUsed + arrayBuffers) / 1e6;
    },
    async read(): Promise<Reading> {
      let [before, requests] = [NaN, await requestsOnceIdle()];
      while (requests !== before) {
        await setTimeout(QUIET);
        [before, requests] = [requests, await requestsOnceIdle()];
      }
      const { user, system } = process.cpuUsage();
      // Not `resourceUsage().maxRSS`, which starts from the peak of the process that spawned this one.
      const peakKibibytes = Number(/^VmHWM:\s*(\d+)/m.exec(readFileSync('/proc/self/status', 'utf8'))?.[1]);
      return {
        cpuMilliseconds: (user + system) / 1000,
        peakMegabytes: (peakKibibytes * 1024) / 1e6,
        requests,
        counters,
      };
    },
  };
}
