import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { untypedResource } from '@steersman/core';
import { useTestCluster } from '@steersman/testing/jest';
import { generate, output, ROOT, steersman, useFolder } from './command.fixture.ts';

const FILE = join(ROOT, 'integration-tests/cli/gadgets.yaml');
const env = useTestCluster({ crds: [FILE] });
const folder = useFolder();

const gadgetsOf = (group: string) => untypedResource({ apiVersion: `${group}/v1`, kind: 'Gadget' });
const VALID = [
  { name: 'a' },
  {
    name: '_😀\u00a0😀😀',
    constructor: 'c',
    size: '50%',
    labels: { a: 'b' },
    ports: [{ port: 53 }, { port: 53, protocol: 'UDP' }],
    template: { apiVersion: 'v1', kind: 'Pod', metadata: { labels: { a: 'b' } }, spec: { any: 1 } },
    extra: [1, { a: 2 }],
  },
];
const INVALID = [
  {},
  { name: 'a b' },
  { name: 'abcdef' },
  { name: 'a', mode: 0 },
  { name: 'a', colour: 'blue' },
];

test('the code compiles, and it and its CRD treat objects as the original does', async () => {
  const copy = readFileSync(FILE, 'utf8').replaceAll('types.cli.test', 'copy.cli.test');
  await generate(['types', '-', '--own', '-o', join(folder.path, 'gadget.ts')], { input: copy });
  const probe = folder.write(
    'probe.ts',
    `import { toCustomResourceDefinition } from '@steersman/core';
    import { Gadget } from './gadget.js';
    export const mode = (gadget: Gadget): number | undefined => gadget.spec?.mode;
    // @ts-expect-error the CRD does not require a spec
    export const unguarded = (gadget: Gadget) => gadget.spec.mode;
    const parsed = (JSON.parse(process.argv[2]!) as unknown[]).map((spec) => Gadget.spec?.safeParse(spec).data ?? null);
    console.log(JSON.stringify({ parsed, crd: toCustomResourceDefinition(Gadget) }));`,
  );
  const flags = ['--strict', '--skipLibCheck', '--noUnusedLocals', '--module', 'nodenext', '--types', 'node'];
  await output(join(ROOT, 'node_modules/.bin/tsc'), [...flags, probe], { cwd: folder.path });
  const specs = [...VALID, ...INVALID];
  const { parsed, crd } = JSON.parse(
    await output(process.execPath, [probe.replace(/ts$/, 'js'), JSON.stringify(specs)]),
  );
  await env.cluster.installCrds(crd);

  const storedBy = (group: string, all: object[]) =>
    Promise.all(
      all.map((spec) =>
        env.client.create(gadgetsOf(group), { metadata: { name: 'one' }, spec }, { dryRun: true }).then(
          (stored) => stored.spec,
          () => null,
        ),
      ),
    );
  const original = await storedBy('types.cli.test', specs);
  expect(original.map(Boolean)).toEqual(specs.map((spec) => VALID.includes(spec as never)));
  expect(JSON.stringify(parsed, sorted)).toBe(JSON.stringify(original, sorted));
  expect(JSON.stringify(await storedBy('copy.cli.test', specs), sorted)).toBe(
    JSON.stringify(original, sorted),
  );
  expect(
    await storedBy('copy.cli.test', [{ name: 'none' }, { name: 'a', ports: [{ port: 1 }, { port: 1 }] }]),
  ).toEqual([null, null]);
  expect(crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.name.description).toBe(
    'Ends a comment: */ process.exit(7); /* `${process.exit(7)}` \\\n@ts-expect-error\n',
  );
});

/** `toEqual` takes a field named `constructor` for a type. */
function sorted(_: string, value: any) {
  return value && typeof value === 'object' && !Array.isArray(value)
    ? Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1)))
    : value;
}

test('reads a CRD from a cluster', async () => {
  const context = env.kubeConfig.getCurrentContext();
  const code = await generate(['types', 'gadgets.types.cli.test', '--context', context]);
  expect(code).toContain('foreign: true');
  expect(code).toContain('mode: z.int().gt(0).default(420)');
});

test('replaces no file that it has not generated, and refuses an input beyond the limit', async () => {
  const mine = folder.write('mine.ts', 'mine');
  expect(await steersman(['types', FILE, '-o', mine])).toMatchObject({ code: 1 });
  expect(readFileSync(mine, 'utf8')).toBe('mine');
  expect(await steersman(['types', '-'], { input: Buffer.alloc(17 * 2 ** 20, '#') })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('larger than 16 MiB'),
  });
});
