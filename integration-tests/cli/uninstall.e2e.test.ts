import { expect, test } from '@jest/globals';
import {
  ClusterRole,
  ConfigMap,
  CustomResourceDefinition,
  Deployment,
  Lease,
  Role,
  Secret,
  ServiceAccount,
  ValidatingAdmissionPolicy,
  ValidatingWebhookConfiguration,
} from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { captureLog } from '../support/log.fixture.ts';
import { deploy, NAME, NAMESPACE } from '../webhooks/deployment.fixture.ts';
import { V1, V2 } from '../webhooks/operator.fixture.ts';
import { fixture, generate, output, ROOT, steersman } from './command.fixture.ts';
import { Outside, vaultOperator, vaultType } from './vault.fixture.ts';

const env = useTestCluster({ dedicated: true });
const TIMINGS = { leaseDuration: '2s', renewDeadline: '1500ms', retryPeriod: '200ms' } as const;

/** Installs the generated manifests. An operator in this process stands for the pods, and stops as they would. */
async function install(name: string, { shards = 0 } = {}) {
  const { namespace, client } = env;
  const group = `${name}.cli.test`;
  const Vault = vaultType(group);
  const target = [fixture('vault'), '--name', name, '-n', namespace, '--env', `GROUP=${group}`];
  const variables = [
    `STEERSMAN_NAMESPACES=${namespace}`,
    ...(shards ? [`STEERSMAN_SHARDING_SHARDS=${shards}`] : []),
  ];
  const input = await generate(['manifests', ...target, ...variables.flatMap((each) => ['--env', each])]);
  await env.cluster.installCrds(Vault);
  const kubectl = (...words: string[]) =>
    output(env.cluster.kubectlPath!, ['--kubeconfig', env.cluster.kubeConfigPath, ...words, '-f', '-'], {
      input,
    });
  await kubectl('apply', '--server-side', '--force-conflicts');

  const outside = new Outside();
  const lease = { ...TIMINGS, leaseName: name, leaseNamespace: namespace };
  const operator = await env.start(
    vaultOperator(group, outside, {
      kubeConfig: env.kubeConfig,
      logger: captureLog().logger,
      namespaces: [namespace],
      retry: { maxInterval: '500ms' },
      ...(shards ? { sharding: { ...lease, shards } } : { leaderElection: lease }),
    }),
  );
  const ending = new AbortController();
  env.defer(() => ending.abort());
  void (async () => {
    for await (const { object } of client.watch(Deployment, { signal: ending.signal }))
      if (object.spec?.replicas === 0) return operator.stop();
  })().catch(() => {});

  await client.create(Vault, { metadata: { name: 'gold' } });
  await client.create(ServiceAccount, { metadata: { name: 'robot', labels: { vault: '' } } });
  await waitFor(async () => (await client.get(Secret, 'gold')) && outside.buckets.has('gold'));
  await waitFor(async () => (await client.get(ServiceAccount, 'robot'))?.metadata.finalizers);
  await operator.idle();

  const proxy = await env.startProxy();
  const uninstall = async (...more: string[]) => {
    const result = await steersman(['uninstall', ...target, ...more], {
      env: { KUBECONFIG: proxy.kubeConfigPath },
    });
    return { ...result, stdout: result.stdout.replaceAll(`${namespace}/`, '') };
  };
  const installed = async () => {
    const lists = await Promise.all([Deployment, Lease, Role].map((type) => client.list<any>(type)));
    return [
      ...lists.flat(),
      await client.get(ServiceAccount, name),
      await client.get(ClusterRole, `${namespace}:${name}`),
      await client.get(ClusterRole, `${namespace}:${name}:state-writer`),
      await client.get(ValidatingAdmissionPolicy, `state.${name}.${namespace}`),
    ].filter(Boolean);
  };
  const states = () => client.list(ConfigMap, { labelSelector: 'steersman.dev/managed-by' });
  return { Vault, crd: `vaults.${group}`, outside, operator, proxy, kubectl, uninstall, installed, states };
}

