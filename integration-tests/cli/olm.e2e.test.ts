// `npm run check:olm` has the Operator Framework's validators, and runs bundles. This pins what they say.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { parse, parseAllDocuments } from 'yaml';
import { fixture, ROOT, steersman, useFolder } from './command.fixture.ts';

const project = useFolder();
const out = join(project.path, 'bundle');
const read = (name: string) => parse(readFileSync(join(out, 'manifests', name), 'utf8'));
const reexport = (name: string, path: string) =>
  project.write(name, `export { default } from ${JSON.stringify(path)};`);
const bundle = (entry: string, ...options: string[]) =>
  steersman(['manifests', entry, '--olm', '--out', out, ...options]);
const modesOf = (spec: any) =>
  spec.installModes.filter((mode: any) => mode.supported).map((mode: any) => mode.type);

test('a bundle follows the operator from release to release', async () => {
  const base = project.write(
    'csv.yaml',
    '\uFEFFkind: ClusterServiceVersion\r\nspec:\r\n  replaces: my-shop.v1.0.0\r\n  customresourcedefinitions:\r\n' +
      '    owned: [{ name: shops.manifests.cli.test, version: v1, displayName: A shop }]\r\n',
  );
  const shop = await bundle(reexport('shop.ts', fixture('shop')), '--csv', base, '--env', 'HOOKS=1');
  expect(shop).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/warning: .* secrets.* its own namespace/),
  });
  const { metadata, spec } = read('my-shop.clusterserviceversion.yaml');
  expect([metadata.name, spec.replaces]).toEqual(['my-shop.v1.2.3', 'my-shop.v1.0.0']);
  expect(spec.customresourcedefinitions.owned).toMatchObject([{ kind: 'Shop', displayName: 'A shop' }]);
  expect(modesOf(spec)).toEqual(['OwnNamespace', 'SingleNamespace', 'MultiNamespace', 'AllNamespaces']);
  const { permissions, clusterPermissions, deployments } = spec.install.spec;
  const resourcesIn = ([{ rules }]: any) => rules.flatMap((rule: any) => rule.resources);
  expect(resourcesIn(permissions)).toEqual(expect.arrayContaining(['shops', 'configmaps', 'leases']));
  expect(resourcesIn(clusterPermissions)).toEqual(['customresourcedefinitions']);
  expect(deployments[0].spec.template.spec.containers[0].env.slice(-3)).toMatchObject([
    { name: 'OLM_CERTIFICATE_FOLDER', value: '/tmp/k8s-webhook-server/serving-certs' },
    { name: 'OLM_TARGET_NAMESPACES' },
    { name: 'STEERSMAN_NAMESPACES', value: '$(OLM_TARGET_NAMESPACES),' },
  ]);
  expect(read('my-shop.service.yaml').metadata.namespace).toBeUndefined();

  project.write('bundle/manifests/mine.yaml', 'kind: ConfigMap');
  const pools = reexport('pools.ts', join(ROOT, 'integration-tests/webhooks/operator.fixture.ts'));
  expect(await bundle(pools)).toMatchObject({ code: 0 });
  const crd = 'pools.webhooks.test.steersman.dev.customresourcedefinition.yaml';
  expect(readdirSync(join(out, 'manifests'))).toEqual([
    'mine.yaml',
    'my-shop.clusterserviceversion.yaml',
    crd,
  ]);
  expect(read(crd).spec.conversion.webhook.clientConfig.service.name).toBe('my-shop-service');
  const converting = read('my-shop.clusterserviceversion.yaml').spec;
  expect(modesOf(converting)).toEqual(['AllNamespaces']);
  expect(converting.webhookdefinitions.map(({ generateName }: any) => generateName)).toEqual(
    ['mutate', 'validate', 'convert'].map((role) => expect.stringMatching(`^${role}\\.pools\\.[\\da-f]{8}$`)),
  );
}, 60_000);

test('an operator with external state starts only where its admission policy has been applied', async () => {
  const entry = reexport('buckets.ts', join(ROOT, 'samples/cloud-bucket/src/operator.ts'));
  expect(await bundle(entry, '--namespace', 'cloud')).toMatchObject({ code: 0 });
  const objects = parseAllDocuments(readFileSync(join(out, 'admission.yaml'), 'utf8')).map((each) =>
    each.toJS(),
  );
  expect(objects.map(({ kind }) => kind).slice(-3)).toEqual([
    'ValidatingAdmissionPolicy',
    'ValidatingAdmissionPolicyBinding',
    'ConfigMap',
  ]);
  const { name, namespace } = objects.at(-1).metadata;
  expect([name, namespace]).toEqual(['my-shop-admission-policy', 'cloud']);
  const [{ spec }] = read('my-shop.clusterserviceversion.yaml').spec.install.spec.deployments;
  expect(spec.template.spec.containers[0].envFrom).toEqual([{ configMapRef: { name } }]);
}, 60_000);

test('what OLM cannot install is refused with its remedy', async () => {
  const narrow = project.write(
    'narrow.ts',
    `import { Operator } from '@steersman/core';
    import { Node, Pod } from '@steersman/core/kinds';
    export default new Operator()
      .register({ reconcile() {} }, { resource: Node, name: 'nodes' })
      .register({ reconcile() {} }, { resource: Pod, name: 'pods', namespaces: 'current' });`,
  );
  const base = project.write('wrong.yaml', 'kind: ClusterServiceVersion\nspec:\n  version: 1.0.0\n');
  for (const [options, message] of [
    [[], 'No install mode of OLM fits. The kind Node'],
    [['--env', 'STEERSMAN_NAMESPACES=a'], 'Leave STEERSMAN_NAMESPACES out of --env'],
    [['--csv', base], 'wrong.yaml:3: spec.version: is generated'],
  ] as const)
    expect(await bundle(narrow, ...options)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(message),
    });
}, 60_000);
