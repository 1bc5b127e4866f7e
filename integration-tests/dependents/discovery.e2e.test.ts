import { expect, test } from '@jest/globals';
import { crdPresent, KubernetesDependentResource, untypedResource } from '@steersman/core';
import { CustomResourceDefinition } from '@steersman/core/kinds';
import { useTestCluster } from '@steersman/testing/jest';
import { App, foreignKind, GROUP, harnessFor } from './harness.fixture.ts';

const env = useTestCluster({ crds: [App] });
const { start, create, ready, change, exists, gone } = harnessFor(env);

test('the client asks the server for the scope of an untyped kind, once', async () => {
  const type = untypedResource({ apiVersion: 'v1', kind: 'Namespace' });
  expect(await env.client.get(type, env.namespace)).toMatchObject({ metadata: { name: env.namespace } });
  expect(type).toMatchObject({ scope: 'Cluster', guessed: undefined });
});

test('a CRD and its instance, of an irregular plural, stand in one workflow', async () => {
  const Goose = untypedResource({ apiVersion: `${GROUP}/v1`, kind: 'Goose' });
  const { spec } = foreignKind('Goose').crd;
  const definition = new KubernetesDependentResource(CustomResourceDefinition, {
    desired: () => ({
      metadata: { name: `geese.${GROUP}` },
      spec: { ...spec, names: { kind: 'Goose', plural: 'geese' } },
    }),
  });
  const goose = new KubernetesDependentResource(Goose, { desired: () => ({ spec: { size: 2 } }) });
  const rig = await start([
    { dependent: definition, reconcilePrecondition: (app) => app.spec.on },
    { dependent: goose, dependsOn: [definition] },
  ]);
  // Discovery lags behind a new CRD. Here it never catches up.
  rig.proxy.respond({ path: `/apis/${GROUP}/v1` }, { status: 404 });
  await create({ on: false });
  await ready();
  await change({ on: true });
  expect(await exists(Goose)).toMatchObject({ spec: { size: 2 } });
  expect(rig.writes()).toEqual([`apply customresourcedefinitions/geese.${GROUP}`, 'apply geese/app']);

  await change({ on: false });
  await gone(CustomResourceDefinition, `geese.${GROUP}`);
  await rig.expectSettled();
  expect(rig.log.problems()).toEqual([]);
  await env.client.delete(App, 'app');
  await gone(App);
});

test('crdPresent names the plural that it has guessed wrongly, instead of staying false', async () => {
  const { crd } = foreignKind('Louse');
  const names = { kind: 'Louse', plural: 'lice' };
  await env.cluster.installCrds({
    ...crd,
    metadata: { name: `lice.${GROUP}` },
    spec: { ...crd.spec, names },
  });
  const Louse = untypedResource({ apiVersion: `${GROUP}/v1`, kind: 'Louse' });
  const dependent = new KubernetesDependentResource(Louse, { desired: () => ({ spec: { size: 2 } }) });
  await start([{ dependent, activationCondition: crdPresent(Louse) }]);
  await create();
  expect((await ready('ReconcileFailed')).message).toContain('the plural of Louse is "lice"');
});