test('changes nothing unless asked, and --delete-data cleans up before the operator goes', async () => {
  const { Vault, crd, outside, proxy, uninstall, installed, states } = await install('cleaned');
  const shown = await uninstall();
  expect(shown.code).toBe(0);
  expect(shown.stdout).toContain('Its resources: 1 ConfigMap, 2 Secret, 1 ServiceAccount, 1 Vault.');
  expect(shown.stdout).toMatch(
    /With --delete-data.*\n1\. Delete the primaries.*\n +Vault gold\n +ConfigMap gold-state-\w+\n +Secret gold\n2\./,
  );
  const pause = (value: string | null) =>
    env.client.patch(Vault, 'gold', { metadata: { annotations: { 'steersman.dev/paused': value } } });
  await pause('true');
  expect(await uninstall('--delete-data', '--yes')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('These are paused'),
  });
  await pause(null);
  expect(await uninstall('--delete-data')).toMatchObject({ code: 0 });
  expect(await uninstall('--yes')).toMatchObject({ code: 2 });
  expect(proxy.requests({ verb: 'write' })).toEqual([]);

  outside.isFailing = true;
  expect(await uninstall('--delete-data', '--yes', '--timeout', '1')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`held by ${crd}/finalizer`),
  });
  expect((await env.client.get(Deployment, 'cleaned'))?.spec?.replicas).toBe(1);
  expect(await env.client.get(Vault, 'gold')).toBeDefined();

  // One of the operator's objects is slow to go, as a Namespace is.
  const { labels, annotations } = (await env.client.get(Secret, 'gold-audit'))!.metadata;
  const marks = { ...annotations, 'steersman.dev/dependent': `slow@${env.namespace}/slow` };
  const slow = { name: 'slow', labels, annotations: marks, finalizers: ['example.com/other'] };
  await env.client.delete(ConfigMap, await env.client.create(ConfigMap, { metadata: slow }));
  outside.isFailing = false;
  expect(await uninstall('--delete-data', '--yes')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/Left in place: 1 Secret, .* Still being deleted: 1 ConfigMap\./),
  });
  await env.client.patch(ConfigMap, 'slow', { metadata: { finalizers: null } });
  expect([...outside.buckets, ...(await states()), ...(await installed())]).toEqual([]);
  expect((await env.client.list(Secret)).map(({ metadata }) => metadata.name)).toEqual(['gold-audit']);
  await waitFor(async () => !(await env.client.get(CustomResourceDefinition, crd)));
  const robot = await env.client.get(ServiceAccount, 'robot');
  expect([robot?.metadata.name, robot?.metadata.finalizers, outside.cleanedUp]).toEqual([
    'robot',
    undefined,
    [],
  ]);
  expect((await uninstall('--delete-data', '--yes')).stdout).toContain('There is nothing to do.');
}, 120_000);

test('--keep-data, interrupted and run again, releases everything of a sharded operator', async () => {
  const { Vault, crd, outside, proxy, uninstall, installed, states } = await install('kept', { shards: 2 });
  await env.client.edit(Vault, 'gold', ({ metadata }) => void metadata.finalizers?.push('example.com/other'));
  const refusal = proxy.respond({ verb: 'write', resource: 'vaults' }, { status: 403 });
  expect(await uninstall('--keep-data', '--yes')).toMatchObject({ code: 1 });
  refusal.remove();
  expect(await uninstall('--keep-data', '--yes')).toMatchObject({ code: 0 });

  expect(await installed()).toEqual([]);
  const { metadata } = (await env.client.get(Vault, 'gold'))!;
  expect([metadata.finalizers, metadata.labels]).toEqual([['example.com/other'], undefined]);
  const robot = (await env.client.get(ServiceAccount, 'robot'))!.metadata;
  expect([robot.finalizers, robot.labels]).toEqual([undefined, { vault: '' }]);
  const kept = [(await env.client.get(Secret, 'gold'))!, ...(await states())];
  expect(kept.map(({ metadata: { ownerReferences, finalizers } }) => ownerReferences ?? finalizers)).toEqual([
    undefined,
    undefined,
  ]);
  expect(await env.client.get(CustomResourceDefinition, crd)).toBeDefined();
  expect([...outside.buckets]).toEqual(['gold']);

  // A new installation takes it all back.
  const again = vaultOperator('kept.cli.test', outside, {
    kubeConfig: env.kubeConfig,
    logger: captureLog().logger,
    namespaces: [env.namespace],
  });
  await env.start(again);
  await waitFor(
    async () => (await env.client.get(Secret, 'gold'))?.metadata.ownerReferences?.[0]?.uid === metadata.uid,
  );
  await waitFor(async () => (await states())[0]?.metadata.finalizers);
  expect((await states()).map((state) => state.metadata.uid)).toEqual([kept[1]!.metadata.uid]);
}, 120_000);

