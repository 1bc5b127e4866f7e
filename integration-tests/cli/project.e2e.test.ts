import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { createClient, untypedResource } from '@steersman/core';
import { ConfigMap, Lease, Pod, ServiceAccount } from '@steersman/core/kinds';
import { freePort, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { parseAllDocuments } from 'yaml';
import { BIN, generate, output, ROOT, steersman, useFolder } from './command.fixture.ts';

const env = useTestCluster();
const outside = useFolder({ linked: false });
const linked = useFolder();

function launch(parameters: string[], variables: object) {
  const child = spawn(process.execPath, parameters, {
    env: { ...process.env, STEERSMAN_PORT: '0', ...variables },
  });
  let text = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (text += chunk));
  const ended = once(child, 'exit');
  const stop = () => (child.kill('SIGTERM'), ended);
  env.defer(stop);
  const printed = async (pattern: RegExp) =>
    pattern.exec(
      await waitFor(
        () => text,
        (all) => pattern.test(all),
        { timeout: 60_000 },
      ),
    )!;
  return { stop, printed };
}

test('a new project installs, passes its test, and gives a bundle that runs with its manifests', async () => {
  const made = join(outside.path, 'made', 'Tea Shop');
  await generate(['init', made, '--group', 'init.cli.test', '--kind', 'Order']);
  // Nothing in it may depend on where it was made.
  const cwd = join(outside.path, 'moved');
  renameSync(made, cwd);
  for (const file of readdirSync(cwd, { recursive: true, withFileTypes: true }).filter((each) =>
    each.isFile(),
  ))
    expect(readFileSync(join(file.parentPath, file.name), 'latin1')).not.toContain(ROOT);

  // npm hands its own settings down, and they describe the checkout. A user has no shared cluster running either.
  const inherited = Object.keys(process.env).filter((name) =>
    /^npm_(config_(local_prefix|workspace)|package_)|^STEERSMAN_TEST_SHARED_CLUSTER$/.test(name),
  );
  const options = { cwd, env: Object.fromEntries(inherited.map((name) => [name, undefined])) };
  await output('npm', ['install', '--prefer-offline', '--no-audit', '--no-fund'], options);
  await Promise.all(
    [['test'], ['run', 'build'], ['run', 'manifests']].map((script) => output('npm', script, options)),
  );
  // The checkout's command has another copy of core than the project.
  await generate(['manifests', 'src/operator.ts', '--out', 'deploy', '--check'], options);

  const kubectl = [
    '--kubeconfig',
    env.cluster.kubeConfigPath,
    'apply',
    '--server-side',
    '--warnings-as-errors',
  ];
  await output(env.cluster.kubectlPath ?? 'kubectl', [...kubectl, '-k', 'deploy'], options);
  await env.cluster.installCrds(join(cwd, 'deploy/crds.yaml'));
  await output(
    env.cluster.kubectlPath ?? 'kubectl',
    [...kubectl, '-n', env.namespace, '-f', 'example.yaml'],
    options,
  );

  // As in the image: the bundle alone, with the Deployment's variables and account.
  const image = join(outside.path, 'image');
  renameSync(join(cwd, 'dist'), image);
  expect(readdirSync(image)).toEqual(['operator.mjs', 'operator.mjs.LEGAL.txt', 'operator.mjs.map']);
  const [deployment] = parseAllDocuments(readFileSync(join(cwd, 'deploy/deployment.yaml'), 'utf8'));
  const variables = deployment!
    .toJS()
    .spec.template.spec.containers[0].env.map(({ name, value }: any) => [name, value]);
  const account = env.client.inNamespace('tea-shop-system');
  const { status } = await account.createSubresource<any>(ServiceAccount, 'tea-shop', 'token', { spec: {} });
  const { server, caData } = env.kubeConfig.getCurrentCluster()!;
  const kubeConfig = {
    clusters: [{ name: 'pod', cluster: { server, 'certificate-authority-data': caData } }],
    users: [{ name: 'pod', user: { token: status.token } }],
    contexts: [{ name: 'pod', context: { cluster: 'pod', user: 'pod', namespace: 'tea-shop-system' } }],
    'current-context': 'pod',
  };
  const KUBECONFIG = outside.write('pod.json', JSON.stringify(kubeConfig));
  const pod = launch([join(image, 'operator.mjs')], {
    ...Object.fromEntries(variables),
    KUBECONFIG,
    STEERSMAN_EXPLAIN_PORT: '0',
  });
  await pod.printed(/Started/);
  await waitFor(() => env.client.get(ConfigMap, 'hello'));
  expect((await account.get(Lease, 'tea-shop'))?.spec?.holderIdentity).toBeTruthy();
  expect(await pod.stop()).toEqual([0, null]);
}, 300_000);

