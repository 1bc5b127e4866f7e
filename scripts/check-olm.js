// Checks OLM bundles with the Operator Framework's validators and CRDs, and runs them as OLM would. It needs Go.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { ConfigMap, CustomResourceDefinition, Deployment } from '@steersman/core/kinds';
import { freePort, TestCluster, waitFor } from '@steersman/testing';
import { configurationOf, Csv, install, Subscription } from './olm/installer.js';
import { V1, V2 } from './olm/operator.js';
import { BIN, ROOT, runnerIn, runParts } from './projects.js';

const SOURCES = path.join(import.meta.dirname, 'olm');
const VALIDATOR = path.join(ROOT, 'node_modules/.cache/validate-bundle');
const HOME = 'operators';
const go = (...args) => runnerIn(SOURCES)('go', args).trim();

/** Writes the bundle of a release of the operator in `olm/`, and gives its folder. */
function bundleIn(work, version, options) {
  if (!existsSync(path.join(work, 'node_modules'))) {
    symlinkSync(path.join(ROOT, 'node_modules'), path.join(work, 'node_modules'));
    cpSync(path.join(SOURCES, 'operator.js'), path.join(work, 'operator.js'));
  }
  writeFileSync(path.join(work, 'package.json'), JSON.stringify({ name: 'sites', version, type: 'module' }));
  runnerIn(work)('node', [BIN, 'manifests', 'operator.js', '--olm', '--out', version, ...options]);
  return path.join(work, version);
}

function checkValidators(work) {
  go('build', '-o', VALIDATOR, '.');
  const findingsOf = (bundle) => runnerIn(work)(VALIDATOR, [bundle]);
  const described = bundleIn(work, '1.0.0', ['--csv', path.join(SOURCES, 'csv.yaml')]);
  assert.equal(findingsOf(described), '');

  // Without --csv, a bundle lacks only what people have to write.
  const bare = bundleIn(work, '2.0.0-RC.1+5', ['--env=CONVERTED=1', '--env=STEERSMAN_SECURE_METRICS=true']);
  assert.equal(findingsOf(bare).replace(/^Warning: .*(example annotations|Icon).*\n/gm, ''), '');

  // This shows that the validators find a fault.
  const csv = path.join(bare, 'manifests/sites.clusterserviceversion.yaml');
  writeFileSync(csv, readFileSync(csv, 'utf8').replace('supported: false', 'supported: true'));
  assert.match(findingsOf(bare), /^Error: .*only AllNamespaces/m);
}

