import { buffer, text } from 'node:stream/consumers';
import { inspect } from 'node:util';
import { expect, test } from '@jest/globals';
import {
  createClient,
  ExecError,
  isReady,
  KubernetesDependentResource,
  Operator,
  type Context,
  type Permission,
} from '@steersman/core';
import { ConfigMap, Pod, PodDisruptionBudget, Secret } from '@steersman/core/kinds';
import { Connection, directClient, planOperator } from '@steersman/core/tooling';
import { ManualClock, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';

const env = useTestCluster({ nodes: 1, rbac: true });

const labels = { app: 'db' };
const never = new Promise<never>(() => {});

async function startPod() {
  const spec = { containers: [{ name: 'main', image: 'db:1' }] };
  await env.client.create(Pod, { metadata: { name: 'db', labels }, spec });
  return waitFor(
    () => env.client.get(Pod, 'db'),
    (pod) => isReady(pod).met,
  );
}

const failureOf = (call: Promise<unknown>) =>
  call.then(
    () => Promise.reject(new Error('The call has succeeded.')),
    (error) => error,
  );

test('a log is read as text, and is never cut off in silence', async () => {
  env.simulatePods({}, { logs: 'one\nzwölf\n' });
  const { client } = env;
  await startPod();
  expect(await client.logs('db', { maxBytes: 11 })).toBe('one\nzwölf\n');
  expect(await client.logs('db', { container: 'main', tailLines: 1 })).toBe('zwölf\n');
  await expect(client.logs('db', { maxBytes: 10 })).rejects.toThrow(/longer than 10 bytes.*"tailLines"/);
  await expect(client.logs('db', { previous: true })).rejects.toThrow('previous terminated container');
  await expect(client.logs('other')).rejects.toMatchObject({ code: 404 });
  expect(await client.getSubresource(Pod, 'db', 'log')).toBe('one\nzwölf\n');
  expect(await client.getSubresource(Pod, 'other', 'log')).toBeUndefined();
});

test('a command gets its arguments and its input as they are, and its output is bounded', async () => {
  env.simulatePods(
    {},
    {
      exec: async ({ command, stdin }) =>
        command[0] === 'cat' ? { stdout: await buffer(stdin), stderr: 'done' } : JSON.stringify(command),
    },
  );
  const { client } = env;
  await startPod();
  const command = ['echo', 'a b', '', '$(id); &command=x#', '%41+ü\n😀'];
  expect(JSON.parse((await client.exec('db', command)).stdout)).toEqual(command);
  expect(await client.exec('db', ['cat'], { stdin: '' })).toEqual({
    stdout: '',
    stderr: 'done',
    exitCode: 0,
  });
  const long = '€'.repeat(100_000);
  expect((await client.exec('db', ['cat'], { stdin: long })).stdout).toBe(long);
  const bytes = Buffer.of(0, 255, 254);
  const { stdout } = await client.exec('db', ['cat'], { stdin: bytes, encoding: 'base64' });
  expect(stdout).toBe(bytes.toString('base64'));

  await expect(client.exec('db', ['cat'], { stdin: long, maxBytes: 1000 })).rejects.toThrow(
    /printed more than 1000 bytes/,
  );
  await expect(client.exec('db', 'ls -l' as never)).rejects.toThrow('as a list');
  await expect(client.exec('db', ['ls', 'a\0b'])).rejects.toThrow('Item 1 of the command');
  await expect(client.exec('db/../x', ['ls'])).rejects.toThrow('not a valid Pod name');
  await expect(client.exec('other', ['ls'])).rejects.toMatchObject({ code: 404, objectName: 'other' });
  await expect(client.exec('db', ['ls'], { container: 'side' })).rejects.toThrow('side is not valid for pod');
});

test('a command that fails shows no secret, and one that may have run is not repeated', async () => {
  env.simulatePods({}, { exec: () => ({ stderr: 'near hunter2', exitCode: 3 }) });
  await startPod();
  const proxy = await env.startProxy();
  const client = createClient({ kubeConfig: proxy.kubeConfig, namespace: env.namespace });
  env.defer(() => client.close());
  const command = ['psql', 'hunter2 !'];

  const exited = await failureOf(client.exec('db', command));
  expect(exited).toBeInstanceOf(ExecError);
  expect([exited.exitCode, exited.stderr]).toEqual([3, 'near hunter2']);
  expect(exited.message).toMatch(/"psql" in Pod .*db exited with code 3/);
  expect(await client.exec('db', command, { allowFailure: true })).toMatchObject({ exitCode: 3 });

  const message = 'Get "https://node/exec?command=psql&command=hunter2+%21": denied "hunter2 !"';
  proxy.respond({ subresource: 'exec' }, { status: 500, message }, { times: 1 });
  const refused = await failureOf(client.exec('db', command));
  expect(refused.message).toContain('denied');
  const unsplit = await failureOf(client.exec('db', [command.join(' ')]));
  expect(inspect([exited, refused, unsplit])).not.toContain('hunter2');

  proxy.clearLog();
  proxy.cut({ subresource: 'exec' }, { phase: 'response' });
  await expect(client.exec('db', command)).rejects.toThrow('may or may not have run');
  expect(proxy.count({ subresource: 'exec' })).toBe(1);
});

test('a command ends with its timeout or its client, and does not start once the guard refuses', async () => {
  let started = 0;
  env.simulatePods({}, { exec: () => (started++, never) });
  await startPod();
  const clock = new ManualClock();
  const connection = new Connection({ kubeConfig: env.kubeConfig, clock });
  let allowed = Infinity;
  const guard = () => {
    if (allowed-- <= 0) throw new Error('The Lease is lost.');
  };
  const client = directClient(connection, { namespace: env.namespace, fieldManager: 'test', guard });

  const timedOut = failureOf(client.exec('db', ['sleep'], { timeout: '5s' }));
  const closed = failureOf(client.exec('db', ['sleep']));
  await waitFor(() => started === 2);
  await clock.advance('5s');
  expect((await timedOut).message).toMatch(/may still be running.*5000 ms/);
  // The Lease is lost while the socket is being opened.
  allowed = 1;
  await expect(client.exec('db', ['sleep'])).rejects.toThrow('The Lease is lost.');
  await connection.close();
  expect((await closed).message).toBe('The client is closed.');
  expect(started).toBe(2);
});

test('an eviction obeys a budget, and spares a successor', async () => {
  const { client } = env;
  const pod = await startPod();
  const spec = { minAvailable: 1, selector: { matchLabels: labels } };
  await client.create(PodDisruptionBudget, { metadata: { name: 'quorum' }, spec });
  // Until its controller has seen the budget, the server also asks for a wait of ten seconds.
  const blocked = await waitFor(
    () => client.evict(pod, { dryRun: true }),
    ({ outcome }) => outcome === 'blocked',
  );
  expect(blocked.message).toContain('quorum');
  const proxy = await env.startProxy();
  const impatient = createClient({ kubeConfig: proxy.kubeConfig, namespace: env.namespace });
  env.defer(() => impatient.close());
  const details = { causes: [{ reason: 'DisruptionBudget', message: 'pending' }], retryAfterSeconds: 0 };
  proxy.respond({}, { status: 429, body: JSON.stringify({ kind: 'Status', details }) });
  expect(await impatient.evict(pod)).toEqual({ outcome: 'blocked', message: 'pending' });
  expect(proxy.count()).toBe(1);

  await client.delete(PodDisruptionBudget, 'quorum');
  expect(await client.evict('db', { uid: 'of-a-predecessor' })).toEqual({ outcome: 'absent' });
  expect(await client.evict(pod)).toEqual({ outcome: 'evicted' });
  await waitFor(async () => !(await client.get(Pod, 'db')));
  expect(await client.evict(pod)).toEqual({ outcome: 'absent' });
});

const permissions: Permission[] = [
  { resource: Pod, subresource: 'log', verbs: ['get'] },
  { resource: Pod, subresource: 'exec', verbs: ['create'] },
  { resource: Pod, subresource: 'eviction', verbs: ['create'] },
];

test('a run does all three under its generated RBAC, and its end aborts a command', async () => {
  let isSleeping = false;
  env.simulatePods(
    {},
    {
      logs: 'up',
      exec: ({ command, stdin }) => (command[0] === 'cat' ? text(stdin) : ((isSleeping = true), never)),
    },
  );
  await startPod();
  await env.client.create(Secret, { metadata: { name: 'primary' } });
  const seen: unknown[] = [];
  const reconcile = async (_: Secret, { client, signal }: Context<Secret>) => {
    seen.push(await client.logs('db'), (await client.exec('db', ['cat'], { stdin: 'in' })).stdout);
    seen.push((await client.evict('db', { dryRun: true })).outcome);
    seen.push((await failureOf(client.exec('db', ['sleep']))) === signal.reason);
  };
  const operator = new Operator({ kubeConfig: env.kubeConfig, logLevel: 'silent', shutdownTimeout: 0 });
  operator.register(
    { reconcile },
    { name: 'db', resource: Secret, namespaces: [env.namespace], permissions },
  );
  await env.start(operator);
  await waitFor(() => isSleeping);
  await operator.stop();
  expect(seen).toEqual(['up', 'in', 'evicted', true]);
});

test('a plan runs no command, and shows an eviction as a deletion', async () => {
  let commands = 0;
  env.simulatePods({}, { logs: 'up', exec: () => String(++commands) });
  await startPod();
  await env.client.create(Secret, { metadata: { name: 'primary' } });
  const noting = (name: string, ask: (context: Context<Secret>) => Promise<unknown>) => ({
    dependent: new KubernetesDependentResource(ConfigMap, {
      name,
      desired: async (_: Secret, context: Context<Secret>) => ({
        metadata: { name },
        data: { answer: JSON.stringify(await ask(context)) },
      }),
    }),
  });
  const dependents = [
    noting('role', ({ client }) => client.exec('db', ['promote'])),
    noting('drain', async ({ client }) => [await client.logs('db'), await client.evict('db')]),
  ];
  const { kubeConfig, namespace } = env;
  const operator = new Operator().register(
    { reconcile() {} },
    { name: 'db', resource: Secret, namespaces: [namespace], workflow: { dependents } },
  );
  const options = { kubeConfig, namespace, initContext: false, newDefinitions: [], onProgress() {} };
  const [plan] = (await planOperator(operator, options))[0]!.primaries;
  expect(plan).toMatchObject({
    errors: [],
    notes: ['"role" is not planned: it runs a command in a Pod, which has no dry run.'],
    effects: [{ before: { kind: 'Pod' } }, { after: { data: { answer: '["up",{"outcome":"evicted"}]' } } }],
  });
  expect(commands).toBe(0);
  expect((await env.client.get(Pod, 'db'))?.metadata).not.toHaveProperty('deletionTimestamp');
});
