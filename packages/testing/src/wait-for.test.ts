import { expect, jest, test } from '@jest/globals';
import { eventually, waitFor } from './wait-for.ts';

function sequence<T>(...values: T[]) {
  return () => (values.length > 1 ? values.shift()! : values[0]!);
}

const once = { timeout: 0 };
const failureOf = (wait: Promise<unknown>) =>
  wait.then(String, (error) => `${error.message}\n${error.stack}`);

test('returns the first truthy value', async () => {
  expect(await waitFor(sequence<unknown>(undefined, 0, '', 'here', 'later'))).toBe('here');
});

test('returns the first value that passes the check, even a falsy one', async () => {
  expect(await waitFor(sequence(2, 1, 0, -1), (n) => n === 0)).toBe(0);
  expect(await waitFor(sequence(1, 2, 3), async (n) => n === 2)).toBe(2);
});

test('takes a throwing probe or check for not yet', async () => {
  const next = sequence<{ n: number } | undefined>(undefined, { n: 1 }, { n: 2 });
  expect(
    await waitFor(
      () => next()!.n,
      (n) => n === 2,
    ),
  ).toBe(2);
  expect(await waitFor(sequence(undefined, { n: 1 }), ({ n }) => n)).toEqual({ n: 1 });
});

test('a field that is missing does not pass, and the failure says why', async () => {
  const pods = sequence<{ status?: { ready: boolean } }>({}, { status: { ready: true } });
  expect(await waitFor(pods, (pod) => pod.status?.ready)).toEqual({ status: { ready: true } });
  await expect(waitFor(sequence('here'), () => undefined, once)).rejects.toThrow(/undefined.*eventually/);
});

test('waits until something is gone', async () => {
  expect(await waitFor(sequence('here', undefined), (value) => value === undefined)).toBeUndefined();
});

test('eventually repeats until nothing is thrown, and returns the result', async () => {
  const next = sequence(2, 1, 0, -1);
  const result = await eventually(async () => {
    const n = next();
    expect(n).toBeLessThan(1);
    return n;
  });
  expect(result).toBe(0);
  const text = await failureOf(eventually(() => expect('Pending').toBe('Running'), once));
  expect(text).toMatch(/Last error:.*Running/s);
  expect(/^\s+at .*/m.exec(text)?.[0]).toContain('wait-for.test.ts');
});

test('a failure shows the description, the last error, the last state and the caller', async () => {
  const pod = { metadata: { managedFields: ['noise'] }, status: { phase: 'Pending' } };
  const options = { timeout: '1ms', description: 'the pod to run' } as const;
  const text = await failureOf(
    waitFor(sequence(pod), (p) => expect(p.status.phase).toBe('Running') ?? true, options),
  );
  expect(text).toMatch(/after 1 ms waiting for the pod to run.*Last error:.*Running.*Last state:.*Pending/s);
  expect(text).not.toContain('noise');
  expect(/^\s+at .*/m.exec(text)?.[0]).toContain('wait-for.test.ts');
});

const encoded = Buffer.from('hunter2').toString('base64');
const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': encoded };
const secret = { kind: 'Secret', metadata: { name: 'db', annotations }, data: { password: encoded } };

test.each([
  ['alone', secret],
  ['as an item with no kind', [{ metadata: {}, type: 'Opaque', data: secret.data }]],
  ['as stringData', { kind: 'Secret', stringData: { password: 'hunter2' } }],
  ['in a Map', { found: new Map([['db', secret]]) }],
])('a failure never shows the values of a Secret %s', async (_, state) => {
  const text = await failureOf(waitFor(sequence(state), (value) => expect(value).toEqual(1) ?? true, once));
  expect(text).toContain("password: '<hidden>'");
  expect(text).not.toMatch(new RegExp(`hunter2|${encoded}`));
});

test('nor does an assertion on a Secret inside the probe', async () => {
  const text = await failureOf(eventually(() => expect(secret).toEqual({}), once));
  expect(text).toMatch(/Last error: \(hidden.*wait-for.test.ts/);
  expect(text).not.toContain(encoded);
});

test('a probe that hangs times out too', async () => {
  await expect(waitFor(() => new Promise(() => {}), once)).rejects.toThrow('never returned');
});

test('a signal ends the wait with its reason', async () => {
  const controller = new AbortController();
  const wait = waitFor(() => false, { signal: controller.signal });
  controller.abort(new Error('no point'));
  await expect(wait).rejects.toThrow('no point');
});

test('works under fake timers', async () => {
  jest.useFakeTimers();
  expect(await waitFor(sequence(0, 0, 1)).finally(() => jest.useRealTimers())).toBe(1);
});

test('refuses a promise for a probe, and a malformed timeout', async () => {
  await expect(waitFor(Promise.resolve(1) as never)).rejects.toThrow('needs a function');
  await expect(waitFor(() => 1, { timeout: '5 seconds' as never })).rejects.toThrow('not a duration');
});
