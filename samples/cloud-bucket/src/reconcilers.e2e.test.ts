import { inspect } from 'node:util';
import { beforeEach, expect, test } from '@jest/globals';
import { getCondition, Operator } from '@steersman/core';
import { Event, Namespace, Secret } from '@steersman/core/kinds';
import { eventually } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { startCloud } from './cloud-service.ts';
import { registerBuckets } from './reconcilers.ts';
import { Bucket, BucketUser } from './resources.ts';

const TOKEN = 'the-right-token';
const env = useTestCluster({ crds: [Bucket, BucketUser], rbac: true });
let cloud: Awaited<ReturnType<typeof startCloud>>;
let account: ReturnType<typeof cloud.openAccount>;
const logged: unknown[] = [];

beforeEach(async () => {
  cloud = await startCloud({ maxCallsPerSecond: 400 });
  env.defer(cloud.stop);
  account = cloud.openAccount(TOKEN);
});

function start() {
  const keep = (...line: unknown[]) => void logged.push(line);
  const logger = { debug: keep, info: keep, warn: keep, error: keep, child: () => logger };
  const operator = new Operator({
    kubeConfig: env.kubeConfig,
    retry: { initialInterval: 20, maxInterval: 200 },
    logger,
  });
  return env.start(registerBuckets(operator, { url: cloud.url, maxCallsPerSecond: 150, period: 50 }));
}

const setToken = (token: string) =>
  env.client.apply(Secret, { metadata: { name: 'cloud' }, stringData: { token } });
const createBucket = (name: string, spec: Partial<Bucket['spec']> = {}) =>
  env.client.create(Bucket, { metadata: { name }, spec: { credentials: 'cloud', ...spec } });
const createUser = (name: string) =>
  env.client.create(BucketUser, { metadata: { name }, spec: { credentials: 'cloud', bucket: 'photos' } });
const find = async (name: string) => (await env.client.get(Bucket, name)) ?? env.client.get(BucketUser, name);
const says = (name: string, message: string) =>
  eventually(async () => {
    const primary = (await find(name))!;
    expect(getCondition(primary, 'Ready')).toMatchObject({
      message,
      observedGeneration: primary.metadata.generation,
    });
  });
const isReady = (name: string) => says(name, '');
const isGone = (name: string) => eventually(async () => expect(await find(name)).toBeUndefined());
const hasWorkingKey = (name: string) =>
  eventually(async () => {
    const { user = '', key = '' } = (await env.client.get(Secret, name))?.data ?? {};
    expect(atob(key)).toBe(account.users.get(atob(user))?.key);
  });

