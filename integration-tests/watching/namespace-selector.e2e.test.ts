import { expect, test } from '@jest/globals';
import {
  defineResource,
  KubernetesDependentResource,
  Operator,
  type Context,
  type OperatorOptions,
  type ResourceOf,
} from '@steersman/core';
import { ConfigMap, Namespace } from '@steersman/core/kinds';
import { planOperator, scanCluster } from '@steersman/core/tooling';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import * as z from 'zod';
import { captureLog } from '../support/log.fixture.ts';
import { managerOf } from '../support/manager.fixture.ts';

const kind = { group: 'selected.steersman.dev', version: 'v1', spec: z.object({}) } as const;
const Lodger = defineResource({ ...kind, kind: 'Lodger' });
type Lodger = ResourceOf<typeof Lodger>;

const env = useTestCluster({ crds: [Lodger] });

const labels = () => ({ tenantOf: env.namespace });
const select = (name: string, isSelected = true) =>
  env.client.patch(Namespace, name, { metadata: { labels: isSelected ? labels() : { tenantOf: null } } });
const lodge = (namespace: string, name = 'a') =>
  env.client.create(Lodger, { metadata: { name, namespace }, spec: {} });
const mapIn = (namespace: string, name = 'a') => env.client.get(ConfigMap, { name, namespace });
const isServed = (namespace: string, name = 'a') => waitFor(() => mapIn(namespace, name));

/** A namespace with one primary, and without the label. */
async function tenant() {
  const namespace = await env.cluster.createNamespace();
  await lodge(namespace);
  return namespace;
}

function operatorWith(options: OperatorOptions, controller = {}) {
  const log = captureLog();
  const deleted: string[] = [];
  const reconcile = ({ metadata }: Lodger, context: Context<Lodger>) => {
    if (context.isPrimaryResourceDeleted()) deleted.push(`${metadata.namespace}/${metadata.name}`);
  };
  const dependents = [
    new KubernetesDependentResource(ConfigMap, { name: 'map', desired: () => ({ data: {} }) }),
  ];
  const namespaceSelector = `tenantOf=${env.namespace}`;
  const operator = new Operator({ logger: log.logger, namespaceSelector, ...options });
  operator.register({ reconcile }, { resource: Lodger, workflow: { dependents }, ...controller });
  return { operator, log, deleted, controller: operator.getRegisteredController(Lodger.id) };
}

test('namespaces come and go with their label, under the generated RBAC', async () => {
  const proxy = await env.startProxy();
  const [first, second] = [await tenant(), await tenant()];
  const { operator, controller, log, deleted } = operatorWith(
    { kubeConfig: proxy.kubeConfig },
    { triggerReconcilerOnAllEvents: true },
  );
  const refusals = await env.cluster.restrictToRbac(operator, env.namespace);
  await env.start(operator);
  expect(controller.namespaces).toEqual([]);
  await select(first);
  await isServed(first);
  expect(await mapIn(second)).toBeUndefined();

  await operator.idle();
  expect(proxy.count({ verb: 'list', resource: 'secrets' })).toBe(1);
  proxy.clearLog();
  await select(first, false);
  await select(second);
  await isServed(second);
  await waitFor(() => proxy.openWatches({ namespace: first }) === 0);
  expect(controller.namespaces).toEqual([second]);
  await env.client.delete(ConfigMap, { name: 'a', namespace: first });
  await select(first);
  await isServed(first);
  expect(proxy.count({ verb: 'list', resource: Lodger, namespace: second })).toBe(1);
  // The search for leftovers that the first namespace caused has covered the others too.
  await operator.idle();
  expect(proxy.count({ verb: 'list', resource: 'secrets' })).toBe(0);

  // The namespace leaves the selection before its primary's deletion arrives.
  const held = proxy.hold({ resource: Lodger, namespace: second }, { phase: 'events' });
  await env.client.delete(Namespace, second);
  await select(second, false);
  await env.client.delete(Lodger, { name: 'a', namespace: second });
  await select(first, false);
  await waitFor(() => !controller.namespaces.includes(first));
  held.release();
  await waitFor(() => proxy.openWatches({ namespace: second }) === 0);
  expect([deleted, refusals, log.problems()]).toEqual([[`${second}/a`], [], []]);
});

