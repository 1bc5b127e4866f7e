import { describe, expect, test } from '@jest/globals';
import { Priority } from './fair-queue.ts';
import { FAILURE, NOTHING_LEFT, processorRig, SUCCESS } from './processor.fixture.ts';

const HOUR = 3_600_000;

describe('events', () => {
  test('different primaries run in parallel, up to the concurrency', async () => {
    const rig = processorRig({ concurrency: 2 });
    for (const name of 'abc') await rig.change('created', `ns/${name}`, name);
    expect(rig.started.map(({ key }) => key)).toEqual(['ns/a', 'ns/b']);
    await rig.end();
    expect(rig.last.key).toBe('ns/c');
  });

  test('a run that lends its worker gets one back ahead of the queue, and within the concurrency', async () => {
    const rig = processorRig({ concurrency: 1 });
    for (const name of 'abc') await rig.change('created', `ns/${name}`, name);
    let [answer, isBack] = [(): void => {}, false];
    const work = new Promise<void>((resolve) => (answer = resolve));
    void rig.processor.lendWorker(rig.last, work).then(() => (isBack = true));
    await rig.settle();
    answer();
    await rig.settle();
    expect([rig.last.key, isBack]).toEqual(['ns/b', false]);
    rig.finish(rig.last, SUCCESS);
    await rig.settle();
    expect([rig.last.key, isBack]).toEqual(['ns/b', true]);
    await rig.end();
    expect(rig.last.key).toBe('ns/c');
  });

  test('events during a run become one further run, which knows each reason', async () => {
    const rig = processorRig();
    await rig.change('created');
    expect(rig.last.hasWaitingEvent).toBe(false);
    for (const reason of ['updated', 'specChanged', 'updated'] as const) await rig.change(reason);
    expect(rig.started).toHaveLength(1);
    expect(rig.last.hasWaitingEvent).toBe(true);
    await rig.end();
    expect(rig.reasons()).toEqual(['updated', 'specChanged']);
    await rig.end();
    expect(rig.started).toHaveLength(2);
  });

  test('the list of triggers is bounded, and still has every kind of reason', async () => {
    const rig = processorRig();
    await rig.change();
    for (let index = 0; index < 1000; index++)
      rig.processor.secondaryChanged('ns/a', { reason: 'secondary', key: `ns/${index}` });
    await rig.change('specChanged');
    await rig.end();
    expect(rig.reasons()).toEqual([...Array(16).fill('secondary'), 'specChanged']);
  });

  test('events on a standby are remembered, and its deletions are not', async () => {
    const rig = processorRig();
    rig.processor.pause();
    await rig.change('created');
    await rig.change('created', 'ns/b', 'b');
    await rig.delete();
    expect(rig.started).toEqual([]);
    rig.processor.resume();
    await rig.settle();
    expect(rig.started.map(({ key }) => key)).toEqual(['ns/b']);
  });

  test('a secondary event for an unknown primary leaves no trace', async () => {
    const rig = processorRig();
    rig.processor.secondaryChanged('ns/a', { reason: 'secondary' });
    await rig.settle();
    expect(rig.processor.counts).toEqual(NOTHING_LEFT);
  });

  test('a primary that goes while queued does not run', async () => {
    const rig = processorRig({ concurrency: 1 });
    await rig.change('created', 'ns/b', 'b');
    await rig.change('created');
    rig.processor.forget('ns/a', 'first');
    await rig.end();
    expect(rig.started).toHaveLength(1);
    expect(rig.forgotten).toEqual(['ns/a']);
  });

  test('a primary that goes during a failing run is not retried', async () => {
    const rig = processorRig();
    await rig.change();
    rig.processor.forget('ns/a', 'first');
    await rig.end(FAILURE);
    expect(rig.processor.counts).toEqual(NOTHING_LEFT);
    expect(rig.clock.pendingTimers).toBe(0);
  });

  test("a successor waits for its predecessor's run, and inherits nothing", async () => {
    const rig = processorRig({ rateLimit: { maxReconciliations: 2, within: '1h' } });
    await rig.change();
    await rig.end(FAILURE);
    await rig.expectRunAfter(500);
    rig.last.state.memory = new Map([['id', 1]]);
    rig.processor.forget('ns/a', 'first');
    await rig.change('created', 'ns/a', 'second');
    expect(rig.started).toHaveLength(2);
    await rig.end(FAILURE);
    expect([rig.last.uid, rig.last.retryInfo, rig.last.state.memory]).toEqual([
      'second',
      undefined,
      undefined,
    ]);
  });

  test('after a stop nothing starts, and a late end schedules nothing', async () => {
    const rig = processorRig({ concurrency: 1 });
    await rig.change();
    await rig.change('created', 'ns/b', 'b');
    rig.processor.stop();
    await rig.end(FAILURE);
    expect(rig.started).toHaveLength(1);
    expect(rig.processor.counts).toEqual(NOTHING_LEFT);
  });

  test('a finalized primary ignores events and sets no timer, but its successor runs', async () => {
    const rig = processorRig();
    await rig.change();
    await rig.change();
    await rig.end({ kind: 'finalized' });
    rig.processor.secondaryChanged('ns/a', { reason: 'secondary' });
    await rig.change();
    expect(rig.processor.counts).toEqual({ ...NOTHING_LEFT, known: 1 });
    await rig.change('created', 'ns/a', 'second');
    expect(rig.started.map(({ uid }) => uid)).toEqual(['first', 'second']);
  });
});