test('a bucket and its users live through wrong tokens, lost answers, a restart and the end of their namespace', async () => {
  const first = await start();
  await createBucket('photos', { sizeGb: 5000 });
  await says('photos', `bucket: Secret "${env.namespace}/cloud" does not exist`);
  await setToken('a-wrong-token');
  await says('photos', 'bucket: The cloud answered 401: the token [hidden] is not valid');
  await setToken(`${TOKEN}\n`);
  await says('photos', 'bucket: creating it has failed, and will be tried again: that is over the quota');

  // The correction begins an operation, which the next process takes up.
  account.isStalled = true;
  await env.client.patch(Bucket, 'photos', { spec: { sizeGb: 5 } });
  await eventually(() => expect(account.buckets.size).toBe(1));
  await says('photos', 'bucket: it is still being created');
  await first.stop();
  account.writes.length = 0;
  account.isStalled = false;
  let answers = 0;
  cloud.losesAnswer = (method) => method === 'POST' && answers++ === 0;
  const operator = await start();
  const names = ['ann', 'bob', 'cyd'];
  await Promise.all(names.map(createUser));
  await Promise.all(names.map(hasWorkingKey));
  expect(account.writes.toSorted()).toEqual([...Array(4).fill('POST users'), 'PUT key']);
  expect([account.buckets.size, account.users.size]).toEqual([1, 3]);

  // The Secret comes back with the same key, which the cloud would not show again.
  await env.client.delete(Secret, 'ann');
  await hasWorkingKey('ann');
  expect(account.writes).toHaveLength(5);

  cloud.accounts.delete(TOKEN);
  await says(
    'photos',
    'bucket: it cannot be observed: The cloud answered 401: the token [hidden] is not valid',
  );
  cloud.accounts.set('the-next-token', account);
  await setToken('the-next-token');
  await Promise.all(['photos', ...names].map(isReady));

  const visible = await Promise.all(
    [Bucket, BucketUser, Event].map((kind) => env.client.list<Event | Bucket | BucketUser>(kind)),
  );
  const explained = names.map((name) => operator.explain({ name }));
  const everything = inspect([visible, explained, logged], {
    depth: 12,
    maxArrayLength: null,
    maxStringLength: null,
  });
  expect(everything).toContain('is not valid');
  expect(everything).not.toMatch(/key-[\da-f]{16}|-(right|wrong|next)-token/);

  await env.client.delete(Bucket, 'photos');
  await says('photos', 'bucketusers: it is still in use by BucketUser "ann", "bob", "cyd"');
  await env.client.delete(Namespace, env.namespace);
  await Promise.all(['photos', ...names].map(isGone));
  await eventually(async () => expect(await env.client.list(Secret)).toEqual([]));
  expect([account.buckets.size, account.users.size, cloud.throttled]).toEqual([0, 0, 0]);
}, 120_000);

test('a bucket can be deleted without credentials, after a failed operation, and during one', async () => {
  await start();
  await createBucket('typo', { credentials: 'clod' });
  await setToken(TOKEN);
  await createBucket('huge', { sizeGb: 5000 });
  await says('huge', 'bucket: creating it has failed, and will be tried again: that is over the quota');
  account.isStalled = true;
  await createBucket('slow');
  await says('slow', 'bucket: it is still being created');
  for (const name of ['typo', 'huge', 'slow']) await env.client.delete(Bucket, name);
  await isGone('typo');
  expect(account.buckets.size).toBe(1);
  account.isStalled = false;
  await Promise.all([isGone('huge'), isGone('slow')]);
  expect(account.buckets.size).toBe(0);
});

test('an existing bucket is observed, and then taken over', async () => {
  await Promise.all([start(), setToken(TOKEN)]);
  for (const id of ['old', 'other']) account.buckets.set(id, { id, sizeGb: 77 });
  await createBucket('photos', { importId: 'old/users?', observeOnly: true });
  await createBucket('watched', { importId: 'other', observeOnly: true });
  await says('photos', 'bucket: the service has no "old/users?" to import');
  await env.client.patch(Bucket, 'photos', { spec: { importId: 'old' } });
  await Promise.all([isReady('photos'), isReady('watched')]);
  account.buckets.set('old', { id: 'old', sizeGb: 78 });
  await eventually(async () =>
    expect((await find('photos'))?.status).toMatchObject({ id: 'old', sizeGb: 78 }),
  );
  await env.client.delete(Bucket, 'watched');
  await isGone('watched');
  expect([account.writes, (await env.client.list(Secret)).length]).toEqual([[], 1]);

  await env.client.patch(Bucket, 'photos', { spec: { observeOnly: false } });
  await eventually(() => expect(account.buckets.get('old')?.sizeGb).toBe(10));
  await env.client.patch(Bucket, 'photos', { spec: { importId: 'other' } });
  await eventually(async () =>
    expect(getCondition((await find('photos'))!, 'Ready')?.message).toContain('already manages "old"'),
  );
  await env.client.delete(Bucket, 'photos');
  await isGone('photos');
  expect([account.writes, [...account.buckets.keys()]]).toEqual([
    ['PATCH buckets', 'DELETE buckets'],
    ['other'],
  ]);
});
