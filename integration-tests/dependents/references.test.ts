import { expect, test } from '@jest/globals';
import { ExternalDependentResource, ReferencedDependentResource } from '@steersman/core';
import { ConfigMap, Secret } from '@steersman/core/kinds';
import { runReconcile, testObject } from '@steersman/testing';

test('a unit run gives a dependent the credentials among its objects, with no stub', async () => {
  const account = new ExternalDependentResource({
    name: 'account',
    credentials: new ReferencedDependentResource(Secret, { reference: () => 'cloud' }),
    observeOnly: true,
    desired: (map: ConfigMap) => map.metadata.name,
    fetch: (_, { credentials }) => ({ token: credentials.data?.['token'] }),
  });
  const { workflow } = await runReconcile(
    { reconcile() {} },
    testObject(ConfigMap, { metadata: { name: 'shop' } }),
    {
      controller: { resource: ConfigMap, name: 'accounts', workflow: { dependents: [account] } },
      objects: [testObject(Secret, { metadata: { name: 'cloud' }, data: { token: btoa('the token') } })],
    },
  );
  expect(workflow.resultOf(account)).toMatchObject({
    state: 'ready',
    resource: { token: btoa('the token') },
  });
});
