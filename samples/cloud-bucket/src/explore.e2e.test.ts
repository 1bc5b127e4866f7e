import { test } from '@jest/globals';
import { Operator } from '@steersman/core';
import { Secret } from '@steersman/core/kinds';
import { assertSurvives } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { startCloud } from './cloud-service.ts';
import { registerBuckets } from './reconcilers.ts';
import { Bucket, BucketUser } from './resources.ts';

const env = useTestCluster({ crds: [Bucket, BucketUser] });

test('the key in the Secret works, and nothing is made twice or left, whatever the fault', async () => {
  // The operators' clocks skip time, so a limit in real time would not be the one that they keep to.
  const cloud = await startCloud({ maxCallsPerSecond: Infinity });
  env.defer(cloud.stop);
  // Each trial has an account of its own.
  const tokenOf = (namespace: string) => `token-of-${namespace}`;
  const contentsOf = (namespace: string) => {
    const account = cloud.accounts.get(tokenOf(namespace));
    return { buckets: [...(account?.buckets.values() ?? [])], users: [...(account?.users.values() ?? [])] };
  };

  await assertSurvives({
    cluster: env.cluster,
    operator: ({ kubeConfig, namespace }) =>
      registerBuckets(new Operator({ kubeConfig, namespaces: [namespace] }), {
        url: cloud.url,
        maxCallsPerSecond: 1000,
      }),
    async setup({ client, namespace }) {
      cloud.openAccount(tokenOf(namespace));
      await client.create(Secret, { metadata: { name: 'cloud' }, stringData: { token: tokenOf(namespace) } });
    },
    steps: [
      {
        name: 'create a Bucket and its user',
        async run({ client }) {
          await client.create(Bucket, { metadata: { name: 'photos' }, spec: { credentials: 'cloud' } });
          await client.create(BucketUser, {
            metadata: { name: 'ann' },
            spec: { credentials: 'cloud', bucket: 'photos' },
          });
        },
      },
      {
        name: 'let the user write',
        run: ({ client }) => client.patch(BucketUser, 'ann', { spec: { access: 'write' } }),
      },
    ],
    observe: ({ namespace }) => contentsOf(namespace),
    invariants: [
      {
        name: 'the key works',
        async check({ client, namespace }) {
          const key = (await client.get(Secret, 'ann'))?.data?.['key'];
          return key === undefined || contentsOf(namespace).users.some((user) => user.key === atob(key));
        },
      },
    ],
    budget: { trials: 6 },
  });
}, 1_800_000);