describe('retries', () => {
  test('double from 500 ms up to 5 minutes, for ever', async () => {
    const rig = processorRig();
    await rig.change();
    expect(rig.last.retryInfo).toBeUndefined();
    for (let attempt = 1; attempt <= 30; attempt++) {
      await rig.end(FAILURE);
      await rig.expectRunAfter(Math.min(250 * 2 ** attempt, 300_000));
      expect(rig.last.retryInfo).toEqual({ attemptCount: attempt, isLastAttempt: false });
    }
    expect(rig.reasons()).toEqual(['retry']);
  });

  test('follow a dispatcher that rejects', async () => {
    const rig = processorRig();
    await rig.change();
    await rig.end(Promise.reject('no Error'));
    await rig.expectRunAfter(500);
    expect(rig.reasons()).toEqual(['retry']);
  });

  test('grow without bound if maxInterval is -1', async () => {
    const rig = processorRig({ retry: { initialInterval: '1h', intervalMultiplier: 10, maxInterval: -1 } });
    await rig.change();
    for (const delay of [HOUR, 10 * HOUR, 100 * HOUR]) {
      await rig.end(FAILURE);
      await rig.expectRunAfter(delay);
    }
    expect(rig.reasons()).toEqual(['retry']);
  });

  test('wait as retry.delay says, unless it gives no usable duration', async () => {
    const answers = ['7s', undefined, -5, 'soon'];
    const rig = processorRig({ retry: { delay: (attempt: number) => answers[attempt - 1] } });
    await rig.change();
    for (const delay of [7000, 1000, 2000, 4000]) {
      await rig.end(FAILURE);
      await rig.expectRunAfter(delay);
    }
    expect(rig.last.retryInfo?.attemptCount).toBe(4);
  });

  test.each([
    ['maxAttempts is 0', { retry: { maxAttempts: 0 } }, FAILURE],
    ['the error is terminal', {}, { ...FAILURE, isTerminal: true }],
  ])('do not happen if %s', async (_, options, outcome) => {
    const rig = processorRig(options);
    await rig.change();
    await rig.end(outcome);
    await rig.expectRunAfter(10 * HOUR);
    expect(rig.reasons()).toEqual(['maxInterval']);
  });

  test('once used up, leave events as last attempts, until a new generation', async () => {
    const rig = processorRig({ retry: { maxAttempts: 1 } });
    await rig.change();
    await rig.end(FAILURE);
    await rig.expectRunAfter(500);
    await rig.end(FAILURE);
    await rig.change('updated');
    expect(rig.last.retryInfo).toEqual({ attemptCount: 1, isLastAttempt: true });
    await rig.end(FAILURE);
    await rig.expectRunAfter(10 * HOUR);
    await rig.end(FAILURE);
    await rig.change('specChanged');
    expect(rig.last.retryInfo).toBeUndefined();
    await rig.end(FAILURE);
    await rig.expectRunAfter(500);
  });

  test('end with a success, timer and count alike', async () => {
    const rig = processorRig();
    await rig.change();
    await rig.end(FAILURE);
    await rig.change();
    await rig.end();
    await rig.expectRunAfter(10 * HOUR);
    expect(rig.last.retryInfo).toBeUndefined();
  });

  test('give way to a waiting event, which uses no attempt', async () => {
    const rig = processorRig();
    await rig.change();
    await rig.change();
    await rig.end(FAILURE);
    expect(rig.started).toHaveLength(2);
    expect(rig.last.retryInfo?.attemptCount).toBe(0);
  });

  test.each([
    ['keeps a distant retry', 10_000, 50_000, 1],
    ['uses an attempt if the retry was near', 56_000, 120_000, 2],
  ])('an event that fails during the backoff %s', async (_, eventAt, delay, attemptCount) => {
    const rig = processorRig({ retry: { initialInterval: '1m' } });
    await rig.change();
    await rig.end(FAILURE);
    await rig.clock.advance(eventAt);
    await rig.change();
    await rig.end(FAILURE);
    await rig.expectRunAfter(delay);
    expect(rig.last.retryInfo?.attemptCount).toBe(attemptCount);
  });

  test("wait for the server's Retry-After, as events do", async () => {
    const rig = processorRig();
    await rig.change();
    await rig.end({ ...FAILURE, pause: 3000 });
    await rig.change();
    await rig.expectRunAfter(3000);
    expect(rig.reasons()).toEqual(['updated']);
  });
});

