/** The release issues the webhooks' certificate and stops halfway through a storage migration. Today's build goes on. */
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { TestContext } from 'node:test';
import { promisify } from 'node:util';
import { CustomResourceDefinition, Secret, Service } from '@steersman/core/kinds';
import { freePort } from '@steersman/testing';
import { Pool, PoolV1 } from './programs/kinds.ts';
import { terminate, until, withOperators, type Build, type Rig } from './rig.ts';
import { assertKept, assertStores, snapshot } from './stored.ts';

const CRD = `${Pool.plural}.${Pool.group}`;
/** The release records its progress after this many objects. */
const BATCH = 200;
const NAMES = Array.from({ length: BATCH + 5 }, (_, index) => `pool-${String(index).padStart(3, '0')}`);

/** Applies the manifests of a build, but for the Service, since a cluster without nodes cannot route to pods. */
async function install({ cluster, sandbox }: Rig, build: Build, env: Record<string, string>): Promise<void> {
  const entry = join(build.programs, 'pools.js');
  const args = [build.command, 'manifests', entry, '--name=pools', '--namespace=default', '--image=pools:1'];
  const { stdout } = await promisify(execFile)(process.execPath, args, { env: { ...process.env, ...env } });
  const documents = stdout.split(/^---$/m).filter((text) => !/^kind: Service$/m.test(text));
  const file = join(sandbox.folder, 'manifests.yaml');
  writeFileSync(file, documents.join('---'));
  assert.ok(cluster.kubectlPath);
  // The test kit installed v1 of the CRD, under a field manager of its own.
  const apply = ['apply', '--server-side', '--force-conflicts', '-f', file];
  await sandbox.run(cluster.kubectlPath, ['--kubeconfig', cluster.kubeConfigPath, ...apply]);
}

/** Runs the upgrade of an operator that believes itself in a pod. Each promise is a subtest of `t`. */
export async function handOverWebhooks(t: TestContext, rig: Rig): Promise<void> {
  const { cluster } = rig;
  const own = cluster.client.inNamespace('default');
  const tenant = cluster.client.inNamespace(await cluster.createNamespace());
  await cluster.installCrds(PoolV1);
  await Promise.all(NAMES.map((name, size) => tenant.create(PoolV1, { metadata: { name }, spec: { size } })));

  const port = { WEBHOOK_PORT: String(await freePort()) };
  await install(rig, rig.released, port);
  const spec = { type: 'ExternalName', externalName: '127.0.0.1' } as const;
  await own.create(Service, { metadata: { name: 'pools-webhooks' }, spec });
  const proxy = await cluster.startProxy();
  const env = {
    ...port,
    KUBECONFIG: proxy.kubeConfigPath,
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    OPERATOR_NAME: 'pools',
  };
  const definition = async () => (await own.get(CustomResourceDefinition, CRD)) as CustomResourceDefinition;
  const caBundle = async () => (await definition()).spec.conversion?.webhook?.clientConfig?.caBundle;

  await withOperators(async (started) => {
    const start = ({ programs }: Build) => {
      const operator = rig.sandbox.spawn(process.execPath, [join(programs, 'run-pools.js')], { env });
      started.push(operator);
      return operator;
    };
    const rest = NAMES.slice(BATCH);
    const refusal = proxy.respond({ verb: 'patch', resource: Pool, name: rest }, { status: 403 });
    const old = start(rig.released);
    await old.waitUntilReady(() => refusal.hits > 0, { timeout: '60s' });
    await terminate(old);
    refusal.remove();
    const [before, bundleBefore] = [await snapshot(own, [Secret]), await caBundle()];
    const marks = ['webhooks.steersman.dev/format', 'webhooks.steersman.dev/migrated-up-to'];
    assertStores({ ...before, crd: await definition() }, [...marks, 'tls.key', 'caBundle']);

    proxy.clearLog();
    const successor = start(rig.today);
    const isMigrated = async () => (await definition()).status?.storedVersions?.join() === 'v2';
    await successor.waitUntilReady(isMigrated, { timeout: '60s' });

    await t.test('the migration goes on where the release left it', async () => {
      const rewritten = proxy.requests({ verb: 'patch', resource: Pool }).map(({ name }) => name);
      assert.deepEqual([...new Set(rewritten)].toSorted(), rest);
      const workers = (await tenant.list(Pool)).map((pool) => pool.spec.workers);
      assert.deepEqual(workers, [...NAMES.keys()]);
    });
    await t.test("today's manifests apply, and the certificate is kept and served", async () => {
      await install(rig, rig.today, port);
      const create = (size: number) =>
        tenant.create(PoolV1, { metadata: { name: 'trial' }, spec: { size } }, { dryRun: true });
      await until('the webhooks to answer', () => assert.rejects(create(-1), /is negative/));
      assert.deepEqual((await create(3)).spec, { size: 3 });
      assertKept(before, await snapshot(own, [Secret]));
      assert.equal(await caBundle(), bundleBefore);
    });
  });
}