test('init overwrites nothing', async () => {
  const readme = outside.write('taken/README.md', 'mine');
  expect(await steersman(['init', join(outside.path, 'taken')])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('already has README.md'),
  });
  expect(readdirSync(join(outside.path, 'taken'))).toEqual(['README.md']);
  expect(readFileSync(readme, 'utf8')).toBe('mine');
});

test('dev runs on a cluster of its own, follows the source, and can be asked to explain', async () => {
  const project = join(linked.path, 'project');
  await generate(['init', project, '--no-vendor', '--group', 'dev.cli.test']);
  const port = String(await freePort());
  const dev = launch([BIN, 'dev', join(project, 'src/operator.ts')], { STEERSMAN_EXPLAIN_PORT: port });
  const [, kubeConfig = ''] = await dev.printed(/kubectl --kubeconfig (\S+)/);
  expect(kubeConfig).not.toBe(env.cluster.kubeConfigPath);
  await dev.printed(/Started/);
  const client = createClient({ kubeConfig });
  env.defer(() => client.close());
  const Greeting = untypedResource({ apiVersion: 'dev.cli.test/v1', kind: 'Greeting' });
  await client.create(Greeting, { metadata: { name: 'hello' }, spec: { message: 'hi' } });
  const shows = (message: string) =>
    waitFor(
      () => client.get(ConfigMap, 'hello'),
      ({ data }) => data?.message === message,
    );
  await shows('hi');

  const source = join(project, 'src/reconciler.ts');
  const original = readFileSync(source, 'utf8');
  writeFileSync(source, `${original}}`);
  await dev.printed(/reconciler\.ts:\d+[^]*Waiting for a change/);
  writeFileSync(source, original.replace('primary.spec.message', 'primary.spec.message.toUpperCase()'));
  await shows('HI');

  // An edit that is taken back gives the same code. The process stays, and still knows its last write.
  const working = readFileSync(source, 'utf8');
  writeFileSync(source, `${working}}`);
  await dev.printed(/Waiting for a change[^]*Waiting for a change/);
  writeFileSync(source, working);
  await dev.printed(/Waiting for a change[^]*Waiting for a change[^]*the operator keeps running/);

  const containers = [{ name: 'main', image: 'nginx' }];
  await client.create(Pod, { metadata: { name: 'app' }, spec: { containers } });
  await waitFor(
    () => client.get(Pod, 'app'),
    ({ spec, status }) => spec?.nodeName && status?.phase === 'Running',
  );

  const tree = await waitFor(
    () => generate(['explain', 'greetings/hello', '--port', port]),
    (text) => text.includes('last write'),
  );
  expect(tree).toMatch(/^Greeting default\/hello: idle\n├─ controller: greetings\.v1\.dev\.cli\.test\n/);
  expect(tree).toContain('└─ ConfigMap: updated data.message');
  expect(await steersman(['explain', 'greetings/nobody', '--port', port])).toMatchObject({ code: 1 });

  // A simulated node forwards no port. This kubectl leads one pod to the operator, and fails for another.
  const script = `#!/bin/sh
    case "$*" in
      'get pods --namespace=shop-system '*name=shop*) printf 'pod/good\\npod/bad\\n' ;;
      'port-forward '*'pod/good :8081 --namespace=shop-system') echo 'Forwarding from 127.0.0.1:${port} -> 8081'; exec sleep 60 ;;
      *) echo 'no route' >&2; exit 1 ;;
    esac`;
  chmodSync(linked.write('bin/kubectl', script), 0o755);
  const PATH = join(linked.path, 'bin') + delimiter + process.env.PATH;
  expect(
    await steersman(['explain', 'greeting/hello', '--deployment', 'shop-system/shop'], { env: { PATH } }),
  ).toEqual({
    code: 0,
    stdout: expect.stringContaining('in pod good'),
    stderr: 'warning: kubectl cannot forward a port of pod/bad: no route\n',
  });

  expect(await dev.stop()).toEqual([0, null]);
  expect(existsSync(kubeConfig)).toBe(false);
  expect((await steersman(['explain', 'greeting/hello', '--port', port])).stderr).toContain(
    'No operator answers',
  );
}, 120_000);

test('dev uses a real cluster by its context, and refuses an entry that names its own', async () => {
  const entry = (options: string) =>
    linked.write(
      'real.ts',
      `import { defineResource, Operator } from '@steersman/core';
      const resource = defineResource({ group: 'real.cli.test', version: 'v1', kind: 'Thing' });
      export default new Operator(${options}).register({ reconcile() {} }, { resource });`,
    );
  const command = [
    BIN,
    'dev',
    entry("{ kubeConfig: '/production' }"),
    '--context',
    env.kubeConfig.getCurrentContext(),
  ];
  const dev = launch(command, { STEERSMAN_EXPLAIN_PORT: '0' });
  await dev.printed(/sets "kubeConfig"/);
  entry('');
  await dev.printed(/Started/);
  expect(await env.client.list(untypedResource({ apiVersion: 'real.cli.test/v1', kind: 'Thing' }))).toEqual(
    [],
  );
});
