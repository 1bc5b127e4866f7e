import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import {
  conditionsSchema,
  defineResource,
  kube,
  Operator,
  setCondition,
  toCustomResourceDefinition,
  untypedResource,
} from '@steersman/core';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { z } from 'zod';
import { minorVersion } from '../support/server.fixture.ts';

const names = { group: 'definitions.steersman.dev', version: 'v1' };
const poolSpec = z.object({
  size: z.int().default(1),
  color: kube.immutable(z.string()).default('red'),
  limits: kube
    .rules(z.object({ min: z.int().default(0), max: z.int().default(5) }), {
      rule: 'self.min <= self.max',
      message: 'min is above max',
    })
    .prefault({}),
  ports: kube
    .listMap(z.array(z.object({ name: z.string(), protocol: z.string().default('TCP') })), 'name', 'protocol')
    .max(9)
    .optional(),
  zones: kube.listSet(z.array(z.string())).optional(),
  selector: kube.atomic(z.record(z.string(), z.string())).optional(),
});
const Pool = defineResource({
  ...names,
  kind: 'Pool',
  shortNames: ['defpool'],
  categories: ['definitions'],
  spec: poolSpec,
  status: z.object({ size: z.int(), conditions: conditionsSchema }),
  scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' },
  selectableFields: ['.spec.color'],
  rules: [{ rule: "self.metadata.name != 'reserved'", message: 'the name is reserved' }],
});
const Choice = defineResource({
  ...names,
  kind: 'Choice',
  spec: kube.rules(z.object({ a: z.int().optional(), b: z.int().default(1) }), 'has(self.a)'),
});
const note = { ...names, kind: 'Note', spec: z.object({ text: z.string() }) };
const Note = defineResource({ ...note, storage: true });
const OldNote = defineResource({ ...note, version: 'v1alpha1' });

const Draft = defineResource({ ...names, kind: 'Draft', spec: z.object({ text: z.string() }).optional() });

const env = useTestCluster({ crds: [Pool, Choice, Draft, toCustomResourceDefinition([OldNote, Note])] });
const metadata = { name: 'a' };

test('an absent spec gets the defaults that zod gives', async () => {
  const { spec } = await env.client.create(Pool, { metadata });
  expect(spec).toEqual({ size: 1, color: 'red', limits: { min: 0, max: 5 } });
  expect(spec).toEqual(poolSpec.parse({}));
});

test('a spec with rules or required fields cannot be left out', async () => {
  await expect(env.client.create(Choice, { metadata })).rejects.toThrow('spec: Required value');
  await expect(env.client.create(Note, { metadata } as never)).rejects.toThrow('spec: Required value');
});

test('an optional spec may be left out, and the object is still reconciled', async () => {
  await expect(env.client.create(Draft, { metadata, spec: {} as never })).rejects.toThrow('spec.text');
  expect(await env.client.create(Draft, { metadata })).not.toHaveProperty('spec');
  const seen = [];
  const operator = new Operator({ kubeConfig: env.kubeConfig, logLevel: 'silent' });
  operator.register(
    { reconcile: (draft) => void seen.push(draft) },
    { resource: Draft, namespaces: [env.namespace] },
  );
  await env.start(operator);
  expect(await waitFor(() => seen[0])).not.toHaveProperty('spec');
});

test('the server checks CEL rules on fields, on the root and on changes', async () => {
  await expect(env.client.create(Pool, { metadata, spec: { limits: { min: 6 } } })).rejects.toThrow(
    'min is above max',
  );
  await expect(env.client.create(Pool, { metadata: { name: 'reserved' } })).rejects.toThrow(
    'the name is reserved',
  );
  await env.client.create(Pool, { metadata });
  await expect(env.client.patch(Pool, 'a', { spec: { color: 'blue' } })).rejects.toThrow('is immutable');
});

test('two writers share list maps and sets, and replace atomic maps', async () => {
  const apply = (name: string) =>
    env.client.apply(
      Pool,
      { metadata, spec: { ports: [{ name }], zones: [name], selector: { [name]: 'x' } } },
      { fieldManager: name },
    );
  await apply('one');
  const { spec } = await apply('two');
  expect(spec.ports?.map(({ name }) => name)).toEqual(['one', 'two']);
  expect(spec.zones).toEqual(['one', 'two']);
  expect(spec.selector).toEqual({ two: 'x' });
});

test('conditions are stored without the required status fields, and kubectl shows Ready', async () => {
  const pool = await env.client.create(Pool, { metadata });
  setCondition(pool, { type: 'Ready', status: false, reason: 'Filling', message: '😀'.repeat(40_000) });
  const stored = await env.client.update(Pool, pool, { subresource: 'status' });
  expect(stored.status).toEqual(pool.status);

  const { kubectlPath = 'kubectl', kubeConfigPath } = env.cluster;
  const get = ['--kubeconfig', kubeConfigPath, '--cache-dir', '', '-n', env.namespace, 'get', 'defpool'];
  const { stdout } = await promisify(execFile)(kubectlPath, get);
  expect(stdout).toMatch(/^NAME +READY +REASON +AGE\na +False +Filling +\d+s/);
});

test('conditionsSchema accepts the odd conditions that the server stores', async () => {
  await env.client.create(Pool, { metadata });
  const conditions = [
    {
      type: '',
      status: 'Unknown' as const,
      reason: 'two words',
      message: '😀'.repeat(32_768),
      lastTransitionTime: '2030-01-07t10:00:00.5+02:00',
    },
  ];
  const { status } = await env.client.patch(Pool, 'a', { status: { conditions } }, { subresource: 'status' });
  expect(conditionsSchema.parse(status?.conditions)).toEqual(conditions);
});

test('the scale subresource and field selectors work', async () => {
  await env.client.create(Pool, { metadata, spec: { size: 3, color: 'blue' } });
  await env.client.create(Pool, { metadata: { name: 'b' } });
  expect(await env.client.getSubresource(Pool, 'a', 'scale')).toMatchObject({ spec: { replicas: 3 } });
  const select = () => env.client.list(Pool, { fieldSelector: 'spec.color=blue' });
  if ((await minorVersion(env.kubeConfig)) >= 31) expect(await select()).toMatchObject([{ metadata }]);
  else await expect(select()).rejects.toThrow('field label not supported');
});

test('another version, a foreign type and an untyped one all reach the same object', async () => {
  await env.client.create(OldNote, { metadata, spec: { text: 'hello' } });
  const foreign = defineResource({ ...note, foreign: true });
  const untyped = untypedResource({ apiVersion: Note.apiVersion, kind: 'Note' });
  const expected = { apiVersion: Note.apiVersion, spec: { text: 'hello' } };
  expect(await env.client.get(Note, 'a')).toMatchObject(expected);
  expect(await env.client.get(foreign, 'a')).toMatchObject(expected);
  expect(await env.client.get(untyped, 'a')).toMatchObject(expected);
});
