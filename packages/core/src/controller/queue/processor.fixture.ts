import { resolveConfiguration } from '../../api/configuration.ts';
import { untypedResource } from '../../resource/define-resource.ts';
import { ManualClock } from '../../util/manual-clock.ts';
import { EventProcessor } from './event-processor.ts';
import type { Outcome, Run } from './run.ts';

export const SUCCESS: Outcome = { kind: 'succeeded' };
export const FAILURE: Outcome = { kind: 'failed', error: new Error('boom'), isTerminal: false };
export const NOTHING_LEFT = { known: 0, queued: 0, running: 0, timers: 0 };

const resource = untypedResource({ apiVersion: 'example.com/v1', kind: 'Widget' });

/** An active EventProcessor on a manual clock, without jitter. Its runs last until the test ends them. */
export function processorRig(options: object = {}, onStart?: (run: Run<string>) => void) {
  const clock = new ManualClock();
  const started: Run<string>[] = [];
  const active = new Map<Run<string>, (outcome: Outcome | Promise<Outcome>) => void>();
  const timedOut: string[] = [];
  const forgotten: string[] = [];
  const processor = new EventProcessor<string>({
    configuration: resolveConfiguration([{ resource, name: 'test' }, options]),
    clock,
    random: () => 0,
    dispatch: (run) => {
      onStart?.(run);
      started.push(run);
      return new Promise((resolve) => active.set(run, resolve));
    },
    onTimeout: ({ key }) => timedOut.push(key),
    onForgotten: (key) => forgotten.push(key),
  });
  processor.resume();

  const finish = (run: Run<string>, outcome: Outcome | Promise<Outcome>) => {
    active.get(run)!(outcome);
    active.delete(run);
  };
  const settle = async () => {
    await clock.advance();
    await clock.advance();
  };
  return {
    clock,
    processor,
    started,
    active,
    timedOut,
    forgotten,
    finish,
    settle,
    get last() {
      return started.at(-1)!;
    },
    /** The reasons of the newest run. */
    reasons: () => started.at(-1)!.triggers.map(({ reason }) => reason),
    change(reason: 'created' | 'specChanged' | 'updated' = 'updated', key = 'ns/a', uid = 'first') {
      processor.primaryChanged(key, uid, { reason });
      return settle();
    },
    delete(uid = 'first', isFinalStateUnknown = false) {
      processor.primaryDeleted('ns/a', uid, `last state of ${uid}`, isFinalStateUnknown);
      return settle();
    },
    /** Ends the oldest run that is under way. */
    end(outcome: Outcome | Promise<Outcome> = SUCCESS) {
      finish([...active.keys()][0]!, outcome);
      return settle();
    },
    /** Throws unless the next run starts after exactly this time. */
    async expectRunAfter(delay: number) {
      const before = started.length;
      await clock.advance(delay - 1);
      if (started.length !== before) throw new Error(`A run started before ${delay} ms.`);
      await clock.advance(1);
      if (started.length !== before + 1) throw new Error(`No run started after ${delay} ms.`);
    },
  };
}
