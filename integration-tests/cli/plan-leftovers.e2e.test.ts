import { expect, test } from '@jest/globals';
import {
  ConfigMap,
  PersistentVolumeClaim,
  PodDisruptionBudget,
  Secret,
  ServiceAccount,
} from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { captureLog } from '../support/log.fixture.ts';
import { fixture, generate, output, steersman } from './command.fixture.ts';
import { Backup, Db, dbOperator } from './db.fixture.ts';

// A plan looks beyond the namespaces that the operator watches, so it would see other tests' primaries.
const env = useTestCluster({ crds: [Db, Backup], dedicated: true });

test('foresees what a release strands, prunes, takes over and leaves outside its selector', async () => {
  const { client, cluster, namespace } = env;
  const start = (release: string) =>
    env.start(dbOperator(release, { kubeConfig: env.kubeConfig, logger: captureLog().logger }));
  const target = [fixture('db'), '--name', 'db', '-n', namespace];
  const input = await generate(['manifests', ...target]);
  await output(
    cluster.kubectlPath!,
    ['--kubeconfig', cluster.kubeConfigPath, 'apply', '--server-side', '--force-conflicts', '-f', '-'],
    { input },
  );
  const old = await start('old');
  await client.create(Backup, { metadata: { name: 'nightly' } });
  await client.create(
    ServiceAccount,
    { metadata: { name: 'gold' }, automountServiceAccountToken: false },
    { fieldManager: 'helm' },
  );
  await client.create(ServiceAccount, { metadata: { name: 'robot', labels: { watched: '' } } });
  for (const name of ['gold', 'tin']) {
    await client.create(Db, { metadata: { name, labels: { tier: name } } });
    await waitFor(() => client.get(PersistentVolumeClaim, name));
  }
  await client.create(Db, { metadata: { name: 'left', labels: { tier: 'gold' } } });
  await waitFor(() => client.get(Secret, 'left-key'));
  await old.idle();
  await old.stop();
  // All objects of this one stay on purpose, so no headline names them.
  await client.delete(Db, 'left', { propagation: 'Orphan' });
  await waitFor(async () => !(await client.get(Db, 'left'))?.metadata.finalizers?.includes('orphan'));

  const proxy = await env.startProxy();
  const plan = async (release: string, ...more: string[]) => {
    const { code, stdout, stderr } = await steersman(
      ['plan', ...target, '--env', `RELEASE=${release}`, ...more],
      {
        env: { KUBECONFIG: proxy.kubeConfigPath },
      },
    );
    return {
      code,
      headlines: (stdout || stderr).replaceAll(`${namespace}/`, '').split('\n\n')[0]!.split('\n'),
    };
  };
  const [careless, shared, careful] = await Promise.all([
    plan('careless'),
    plan('careless', '--shared'),
    plan('careful'),
  ]);
  expect(proxy.requests({ verb: 'write' }).filter(({ query }) => query.dryRun !== 'All')).toEqual([]);

  const line = (pattern: RegExp) => expect.stringMatching(pattern);
  expect(careless).toEqual({
    code: 1,
    headlines: [
      'Stranded:',
      line(/^ {2}Backup nightly: .* finalizer backups\.\S+ Its kind has no controller/),
      '  ConfigMap tin-config: its primary Db tin is not selected.',
      '  ConfigMap tin-extra: its primary Db tin is not selected.',
      line(/^ {2}Db tin: its deletion would hang on the finalizer dbs\./),
      line(/^ {2}PersistentVolumeClaim gold, .* may hold data/),
      '  PersistentVolumeClaim tin: its primary Db tin is not selected.',
      line(/^ {2}PodDisruptionBudget gold, .* Add get, list, delete on poddisruptionbudgets\.policy/),
      '  PodDisruptionBudget tin: its primary Db tin is not selected.',
      line(/^ {2}Secret gold-key, .* may hold data/),
      '  Secret tin-key: its primary Db tin is not selected.',
      '  Secret tin-login: its primary Db tin is not selected.',
      line(/^ {2}ServiceAccount robot: .* Add patch on serviceaccounts/),
      'Left outside the selector:',
      '  Db tin',
      'Pruned:',
      '  ConfigMap gold-extra, of the removed dependent "extra"',
    ],
  });
  expect(shared.headlines).toEqual(careless.headlines.filter((text) => !/ tin|^Left/.test(text)));
  expect(careful).toEqual({
    code: 0,
    headlines: [
      'Pruned:',
      '  ConfigMap gold-extra, of the removed dependent "extra"',
      '  ConfigMap tin-extra, of the removed dependent "extra"',
      line(/^ {2}PodDisruptionBudget gold,/),
      line(/^ {2}PodDisruptionBudget tin,/),
      'Taken over:',
      '  ConfigMap gold-config: from the dependent "config"',
      '  ConfigMap tin-config: from the dependent "config"',
      '  ServiceAccount gold: written by helm',
      'Not known:',
      '  Secret gold-login, of the removed dependent "login": whether "credentials", which is not planned, takes it over',
      line(/^ {2}Secret tin-login,/),
    ],
  });

  // The release then does what its plan has said.
  await start('careful');
  await waitFor(async () => !(await client.get(Db, 'left')));
  await waitFor(
    async () =>
      (await client.list(PodDisruptionBudget)).map(({ metadata }) => metadata.name).join() === 'left',
  );
  const names = async () =>
    (await client.list(ConfigMap, { labelSelector: 'steersman.dev/managed-by' })).map(
      ({ metadata }) => metadata.name,
    );
  await waitFor(async () => (await names()).join() === 'gold-config,left-config,left-extra,tin-config');
  await waitFor(async () =>
    (await client.get(Secret, 'gold-login'))?.metadata.annotations?.['steersman.dev/dependent']?.startsWith(
      'credentials@',
    ),
  );
}, 120_000);