describe('timers', () => {
  test.each([1000, 40 * 24 * HOUR])('a reschedule of %d ms replaces the maximum interval', async (delay) => {
    const rig = processorRig();
    await rig.change();
    await rig.end({ kind: 'succeeded', rescheduleAfter: delay });
    await rig.expectRunAfter(delay);
    expect(rig.reasons()).toEqual(['reschedule']);
  });

  test.each(['during', 'after'])('an event %s the run cancels its reschedule', async (moment) => {
    const rig = processorRig({ maxReconciliationInterval: '1h' });
    await rig.change();
    if (moment === 'during') await rig.change();
    await rig.end({ kind: 'succeeded', rescheduleAfter: 1000 });
    if (moment === 'after') await rig.change();
    await rig.end();
    await rig.expectRunAfter(HOUR);
    expect(rig.reasons()).toEqual(['maxInterval']);
  });

  test('a maximum interval of 0 sets no timer', async () => {
    const rig = processorRig({ maxReconciliationInterval: 0 });
    await rig.change();
    await rig.end();
    expect(rig.clock.pendingTimers).toBe(0);
  });

  test('the rate limit postpones to the end of the window, counts retries, and is per primary', async () => {
    const rig = processorRig({ rateLimit: { maxReconciliations: 2 } });
    await rig.change();
    await rig.end(FAILURE);
    await rig.expectRunAfter(500);
    await rig.end();
    await rig.change('specChanged');
    await rig.change('created', 'ns/b', 'b');
    expect(rig.last.key).toBe('ns/b');
    await rig.end();
    await rig.expectRunAfter(9500);
    expect(rig.reasons()).toEqual(['specChanged']);
  });

  test('a postponement lasts at least 50 ms', async () => {
    const rig = processorRig({ rateLimit: { maxReconciliations: 1, within: 100 } });
    await rig.change();
    await rig.end();
    await rig.clock.advance(90);
    await rig.change();
    await rig.expectRunAfter(50);
    expect(rig.started).toHaveLength(2);
  });

  test('a hung run is aborted after 10 minutes: others go on, and its own name stays busy', async () => {
    const rig = processorRig({ concurrency: 1 });
    await rig.change();
    const { signal } = rig.last;
    await rig.change();
    await rig.change('created', 'ns/b', 'b');
    await rig.expectRunAfter(600_000);
    expect(signal.reason.message).toContain('timeout of 600000 ms');
    expect(rig.timedOut).toEqual(['ns/a']);
    rig.finish(rig.last, SUCCESS);
    await rig.clock.advance(HOUR);
    expect(rig.started).toHaveLength(2);
    await rig.end(FAILURE);
    expect(rig.last.key).toBe('ns/a');
  });
});

