import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { FAILURE, NOTHING_LEFT, processorRig, SUCCESS } from './processor.fixture.ts';
import type { Outcome, Run } from './run.ts';

const CONCURRENCY = 2;
const KEYS = ['x/a', 'x/b', 'y/a'];
const OUTCOMES: Outcome[] = [
  SUCCESS,
  FAILURE,
  { ...FAILURE, pause: 700 },
  { kind: 'failed', error: new Error('final'), isTerminal: true },
  { kind: 'succeeded', rescheduleAfter: 0 },
  { kind: 'succeeded', rescheduleAfter: 800 },
];

/** What the model knows of one object, from its creation on. */
interface Life {
  readonly key: string;
  readonly uid: string;
  /** `gone` objects must not run again; `deleted` ones are owed delete runs. */
  phase: 'live' | 'deleted' | 'gone';
  isOwedRun: boolean;
  hasFailed: boolean;
  hadDeleteRun: boolean;
}

/** An EventProcessor, beside a model of what it owes to whom. */
class World {
  readonly violations: string[] = [];
  readonly lives: Life[] = [];
  readonly rig;
  isActive = true;
  readonly #isAllEvents: boolean;

  constructor(isAllEvents: boolean, options: object) {
    this.#isAllEvents = isAllEvents;
    this.rig = processorRig({ ...options, concurrency: CONCURRENCY }, (run) => this.#checkStart(run));
  }

  change(key: string): void {
    let life = this.#live(key);
    const reason = life ? 'updated' : 'created';
    if (!life) {
      const uid = `${key}#${this.lives.length}`;
      life = { key, uid, phase: 'live', isOwedRun: true, hasFailed: false, hadDeleteRun: false };
      this.lives.push(life);
    }
    life.isOwedRun = true;
    this.rig.processor.primaryChanged(key, life.uid, { reason });
  }

  secondary(key: string): void {
    const life = this.#live(key);
    if (life) life.isOwedRun = true;
    this.rig.processor.secondaryChanged(key, { reason: 'secondary' });
  }

  delete(key: string): void {
    const life = this.#live(key);
    if (!life) return;
    life.isOwedRun = this.#isAllEvents && this.isActive;
    life.phase = life.isOwedRun ? 'deleted' : 'gone';
    life.hasFailed = false;
    if (this.#isAllEvents) this.rig.processor.primaryDeleted(key, life.uid, life.uid, false);
    else this.rig.processor.forget(key, life.uid);
  }

  recreate(key: string): void {
    this.delete(key);
    this.change(key);
  }

  setActive(isActive: boolean): void {
    this.isActive = isActive;
    if (isActive) this.rig.processor.resume();
    else this.rig.processor.pause();
  }

  async end(run: Run<string> | undefined, outcome: Outcome): Promise<void> {
    if (!run) return;
    this.rig.finish(run, outcome);
    const life = this.lives.find(({ uid }) => uid === run.uid)!;
    if (life.phase === (run.deletion ? 'deleted' : 'live')) {
      life.hasFailed = outcome.kind === 'failed' && !outcome.isTerminal;
      const repeats =
        life.hasFailed || (outcome.kind === 'succeeded' && outcome.rescheduleAfter !== undefined);
      life.isOwedRun ||= repeats;
      life.hadDeleteRun = run.deletion !== undefined;
      if (run.deletion && !repeats) Object.assign(life, { phase: 'gone', isOwedRun: false });
    }
    // The processor hears of the end, but starts nothing yet.
    await Promise.resolve();
  }

  /** Lets every run succeed, and every timer run out. */
  async quiesce(): Promise<void> {
    this.setActive(true);
    do {
      for (const run of this.rig.active.keys()) await this.end(run, SUCCESS);
      await this.rig.clock.advance(20_000);
    } while (this.rig.active.size > 0);
  }

  #live(key: string): Life | undefined {
    return this.lives.find((life) => life.key === key && life.phase === 'live');
  }

  #checkStart(run: Run<string>): void {
    const life = this.lives.find(({ uid }) => uid === run.uid)!;
    const others = [...this.rig.active.keys()];
    const predecessors = this.lives.slice(0, this.lives.indexOf(life)).filter(({ key }) => key === run.key);
    const faults = {
      'overlaps another run': others.some(({ key }) => key === run.key),
      'exceeds the concurrency': others.filter((other) => !other.abortReason).length >= CONCURRENCY,
      'starts while paused': !this.isActive,
      'is gone': life.phase === 'gone',
      'runs for no reason': life.phase === 'live' && !life.isOwedRun,
      'has the wrong last state':
        run.deletion?.lastKnown !== (life.phase === 'deleted' ? life.uid : undefined),
      'has the wrong retry state': (run.retryInfo !== undefined) !== life.hasFailed,
      'overtakes a deletion': predecessors.some((old) => old.phase === 'deleted' && !old.hadDeleteRun),
    };
    for (const [fault, holds] of Object.entries(faults))
      if (holds) this.violations.push(`${run.uid} ${fault}`);
    life.isOwedRun = false;
  }
}

const step = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({
      event: fc.constantFrom('change', 'secondary', 'delete', 'recreate'),
      key: fc.constantFrom(...KEYS),
    }),
  },
  { weight: 4, arbitrary: fc.record({ end: fc.nat(2), outcome: fc.constantFrom(...OUTCOMES) }) },
  { weight: 4, arbitrary: fc.record({ advance: fc.constantFrom(0, 0, 0, 400, 1000, 4000) }) },
  { weight: 1, arbitrary: fc.record({ isActive: fc.constantFrom(true, true, false) }) },
);

test('in any interleaving no runs overlap, no event is lost, and nothing is left behind', async () => {
  const seen = { timeouts: 0, retriedDeletions: 0 };
  const steps = fc.array(step, { maxLength: 80, size: 'max' });
  await fc.assert(
    fc.asyncProperty(fc.boolean(), fc.boolean(), steps, async (isAllEvents, isLimited, script) => {
      const world = new World(isAllEvents, {
        timeout: 3000,
        maxReconciliationInterval: 0,
        retry: { maxInterval: '8s' },
        rateLimit: isLimited ? { maxReconciliations: 2, within: 1500 } : undefined,
      });
      const { rig } = world;
      for (const next of script) {
        if ('event' in next) world[next.event](next.key);
        else if ('end' in next)
          await world.end([...rig.active.keys()][next.end % rig.active.size], next.outcome);
        else if ('advance' in next) await rig.clock.advance(next.advance);
        else world.setActive(next.isActive);
      }
      await world.quiesce();
      expect(world.lives.filter(({ isOwedRun }) => isOwedRun)).toEqual([]);

      for (const key of KEYS) world.delete(key);
      await world.quiesce();
      expect(world.violations).toEqual([]);
      expect(world.lives.filter(({ phase }) => phase !== 'gone')).toEqual([]);
      expect(rig.processor.counts).toEqual(NOTHING_LEFT);
      expect(rig.clock.pendingTimers).toBe(0);
      seen.timeouts += rig.timedOut.length;
      seen.retriedDeletions += rig.started.filter((run) => run.deletion && run.retryInfo).length;
    }),
    { seed: 1, numRuns: 500 },
  );
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(50);
});
