import { readFileSync } from 'node:fs';
import { get } from 'node:https';
import { fileURLToPath } from 'node:url';
import { expect, it } from '@jest/globals';
import { untypedResource } from '@steersman/core';
import { Lease } from '@steersman/core/kinds';
import { eventually, Sandbox, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { parse } from 'yaml';
import { Logbook } from './logbook.ts';
import operator from './operator.ts';

const env = useTestCluster({ crds: [Logbook], rbac: true });
const pathOf = (file: string) => fileURLToPath(new URL(`../${file}`, import.meta.url));

it('hands over when the leader is killed, and without waiting when it is told to stop', async () => {
  const sandbox = await Sandbox.create('leader-election');
  env.defer(() => sandbox.close());
  const account = await env.cluster.serviceAccountFor(operator, env.namespace);
  const launch = async (identity: string, says: string, [duration, deadline, retry]: string[]) => {
    const replica = sandbox.spawn(process.execPath, [pathOf('dist/main.js'), identity], {
      env: {
        KUBECONFIG: account.path,
        STEERSMAN_NAMESPACES: env.namespace,
        STEERSMAN_PORT: '0',
        STEERSMAN_EXPLAIN_PORT: '0',
        STEERSMAN_LEADER_ELECTION_LEASE_DURATION: duration!,
        STEERSMAN_LEADER_ELECTION_RENEW_DEADLINE: deadline!,
        STEERSMAN_LEADER_ELECTION_RETRY_PERIOD: retry!,
      },
    });
    await replica.waitUntilReady(() => replica.output().includes(says));
    return replica;
  };
  const signedBy = (...names: string[]) =>
    eventually(async () =>
      expect((await env.client.get(Logbook, 'voyage'))?.status?.reconciledBy).toEqual(names),
    );
  const holder = async () => (await env.client.list(Lease))[0]?.spec?.holderIdentity;

  await env.client.create(Logbook, { metadata: { name: 'voyage' }, spec: { keep: 10 } });
  const first = await launch('first', 'Leading', ['3s', '2500ms', '250ms']);
  // Their Lease outlasts the test, and they never poll: only a release and a watch can explain the second takeover.
  const standbys = new Map(
    await Promise.all(
      ['port', 'starboard'].map(
        async (name) => [name, await launch(name, 'Standing by', ['1h', '50m', '10m'])] as const,
      ),
    ),
  );
  await signedBy('first');

  process.kill(first.pid!, 'SIGKILL');
  const second = (await waitFor(holder, (name) => name !== 'first'))!;
  await signedBy('first', second);

  const leader = standbys.get(second)!;
  process.kill(leader.pid!, 'SIGTERM');
  await signedBy('first', second, second === 'port' ? 'starboard' : 'port');
  expect(await leader.ended).toMatchObject({ succeeded: true });
});

it('moves Lease requests to the leader-election priority level with its FlowSchema', async () => {
  const flowControl = (kind: string) =>
    untypedResource({ apiVersion: 'flowcontrol.apiserver.k8s.io/v1', kind, scope: 'Cluster' });
  const account = await env.cluster.serviceAccount({ namespace: env.namespace, name: 'logbook-operator' });
  const { server, caData = '' } = account.getCurrentCluster()!;
  const levels = await env.client.list(flowControl('PriorityLevelConfiguration'));
  const levelOfRequest = async () => {
    const options = {
      ca: atob(caData),
      agent: false,
      headers: { authorization: `Bearer ${account.getCurrentUser()?.token}` },
    };
    const uid = await new Promise((resolve, reject) =>
      get(`${server}/apis/${Lease.apiVersion}/namespaces/${env.namespace}/leases/any`, options, (response) =>
        resolve(response.resume().headers['x-kubernetes-pf-prioritylevel-uid']),
      ).on('error', reject),
    );
    return levels.find(({ metadata }) => metadata.uid === uid)?.metadata.name;
  };
  expect(await levelOfRequest()).toBe('workload-low');

  const manifest = readFileSync(pathOf('flow-schema.yaml'), 'utf8').replaceAll('operators', env.namespace);
  const schema = await env.client.create(
    flowControl('FlowSchema'),
    parse(manifest) as { metadata: { name: string } },
  );
  env.defer(() => env.client.delete(flowControl('FlowSchema'), schema));
  await waitFor(levelOfRequest, (level) => level === 'leader-election');
});
