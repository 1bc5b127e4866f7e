import { expect, test } from '@jest/globals';
import type { OperatorOptions } from '@steersman/core';
import { ConfigMap, Deployment, Secret } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { captureLog } from '../support/log.fixture.ts';
import { fixture, steersman } from './command.fixture.ts';
import { siteOperator, siteType } from './site.fixture.ts';

const Site = siteType('old');
const env = useTestCluster({ crds: [Site] });

/** Lets the old release make its objects, and stops it. */
async function runOldRelease(
  specs: Record<string, { title: string; owner?: string }>,
  options: OperatorOptions = {},
) {
  const { logger } = captureLog();
  const operator = await env.start(siteOperator('old', { ...options, logger, namespaces: [env.namespace] }));
  for (const [name, spec] of Object.entries(specs)) {
    await env.client.create(Site, { metadata: { name }, spec });
    await waitFor(() => env.client.get(Deployment, name));
  }
  await operator.idle();
  await operator.stop();
}

async function plan(release: string, ...more: string[]) {
  const proxy = await env.startProxy();
  const variables = ['--env', `RELEASE=${release}`, '--env', `STEERSMAN_NAMESPACES=${env.namespace}`];
  // The Sites of earlier tests may still be there, in other namespaces.
  const result = await steersman(['plan', fixture('site'), ...variables, '--shared', ...more], {
    env: { KUBECONFIG: proxy.kubeConfigPath },
  });
  const realWrites = proxy.requests({ verb: 'write' }).filter(({ query }) => query.dryRun !== 'All');
  expect(realWrites).toEqual([]);
  return { ...result, stdout: result.stdout.replaceAll(`${env.namespace}/`, '') };
}

test('the running release would change nothing, also with shards', async () => {
  await runOldRelease(
    { home: { title: 'Home' } },
    { sharding: { shards: 2, leaseName: 'site', leaseNamespace: env.namespace } },
  );
  expect(await plan('old', '--name', 'site', '--env', 'STEERSMAN_SHARDING_SHARDS=2')).toMatchObject({
    code: 0,
    stdout: 'Primaries: 1. Objects: 0 to create, 0 to change, 0 to delete. Problems: 0.\n',
  });
});

test.each([
  ['turns shards on', undefined],
  ['changes the number of shards', 2],
])('sees the primaries, and their new labels, in a release that %s', async (_, shards) => {
  const sharding = shards ? { shards, leaseName: 'site', leaseNamespace: env.namespace } : undefined;
  await runOldRelease({ home: { title: 'Home' } }, { sharding });
  const { code, stdout } = await plan('old', '--name', 'site', '--env', 'STEERSMAN_SHARDING_SHARDS=3');
  expect(code).toBe(0);
  expect(stdout).toMatch(/owner-shard.*-of-3/);
  expect(stdout).toMatch(/Primaries: 1\. Objects: 0 to create, [1-9]\d* to change, 0 to delete/);
});

test('shows what a new release would do, and does none of it', async () => {
  await runOldRelease({ bad: { title: 'broken' }, home: { title: 'Home' } });
  const stored = () =>
    Promise.all([Site, ConfigMap, Secret, Deployment].map((type) => env.client.list<any>(type)));
  const before = await stored();

  const { code, stdout, stderr } = await plan('new');
  expect(await stored()).toEqual(before);
  expect(stdout + stderr).not.toMatch(/FORBIDDEN|sesame|c2VzYW1l/);
  expect(code).toBe(1);
  const [headlines = '', controller, bad, home = '', summary] = stdout.split('\n\n');
  expect(headlines.split('\n').filter((line) => !/^ .* bad[-:]?/.test(line))).toEqual([
    'Problems:',
    'Deleted:',
    '  ConfigMap home-dropped',
    '  ConfigMap home-frozen, and created anew',
    'Secrets whose values change:',
    '  Secret home: token',
    'Pods that restart:',
    '  Deployment home',
  ]);
  expect(headlines).toMatch(/^Problems:\n {2}Site bad: page: No such theme/);
  expect(controller).toContain('"dns" is not a Kubernetes dependent');
  expect(bad).toContain('problem: page: No such theme');
  expect(home.match(/(?<=^ {2})\w.*/gm)).toEqual([
    'change ConfigMap home',
    'create ConfigMap home-added',
    'delete ConfigMap home-dropped',
    'delete ConfigMap home-frozen',
    'create ConfigMap home-frozen',
    'change Deployment home',
    'change Secret home',
    'note: "record" is not planned: "dns" is not ready.',
  ]);
  expect(home).toContain('copy: key=[hidden]');
  expect(home).toMatch(/- +Hello\n +\+ +Welcome/);
  expect(home).toMatch(/\+ +token: \(hidden, changed\)\n +user: \(hidden\)/);
  expect(home).toMatch(/\+ +steersman\.dev\/inputs:/);
  expect(summary).toBe('Primaries: 2. Objects: 4 to create, 4 to change, 4 to delete. Problems: 1.\n');
});

test('foresees the removal of a hand edit that an apply alone could not undo', async () => {
  await runOldRelease({ home: { title: 'Home' } });
  const value = [{ name: 'PAGE', value: 'by hand' }];
  await env.client.patch(Deployment, 'home', [
    { op: 'replace', path: '/spec/template/spec/containers/0/env', value },
  ]);
  const { code, stdout } = await plan('old');
  expect(stdout).toMatch(/^Pods that restart:\n {2}Deployment home\n/);
  expect(stdout).toMatch(/- +value: by hand\n +\+ +valueFrom:/);
  expect(code).toBe(0);
});

test('flags a schema that would reject or prune stored objects', async () => {
  await runOldRelease({ long: { title: 'Far too long' }, owned: { title: 'Mine', owner: 'Ada' } });
  const { code, stdout } = await plan('strict');
  expect(code).toBe(1);
  expect(stdout).toMatch(/problem: v1: spec\.title would be rejected \(.*\), in long\n/);
  expect(stdout).toContain('problem: v1: spec.owner would be dropped, in owned\n');
  expect(stdout).toContain('Site long\n  problem: It would be skipped as invalid');
});

test('a CRD that cannot be read hides no primary', async () => {
  await runOldRelease({ home: { title: 'Home' } });
  const proxy = await env.startProxy();
  proxy.respond({ resource: 'customresourcedefinitions' }, { status: 403 });
  const variables = ['--env', 'RELEASE=new', '--env', `STEERSMAN_NAMESPACES=${env.namespace}`];
  expect(
    await steersman(['plan', fixture('site'), ...variables], { env: { KUBECONFIG: proxy.kubeConfigPath } }),
  ).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/It could not be checked[^]*change Deployment/),
  });
});

test('names the contexts when the chosen one is missing', async () => {
  expect(await plan('old', '--context', 'staging')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('has no context named "staging"'),
  });
});

test('says that a primary is paused, and plans nothing for it', async () => {
  await runOldRelease({ home: { title: 'Home' } });
  await env.client.patch(Site, 'home', { metadata: { annotations: { 'steersman.dev/paused': 'true' } } });
  const { stdout } = await plan('new');
  expect(stdout).toContain('It is paused');
  expect(stdout).toContain('0 to create, 0 to change, 0 to delete');
});
