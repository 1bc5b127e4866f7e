import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { isConditionTrue, toCustomResourceDefinition } from '@steersman/core';
import { CustomResourceDefinition, Deployment, Pod } from '@steersman/core/kinds';
import { findPrograms, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { parseAllDocuments } from 'yaml';
import { fixture, generate, output, RESTRICTED, run, steersman, useFolder } from './command.fixture.ts';
import { Shop } from './shop.fixture.ts';

const env = useTestCluster();
const folder = useFolder();
const SHOP = [fixture('shop'), '--name', 'shop'];
/** Loading an entry must need no cluster. */
const offline = { env: { KUBECONFIG: '/nowhere' } };

const parse = (text: string): any[] => parseAllDocuments(text).map((document) => document.toJS());
const kubectl = (...parameters: string[]) =>
  run(env.cluster.kubectlPath ?? 'kubectl', ['--kubeconfig', env.cluster.kubeConfigPath, ...parameters]);
const find = (objects: any[], kind: string) => objects.find((object) => object.kind === kind);
const rulesIn = (objects: any[]) =>
  objects.flatMap(({ metadata, rules = [] }) =>
    rules.map(
      (rule: any) =>
        `${metadata.namespace ?? '*'}: ${rule.verbs} ${rule.resources}${rule.resourceNames ? ` ${rule.resourceNames}` : ''}`,
    ),
  );

test('derives the least RBAC, with Roles where the namespaces are fixed', async () => {
  const variables = ['--env', 'STEERSMAN_NAMESPACES=east', '--env', 'CHATTY=1', '--env', 'HOOKS=1'];
  expect(rulesIn(parse(await generate(['manifests', ...SHOP, ...variables], offline)))).toEqual([
    '*: list,watch customresourcedefinitions routes.routes.cli.test',
    'shop-system: list,watch secrets licence',
    'shop-system: get services shop',
    'shop-system: create leases',
    'shop-system: get,list,watch,update leases shop',
    'east: get,list,watch,create,patch,delete configmaps',
    'east: get pods/log',
    'east: create,patch events',
    'east: get,list,watch,patch shops',
    'east: update shops/finalizers',
    'east: patch shops/status',
    'east: get,list,watch,create,patch,delete routes',
  ]);
});

test("elects even a single replica, and takes no setting from the user's shell", async () => {
  const shell = { env: { ...offline.env, STEERSMAN_NAMESPACES: 'east' } };
  const objects = parse(await generate(['manifests', ...SHOP, '--env', 'PRICE=$(5)'], shell));
  expect(rulesIn(objects)).toContain('*: get,list,watch,patch shops');
  const { spec } = find(objects, 'Deployment');
  expect(spec).toMatchObject({ replicas: 1, strategy: { type: 'Recreate' } });
  expect(spec.template.spec.containers[0].env).toEqual([
    { name: 'OPERATOR_NAME', value: 'shop' },
    { name: 'STEERSMAN_LEADER_ELECTION', value: 'true' },
    { name: 'STEERSMAN_LEADER_ELECTION_LEASE_NAME', value: 'shop' },
    { name: 'PRICE', value: '$$(5)' },
  ]);
  expect(await steersman(['manifests', ...SHOP, '--env', 'STEERSMAN_LEADER_ELECTION=false'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('two pods could work at once'),
  });
});

test('shards hold Leases in place of an election', async () => {
  const objects = parse(await generate(['manifests', ...SHOP, '--env', 'STEERSMAN_SHARDING_SHARDS=4']));
  expect(rulesIn(objects)).toContain('shop-system: get,list,watch,create,update,delete leases');
  const variables = find(objects, 'Deployment').spec.template.spec.containers[0].env;
  expect(JSON.stringify(variables)).not.toContain('ELECTION');
  // The operator has to accept what its Deployment sets.
  const again = variables.flatMap(({ name, value }: any) => ['--env', `${name}=${value}`]);
  expect(parse(await generate(['manifests', ...SHOP, ...again]))).toEqual(objects);
});

test('the server takes the Kustomize folder at the restricted level, with no warning and no changed text', async () => {
  const namespace = await env.cluster.createNamespace({ labels: RESTRICTED });
  const out = join(folder.path, 'applied');
  await generate([
    'manifests',
    ...SHOP,
    '-n',
    namespace,
    '--env',
    'HOOKS=1',
    '--env-from',
    'keys',
    '-o',
    out,
  ]);

  expect(await kubectl('apply', '--server-side', '--warnings-as-errors', '-k', out)).toMatchObject({
    code: 0,
    stderr: '',
  });
  const client = env.client.inNamespace(namespace);
  const { template, strategy } = (await client.get(Deployment, 'shop'))!.spec!;
  expect(strategy?.type).toBe('RollingUpdate');
  expect(template.spec?.containers[0]?.ports?.map(({ containerPort }) => containerPort)).toEqual([
    8080, 9443,
  ]);
  await client.create(Pod, { metadata: { name: 'shop' }, spec: template.spec }, { dryRun: true });
  // A replace is locked to the version that kubectl has read, so the server must have finished with the status.
  const definition = () => client.get(CustomResourceDefinition, 'shops.manifests.cli.test');
  await waitFor(definition, (crd) => isConditionTrue(crd!, 'Established'));
  // kubectl's server-side apply itself turns U+0085 into a space, whatever the file says.
  expect(await kubectl('replace', '-f', join(out, 'crds.yaml'))).toMatchObject({ code: 0 });
  const stored = await definition();
  expect(stored?.spec.versions).toEqual(toCustomResourceDefinition(Shop).spec.versions);
});

test('a release without webhooks applies over one with them, and leaves the user to the image', async () => {
  const namespace = await env.cluster.createNamespace({ labels: RESTRICTED });
  for (const variables of [['--env', 'HOOKS=1'], []]) {
    const out = join(folder.path, 'released');
    await generate(['manifests', ...SHOP, '-n', namespace, ...variables, '-o', out]);
    const applied = await kubectl('apply', '--server-side', '-f', join(out, 'deployment.yaml'));
    expect(applied).toMatchObject({ code: 0, stderr: '' });
  }
  const { strategy, template } = (await env.client.inNamespace(namespace).get(Deployment, 'shop'))!.spec!;
  expect(strategy).toEqual({ type: 'Recreate' });
  expect(template.spec?.securityContext).toEqual({
    runAsNonRoot: true,
    seccompProfile: { type: 'RuntimeDefault' },
  });
});

test("--check finds stale files, and the user's own are never replaced", async () => {
  const out = join(folder.path, 'checked');
  const command = ['manifests', ...SHOP, '-o', out];
  await generate([...command, '--env', 'HOOKS=1']);
  const crds = join(out, 'crds.yaml');
  writeFileSync(crds, readFileSync(crds, 'utf8').replaceAll('\n', '\r\n'));
  expect(await steersman([...command, '--env', 'HOOKS=1', '--check'])).toMatchObject({ code: 0 });

  const stale = await steersman([...command, '--check']);
  expect(stale).toMatchObject({ code: 1, stderr: expect.stringMatching(/rbac\.yaml.*extensions\.yaml/) });
  expect(stale.stderr).not.toContain('crds.yaml');
  await generate(command);
  expect(existsSync(join(out, 'extensions.yaml'))).toBe(false);

  writeFileSync(join(out, 'kustomization.yaml'), 'mine');
  expect(await steersman(command)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('kustomization.yaml'),
  });
  expect(readFileSync(join(out, 'kustomization.yaml'), 'utf8')).toBe('mine');
});

test('the chart passes helm lint, and renders the same objects', async () => {
  const { helm } = await findPrograms({ name: 'helm-4', programs: ['helm'], conda: ['kubernetes-helm=4'] });
  const chart = join(folder.path, 'shop');
  await generate(['manifests', ...SHOP, '--env', 'HOOKS=1', '--helm', '-o', chart]);
  expect(await output(helm, ['lint', '--strict', chart])).toContain('0 chart(s) failed');

  const rendered = parse(
    await output(helm, ['template', chart, '-n', '2024', '--set', 'replicas=2,image=shop:9'], offline),
  ).filter(Boolean);
  const plain = parse(
    await generate([
      'manifests',
      ...SHOP,
      '--env',
      'HOOKS=1',
      '-n',
      '2024',
      '--replicas',
      '2',
      '--image',
      'shop:9',
    ]),
  );
  const { annotations } = find(plain, 'CustomResourceDefinition').metadata;
  expect(annotations).toEqual({
    'argocd.argoproj.io/sync-options': 'Delete=false,Prune=false',
    'kustomize.toolkit.fluxcd.io/prune': 'disabled',
  });
  annotations['helm.sh/resource-policy'] = 'keep';
  expect(rendered).toHaveLength(plain.length);
  expect(rendered).toEqual(expect.arrayContaining(plain));
}, 300_000);

test('graph keeps names as text', async () => {
  expect(await generate(['graph', fixture('shop')], offline)).toBe(
    [
      'flowchart TD',
      '  c0(["Shop"])',
      '  c0d0["say #34;hi#34; #60;b#62; (ConfigMap)"]',
      '  c0d1["Route<br/>if active"]',
      '  c0 --> c0d0',
      '  c0d0 --> c0d1\n',
    ].join('\n'),
  );
});

const IMPORT = "import { Operator } from '@steersman/core';";
test.each([
  ['starts its operator', `${IMPORT} await new Operator().run();`, /starts its operator\. Export it/],
  ['exports something else', 'export default 1;', /default export .* is not an Operator/],
  ['does not compile', '\nexport default = 1;', /entry\.ts:2:15/],
  ['throws', "\n\nthrow new Error('Out of stock');", /Out of stock\n.*entry\.ts:3:/],
])('an entry that %s is told so', async (name, source, message) => {
  const result = await steersman(['manifests', folder.write(`${name}/entry.ts`, source)], offline);
  expect(result).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(message) });
});

test('an entry finds the files beside it, may keep the process busy or export a promise, and is named after its package', async () => {
  folder.write('src/port.txt', '9000');
  const source = `${IMPORT} import { readFile } from 'node:fs/promises';
    setInterval(() => {}, 1000);
    export default readFile(new URL('port.txt', import.meta.url)).then((port) => {
      console.log('- not: [yaml');
      return new Operator({ port: Number(port) });
    });`;
  const objects = parse(await generate(['manifests', folder.write('src/entry.ts', source)]));
  expect(find(objects, 'Deployment').spec.template.spec.containers[0]).toMatchObject({
    image: 'my-shop:1.2.3',
    ports: [{ containerPort: 9000 }],
  });
});

test('wrong arguments end with 2', async () => {
  const results = await Promise.all([
    steersman(['manifest']),
    steersman(['manifests', 'x', '--check']),
    steersman(['--help']),
  ]);
  expect(results.map(({ code }) => code)).toEqual([2, 2, 0]);
});