/** Installs for two namespaces, upgrades to a release that converts and so serves all, and uninstalls. */
async function checkLife(work) {
  const port = `--env=WEBHOOK_PORT=${await freePort()}`;
  const [first, second] = [
    bundleIn(work, '1.0.0', [port]),
    bundleIn(work, '2.0.0', [port, '--env=CONVERTED=1']),
  ];
  runnerIn(work)('node', [BIN, 'build', 'operator.js']);
  go('mod', 'download', 'github.com/operator-framework/api');
  const api = go('list', '-m', '-f', '{{.Dir}}', 'github.com/operator-framework/api');
  const crds = [Csv, Subscription].map(({ plural }) => `${api}/crds/operators.coreos.com_${plural}.yaml`);
  const cluster = await TestCluster.start({ crds });
  const { client } = cluster;
  let pod;
  const kubectl = (...args) =>
    runnerIn(work)(cluster.kubectlPath, ['--kubeconfig', cluster.kubeConfigPath, ...args]);
  const uninstall = async (...options) => {
    const args = [BIN, 'uninstall', 'operator.js', '--namespace', HOME, ...options];
    const env = { ...process.env, KUBECONFIG: cluster.kubeConfigPath };
    return (await promisify(execFile)('node', args, { cwd: work, env })).stdout;
  };
  const deploy = async (bundle, targets) => {
    // OLM's own schema has to know each field, or the server would drop it.
    const csv = path.join(bundle, 'manifests/sites.clusterserviceversion.yaml');
    kubectl('create', '--dry-run=server', '--validate=strict', '-n', HOME, '-f', csv);
    const start = await install(cluster, bundle, HOME, targets);
    await pod?.stop();
    pod = start(path.join(work, 'dist/operator.mjs'));
    await waitFor(
      () => pod.log,
      (log) => log.includes('"Started"'),
      { timeout: '1m' },
    );
  };
  const create = (namespace, name, text, finalizers) =>
    client.create(V1, { metadata: { namespace, name, finalizers }, spec: { text } });
  const published = (namespace, name) =>
    waitFor(() => client.get(ConfigMap, { namespace, name }), { timeout: '1m' });
  try {
    for (const namespace of [HOME, 'a', 'b', 'other']) kubectl('create', 'namespace', namespace);
    await deploy(first, ['a', 'b']);
    // Neither the controller nor the webhooks reach beyond the OperatorGroup.
    const outside = await create('other', 'old', 'rude', ['example.com/hold']);
    assert.equal(outside.metadata.annotations, undefined);
    await assert.rejects(create('a', 'rude', 'rude'), /is rude/);
    assert.equal((await create('a', 'home', 'Hello')).metadata.annotations.seen, 'yes');
    // OLM sends this one too, although the hook names other namespaces.
    await create('b', 'home', 'rude');
    await Promise.all([published('a', 'home'), published('b', 'home')]);
    assert.equal(await client.get(ConfigMap, outside.metadata), undefined);
    const deleted = await uninstall('--delete-data', '--shared');
    assert.match(
      deleted,
      /Site a\/home[^]*Subscription operators\/mine\n.*ClusterServiceVersion operators\/sites/,
    );
    assert.doesNotMatch(deleted, /other\/old/);
    assert.doesNotMatch(pod.log, /"level":"(warn|error)"/);

    await deploy(second, []);
    await client.delete(Csv, { namespace: HOME, name: 'sites.v1.0.0' });
    assert.equal((await client.get(V2, { namespace: 'a', name: 'home' })).spec.html, 'Hello');
    // The webhook refuses this stored object now, but must still let go of it.
    await assert.rejects(client.patch(V2, outside.metadata, { metadata: { labels: { a: 'b' } } }), /is rude/);
    await client.patch(V2, outside.metadata, { metadata: { finalizers: [] } });
    await client.delete(V2, outside.metadata);
    await create('other', 'new', 'Hello');
    await published('other', 'new');

    const isGone = async () =>
      !(await client.get(Deployment, { namespace: HOME, name: 'sites' }))?.spec.replicas;
    const [, ended] = await Promise.all([
      uninstall('--keep-data', '--yes', '--env=CONVERTED=1'),
      waitFor(isGone, { timeout: '2m' }).then(() => pod.stop()),
    ]);
    assert.deepEqual(ended, [0, null]);
    const configurations = ['MutatingAdmissionWebhook', 'ValidatingAdmissionWebhook'].map(configurationOf);
    for (const type of [Csv, Subscription, Deployment, ...configurations])
      assert.deepEqual(await client.list(type, { allNamespaces: true }), []);
    const { spec, status } = await client.get(CustomResourceDefinition, 'sites.example.com');
    assert.deepEqual([spec.conversion.strategy, status.storedVersions], ['None', ['v2']]);
    const kept = await client.list(V2, { allNamespaces: true });
    assert.deepEqual(
      kept.map((site) => [site.spec.html, site.metadata.finalizers]),
      ['Hello', 'rude', 'Hello'].map((html) => [html, undefined]),
    );
  } catch (error) {
    console.error(pod?.log);
    throw error;
  } finally {
    await pod?.stop();
    await cluster.stop();
  }
}

await runParts('OLM', { validators: checkValidators, life: checkLife });
