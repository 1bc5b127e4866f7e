import { expect, test } from '@jest/globals';
import { ConfigMap, Secret } from '@steersman/core/kinds';
import { runReconcile, testObject } from '@steersman/testing';
import { GlobalApp, MEMBER_LABEL } from './global-app.ts';
import { GlobalAppReconciler } from './reconciler.ts';

const member = (name: string, region: string) =>
  testObject(Secret, { metadata: { name, labels: { [MEMBER_LABEL]: 'true', region } } });

test('an app is placed only in the members that it selects', async () => {
  const app = testObject(GlobalApp, {
    metadata: { name: 'shop' },
    spec: { image: 'shop:1', env: { MODE: 'fast' }, clusterSelector: { matchLabels: { region: 'eu' } } },
  });
  const objects = [member('paris', 'eu'), member('ohio', 'us')];
  const run = await runReconcile(new GlobalAppReconciler(), app, { objects });
  expect(run.intended(ConfigMap).map(({ data }) => data)).toEqual([{ MODE: 'fast', CLUSTER: 'paris' }]);
  expect(run.primary.status?.members).toEqual([{ name: 'paris', state: 'waiting' }]);
});