describe('deletions in all-events mode', () => {
  const runsOf = ({ started }: ReturnType<typeof processorRig>) =>
    started.map(({ uid, deletion }) => (deletion ? `${uid} deleted` : uid));

  test('a creation and its deletion can collapse into the delete run, which leaves nothing', async () => {
    const rig = processorRig();
    rig.processor.primaryChanged('ns/a', 'first', { reason: 'created' });
    await rig.delete('first', true);
    expect(rig.last.deletion).toMatchObject({ lastKnown: 'last state of first', isFinalStateUnknown: true });
    rig.processor.secondaryChanged('ns/a', { reason: 'secondary' });
    await rig.end();
    expect(rig.started).toHaveLength(1);
    expect(rig.processor.counts).toEqual(NOTHING_LEFT);
  });

  test.each([SUCCESS, FAILURE])('the delete run follows at once on a run that has $kind', async (outcome) => {
    const rig = processorRig();
    await rig.change();
    await rig.delete();
    expect([rig.last.deletion, rig.last.hasWaitingEvent]).toEqual([undefined, false]);
    await rig.end(outcome);
    expect(runsOf(rig)).toEqual(['first', 'first deleted']);
    expect(rig.last.retryInfo).toBeUndefined();
  });

  test('a deletion ends a backoff, and its own retries start afresh with the same state', async () => {
    const rig = processorRig();
    await rig.change();
    await rig.end(FAILURE);
    await rig.delete('first', true);
    expect(rig.last.retryInfo).toBeUndefined();
    await rig.end(FAILURE);
    await rig.expectRunAfter(500);
    expect(rig.last.deletion).toMatchObject({ lastKnown: 'last state of first', isFinalStateUnknown: true });
  });

  test('a deletion outlasts its retries, until a delete run succeeds', async () => {
    const rig = processorRig({ retry: { maxAttempts: 0 } });
    await rig.delete();
    await rig.end(FAILURE);
    rig.processor.secondaryChanged('ns/a', { reason: 'secondary' });
    await rig.settle();
    await rig.end(FAILURE);
    await rig.expectRunAfter(10 * HOUR);
    await rig.end();
    expect(runsOf(rig)).toEqual(Array(3).fill('first deleted'));
    expect(rig.processor.counts).toEqual(NOTHING_LEFT);
  });

  test('a deletion survives a run that fails after a further event', async () => {
    const rig = processorRig();
    await rig.change();
    await rig.delete();
    rig.processor.secondaryChanged('ns/a', { reason: 'secondary' });
    await rig.end(FAILURE);
    expect(runsOf(rig)).toEqual(['first', 'first deleted']);
  });

  test('a delete run is rate limited, may reschedule, and ends with a terminal error', async () => {
    const rig = processorRig({ rateLimit: { maxReconciliations: 1, within: 1000 } });
    await rig.change();
    await rig.end();
    await rig.delete();
    await rig.expectRunAfter(1000);
    await rig.end({ kind: 'succeeded', rescheduleAfter: 5000 });
    await rig.expectRunAfter(5000);
    await rig.end({ ...FAILURE, isTerminal: true });
    expect(rig.processor.counts).toEqual(NOTHING_LEFT);
  });

  test('a successor waits for a delete run that the rate limit postpones', async () => {
    const rig = processorRig({ rateLimit: { maxReconciliations: 1, within: 1000 } });
    await rig.change();
    await rig.end();
    await rig.delete();
    await rig.change('created', 'ns/a', 'second');
    await rig.expectRunAfter(1000);
    await rig.end();
    expect(runsOf(rig)).toEqual(['first', 'first deleted', 'second']);
  });

  test("a successor waits for its predecessor's first delete run, but not for the retries", async () => {
    const rig = processorRig();
    await rig.delete('first', true);
    await rig.change('created', 'ns/a', 'second');
    await rig.end(FAILURE);
    expect(rig.last.retryInfo).toBeUndefined();
    await rig.end();
    await rig.expectRunAfter(500);
    expect(runsOf(rig)).toEqual(['first deleted', 'second', 'first deleted']);
  });

  test('a delete run that keeps rescheduling does not starve the successor on a busy controller', async () => {
    const rig = processorRig({ concurrency: 1 });
    await rig.delete();
    await rig.change('created', 'ns/a', 'second');
    await rig.change('created', 'ns/b', 'other');
    await rig.end({ kind: 'succeeded', rescheduleAfter: 0 });
    await rig.end();
    await rig.end();
    expect(runsOf(rig)).toEqual(['first deleted', 'other', 'second', 'first deleted']);
  });

  test('an object that returns to the selector is owed no delete run', async () => {
    const rig = processorRig();
    await rig.change();
    await rig.delete();
    await rig.change('created');
    await rig.end();
    await rig.end();
    expect(runsOf(rig)).toEqual(['first', 'first']);
  });
});

test('on a restart with 2,000 objects under constant edits, a new one goes first and no old one starves', async () => {
  const rig = processorRig();
  const old = Array.from({ length: 2000 }, (_, index) => `ns/old-${index}`);
  const edited = Array.from({ length: 100 }, (_, index) => `ns/edited-${index}`);
  for (const key of old) rig.processor.primaryChanged(key, key, { reason: 'startup' }, Priority.backlog);
  await rig.settle();
  await rig.change('created', 'ns/new', 'new');
  await rig.end();
  expect(rig.last.key).toBe('ns/new');

  // At least one turn in eight goes to the backlog.
  while (rig.started.length < 8 * old.length) {
    for (const key of edited) rig.processor.primaryChanged(key, key, { reason: 'specChanged' });
    for (const run of rig.active.keys()) rig.finish(run, SUCCESS);
    await rig.settle();
  }
  const seen = new Set(rig.started.map(({ key }) => key));
  expect(old.filter((key) => !seen.has(key))).toEqual([]);
});