test('deletes nothing while the operator is down, and never what its Deployment does not select', async () => {
  const { Vault, crd, operator, proxy, uninstall } = await install('down');
  await operator.stop();
  const namespace = await env.cluster.createNamespace();
  const finalizers = [`${crd}/finalizer`];
  await env.client.create(Vault, { metadata: { name: 'theirs', namespace, finalizers } });
  expect(await uninstall('--delete-data', '--yes')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`not clean up after them:\n  Vault ${namespace}/theirs`),
  });
  expect(await uninstall('--delete-data', '--yes', '--shared')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('No replica of the operator holds its Lease'),
  });
  expect(await uninstall('--keep-data', '--yes', '-n', 'default')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`not in default, but is installed in ${env.namespace}`),
  });
  expect(proxy.requests({ verb: 'write' })).toEqual([]);

  const inUse = [`in-use.steersman.dev/${crd}`];
  const logins = [namespace, env.namespace].map((place) => ({ name: 'login', namespace: place }));
  for (const login of logins) await env.client.create(Secret, { metadata: { ...login, finalizers: inUse } });
  await env.client.delete(Vault, 'gold');
  expect(await uninstall('--keep-data', '--yes', '--shared')).toMatchObject({ code: 0 });
  const left = await Promise.all(logins.map((login) => env.client.get(Secret, login)));
  expect(left.map((login) => login?.metadata.finalizers)).toEqual([inUse, undefined]);
  expect(await env.client.list(Vault, { allNamespaces: true })).toMatchObject([
    { metadata: { name: 'theirs', finalizers } },
  ]);
  expect((await env.client.get(Secret, 'gold'))?.metadata).not.toHaveProperty('ownerReferences');
}, 120_000);

test('--keep-data ends a "kubectl delete" that hangs, and saves the objects', async () => {
  const { crd, operator, kubectl, uninstall, states } = await install('hung');
  await operator.stop();
  await kubectl('delete', '--wait=false');
  await waitFor(
    async () => (await env.client.get(vaultType('hung.cli.test'), 'gold'))?.metadata.deletionTimestamp,
  );
  expect(await uninstall('--keep-data', '--yes')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Vault gold, which is being deleted and then goes'),
  });
  await waitFor(async () => !(await env.client.get(CustomResourceDefinition, crd)));
  const kept = [await env.client.get(Secret, 'gold'), ...(await states())];
  expect(kept.map((object) => object && !object.metadata.ownerReferences)).toEqual([true, true]);
}, 120_000);

test('objects stay readable and writable once the webhooks have gone', async () => {
  await env.cluster.installCrds(V1);
  await env.client.create(V1, { metadata: { name: 'old' }, spec: { address: 'db:5432' } });
  const deployed = await deploy(env.cluster);
  env.defer(deployed.close);
  const variables = process.env;
  process.env = { ...variables, OPERATOR_NAME: NAME, KUBERNETES_SERVICE_HOST: '127.0.0.1' };
  env.defer(() => (process.env = variables));
  const uninstall = () =>
    steersman(
      [
        'uninstall',
        `${ROOT}/integration-tests/webhooks/operator.fixture.ts`,
        '--name',
        NAME,
        '--keep-data',
        '--yes',
      ],
      {
        env: { KUBECONFIG: env.cluster.kubeConfigPath },
      },
    );
  const replica = await env.start(await deployed.replica());
  await waitFor(async () => (await env.client.get(V2, 'old'))?.status?.seen);
  // As if the operator's own migration had not finished.
  const crd = `pools.${V2.group}`;
  await waitFor(() => JSON.stringify(replica.log.lines).includes('is now stored as v2'));
  await env.client.patch(
    CustomResourceDefinition,
    crd,
    { status: { storedVersions: ['v1', 'v2'] } },
    { subresource: 'status' },
  );

  const running = uninstall();
  await waitFor(async () => (await deployed.client.get(Deployment, NAME))?.spec?.replicas === 0, {
    timeout: '60s',
  });
  await replica.stop();
  expect(await running).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Store all objects in one version'),
  });

  expect(await env.client.get(CustomResourceDefinition, crd)).toMatchObject({
    spec: { conversion: { strategy: 'None' } },
    status: { storedVersions: ['v2'] },
  });
  expect((await env.client.patch(V2, 'old', { spec: { port: 22 } })).spec).toMatchObject({
    host: 'db',
    port: 22,
  });
  await expect(env.client.get(V1, 'old')).rejects.toMatchObject({ code: 404 });
  expect(await env.client.get(ValidatingWebhookConfiguration, `${NAME}.${NAMESPACE}`)).toBeUndefined();
  expect(await deployed.client.list(Secret)).toEqual([]);
}, 120_000);