test('a namespace that is refused or silent holds up neither the others nor readiness', async () => {
  const proxy = await env.startProxy();
  const [refused, silent, sound] = [await tenant(), await tenant(), await tenant()];
  const refusal = proxy.respond({ verb: 'list', resource: ConfigMap, namespace: refused }, { status: 403 });
  const silence = proxy.hold({ verb: 'list', resource: Lodger, namespace: silent });
  await select(refused);
  const { operator, log } = operatorWith({ kubeConfig: proxy.kubeConfig });
  await env.start(operator);
  await select(silent);
  await silence.reached();
  await select(sound);
  await isServed(sound);
  expect([await mapIn(refused), await mapIn(silent)]).toEqual([undefined, undefined]);
  expect(operator.getRuntimeInfo().unhealthyEventSources).toMatchObject([
    { source: 'map', namespace: refused },
  ]);
  expect(managerOf(operator).readinessProblems()).toEqual([]);
  expect(log.problems()).toEqual([expect.stringContaining(`in namespace "${refused}"`)]);

  refusal.remove();
  silence.release();
  await isServed(refused);
  await isServed(silent);
  expect(operator.getRuntimeInfo().unhealthyEventSources).toEqual([]);

  const missing = operatorWith({ kubeConfig: env.kubeConfig }).operator;
  missing.register({ reconcile() {} }, { resource: defineResource({ ...kind, kind: 'Missing' }) });
  await expect(missing.start()).rejects.toThrow('missings');
});

test('a plan covers the selected namespaces, and names one that it cannot read', async () => {
  const proxy = await env.startProxy();
  const [selected, refused, other] = [await tenant(), await tenant(), await tenant()];
  await Promise.all([select(selected), select(refused)]);
  proxy.respond({ verb: 'list', resource: Lodger, namespace: refused }, { status: 403 });
  const { operator } = operatorWith({});
  const where = { kubeConfig: proxy.kubeConfig, namespace: env.namespace };
  const [plan] = await planOperator(operator, {
    ...where,
    initContext: false,
    newDefinitions: [],
    onProgress() {},
  });
  expect(plan).toMatchObject({
    notes: [expect.stringContaining(`"${refused}" is not planned`)],
    primaries: [{ key: `${selected}/a`, errors: [], effects: [{ after: { kind: 'ConfigMap' } }] }],
  });
  const { items } = await scanCluster(operator, where);
  const isSelected = (namespace: string) =>
    items.find(({ title }) => title === `Lodger ${namespace}/a`)?.roles[0]?.isSelected;
  expect([isSelected(selected), isSelected(other)]).toEqual([true, false]);
});

test('shards follow the selection with reduced primaries, and change hands while a namespace fails', async () => {
  const proxy = await env.startProxy();
  const [refused, later] = [await tenant(), await tenant()];
  const refusal = proxy.respond({ verb: 'list', namespace: refused }, { status: 403 });
  await select(refused);
  const sharding = { shards: 2, leaseNamespace: env.namespace, retryPeriod: '250ms' } as const;
  const replicas = ['one', 'two'].map(
    (identity) =>
      operatorWith(
        { kubeConfig: proxy.kubeConfig, sharding: { ...sharding, identity } },
        { transform: () => ({ metadata: {} }) },
      ).operator,
  );
  for (const replica of replicas) await env.start(replica);
  await eventually(() => expect(replicas.map((each) => each.getRuntimeInfo().shards.length)).toEqual([1, 1]));
  const names = ['a', 'b', 'c', 'd', 'e', 'f'];
  await Promise.all(names.slice(1).map((name) => lodge(later, name)));
  await select(later);
  for (const name of names) await isServed(later, name);

  await replicas[0]?.stop();
  await waitFor(() => replicas[1]?.getRuntimeInfo().shards.length === 2);
  refusal.remove();
  await isServed(refused);
});
