import { expect, test } from '@jest/globals';
import {
  conditionsSchema,
  defineResource,
  getCondition,
  InformerEventSource,
  KubernetesDependentResource,
  Operator,
} from '@steersman/core';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { Conversion, Webhooks } from '@steersman/webhooks';
import { z } from 'zod';
import { captureLog } from '../support/log.fixture.ts';
import { sendToApiServer } from '../webhooks/https.fixture.ts';
import { group, Item, rig } from './rig.fixture.ts';

const parts = {
  spec: z.object({ values: z.unknown().optional(), note: z.string().optional() }),
  status: z.object({ conditions: conditionsSchema }),
};
const Doc = defineResource({ group, version: 'v1', kind: 'Doc', ...parts });
const env = useTestCluster({ crds: [Doc, Item] });

const nested = (levels: number) => '['.repeat(levels) + ']'.repeat(levels);
const DEEP = nested(6000);
const pathOf = ({ apiVersion, plural }) => `/apis/${apiVersion}/namespaces/${env.namespace}/${plural}`;
const read = async (type, name: string) =>
  (await sendToApiServer(env.kubeConfig, 'GET', `${pathOf(type)}/${name}`)).text;

/** As text, since `JSON.stringify` cannot write such an object. */
function post(type, name: string, values = DEEP, metadata = {}) {
  const { apiVersion, kind } = type;
  const body = JSON.stringify({
    apiVersion,
    kind,
    metadata: { name, ...metadata },
    spec: { values: 'VALUES' },
  });
  return sendToApiServer(env.kubeConfig, 'POST', pathOf(type), body.replace('"VALUES"', values));
}

test('a primary beyond the limit is reported alone, stays whole, and is cleaned up', async () => {
  const { operator, start } = await rig(env);
  const calls: string[] = [];
  operator.register(
    {
      reconcile: ({ metadata }) => void calls.push(`reconcile ${metadata.name}`),
      cleanup: ({ metadata }) => void calls.push(`cleanup ${metadata.name}`),
    },
    { resource: Doc },
  );
  await post(Doc, 'listed', DEEP, { finalizers: [`docs.${group}/finalizer`] });
  await start();
  // The object and its spec are the first two levels.
  await post(Doc, 'over', nested(255));
  await post(Doc, 'within', nested(254));
  for (const name of ['listed', 'over']) {
    const ready = await waitFor(async () => getCondition((await env.client.get(Doc, name))!, 'Ready'));
    expect(ready).toMatchObject({
      reason: 'SpecInvalid',
      message: expect.stringContaining('more than 256 levels'),
    });
  }
  await waitFor(() => calls.length);
  expect(await read(Doc, 'listed')).toContain(DEEP);
  await env.client.delete(Doc, 'listed');
  await waitFor(async () => !(await env.client.get(Doc, 'listed')));
  expect(calls).toEqual(['reconcile within', 'cleanup listed']);
});

test('a secondary beyond the limit can be read and edited, and its cut values are never stored', async () => {
  const { add, start, log } = await rig(env);
  const whole = new InformerEventSource<any>(Doc, { name: 'whole' });
  const reduced = new InformerEventSource<any>(Doc, { name: 'reduced', transform: ({ spec }) => ({ spec }) });
  add(undefined, { sources: [whole, reduced] });
  await post(Doc, 'deep');
  await start();
  expect(reduced.list()).toHaveLength(1);
  expect(log.problems()[0]).toMatch(/Doc ".*\/deep" is cached only in part.*256 levels/);

  const client = whole.client.inNamespace(env.namespace);
  const [cut] = whole.list();
  await expect(client.update(Doc, cut)).rejects.toThrow('nested too deeply');
  await expect(client.update(Doc, (await client.get(Doc, 'deep'))!)).rejects.toThrow('256 levels');
  await expect(client.patch(Doc, cut, { spec: { ...cut.spec, note: 'patched' } })).rejects.toThrow('cut off');
  await client.edit(Doc, cut, (doc) => (doc.spec.note = 'edited'));
  expect(await read(Doc, 'deep')).toContain(`"note":"edited","values":${DEEP}`);
});

test('a dependent whose object someone has nested deeply is still kept', async () => {
  const { add, create, start } = await rig(env);
  await post(Doc, 'a');
  const dependent = new KubernetesDependentResource(Doc, {
    adopt: true,
    desired: () => ({ spec: { note: 'ours' } }),
  });
  const { ran } = add(undefined, { workflow: { dependents: [dependent] } });
  await start();
  await create('a').then(() => ran('a:'));
  expect(await read(Doc, 'a')).toContain(`"note":"ours","values":${DEEP}`);
});

test('webhooks convert a stored deep object exactly, let it change and go, and admit no new one', async () => {
  const names = { group: `${env.namespace}.${group}`, kind: 'Chart', ...parts };
  const V1 = defineResource({ ...names, version: 'v1', storage: true });
  const V2 = defineResource({ ...names, version: 'v2', storage: false });
  await env.cluster.installCrds(V1);
  const exact = DEEP.replace('[]', '[9223372036854775807,"]\\""]');
  await post(V1, 'deep', exact);
  const same = ({ spec, status }) => ({ spec, status });
  const webhooks = new Webhooks()
    .convert(new Conversion(V1).spoke(V2, { toHub: same, fromHub: same }))
    .mutate(V1, {
      namespaces: [env.namespace],
      handler: ({ spec }) => void (spec.values = { moved: spec.values }),
    });
  const log = captureLog();
  await env.start(new Operator({ kubeConfig: env.kubeConfig, logger: log.logger }).use(webhooks));
  expect(await env.client.list(V2)).toHaveLength(1);
  expect(await read(V2, 'deep')).toContain(exact);
  await env.client.patch(V1, 'deep', { spec: { note: 'changed' } });
  expect(await read(V1, 'deep')).toContain(`{"moved":${exact}}`);
  expect(await post(V1, 'another')).toMatchObject({
    status: 403,
    text: expect.stringContaining('256 levels'),
  });
  expect(await env.client.delete(V1, 'deep')).toBe('gone');
  expect(log.problems()).toEqual([]);
});
