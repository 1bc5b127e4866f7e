import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import { expect, it } from '@jest/globals';
import { ConfigMap, Lease } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';

const env = useTestCluster();
const PROGRAM = fileURLToPath(new URL('program.fixture.js', import.meta.url));

function launch([command, ...args]: string[] = [process.execPath, PROGRAM], variables = {}) {
  const child = spawn(command!, args, {
    env: {
      ...process.env,
      KUBECONFIG: env.cluster.kubeConfigPath,
      STEERSMAN_NAMESPACES: env.namespace,
      STEERSMAN_LEADER_ELECTION_LEASE_NAMESPACE: env.namespace,
      ...variables,
    },
  });
  env.defer(() => child.kill('SIGKILL'));
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  const says = (text: string) =>
    waitFor(
      () => output,
      () => output.includes(text),
    );
  return { child, says, output: () => output, ended: once(child, 'close') };
}

const create = (mode: string) => env.client.create(ConfigMap, { metadata: { name: 'page' }, data: { mode } });
const holder = async () => (await env.client.get(Lease, 'pages'))?.spec?.holderIdentity;

it('logs little, as JSON, and on SIGTERM lets the run finish, releases the Lease and exits unaided', async () => {
  await create('wait');
  const { child, says, output, ended } = launch(undefined, { STEERSMAN_CONCURENCY: '3' });
  await says('Working');
  child.kill('SIGTERM');
  await says('Stopping on SIGTERM');
  expect(await holder()).toBeTruthy();
  child.stdin.end();
  expect(await ended).toEqual([0, null]);
  expect(await holder()).toBe('');
  expect((await env.client.get(ConfigMap, 'page'))?.data?.['mode']).toBe('done');

  const lines = output()
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(lines.map(({ msg }) => msg).toSorted((a, b) => a.localeCompare(b))).toEqual([
    'Leading',
    'Listening',
    'Started',
    'STEERSMAN_CONCURENCY is set, but no option has that name.',
    'Stopping on SIGTERM',
    'Working',
  ]);
  expect(lines).toContainEqual({
    level: 'info',
    time: expect.stringMatching(/^\d{4}-.*Z$/),
    controller: 'pages',
    resource: `${env.namespace}/page`,
    run: 1,
    msg: 'Working',
  });
});

it('ends at once on a second signal', async () => {
  await create('wait');
  const { child, says, ended } = launch();
  await says('Working');
  child.kill('SIGINT');
  await says('Stopping on SIGINT');
  child.kill('SIGINT');
  expect(await ended).toEqual([130, null]);
  expect(await holder()).toBeTruthy();
});

it('logs readable text on a terminal', async () => {
  await create('stop');
  const command =
    process.platform === 'linux'
      ? ['-qec', '"$NODE" "$PROGRAM"', '/dev/null']
      : ['-q', '/dev/null', process.execPath, PROGRAM];
  const { output, ended } = launch(['script', ...command], {
    NODE: process.execPath,
    PROGRAM,
    SHELL: '/bin/sh',
  });
  expect(await ended).toEqual([0, null]);
  expect(stripVTControlCharacters(output())).toMatch(/^\[[\d:.]+\] INFO: Working .*"controller":"pages"/m);
});
