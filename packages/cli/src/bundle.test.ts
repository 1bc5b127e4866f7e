import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import { build } from 'esbuild';
import { bundleOptions } from './bundle.ts';

/** The modules of which the bundle holds code, for an operator that uses these exports of core. */
async function modulesOf(names: string[]) {
  const { metafile } = await build({
    ...bundleOptions(),
    stdin: {
      contents: `export { ${names.join()} } from '@steersman/core'`,
      resolveDir: fileURLToPath(new URL('.', import.meta.url)),
    },
    // The libraries are not in question here, and would take most of the time.
    external: ['@kubernetes/client-node', '@peculiar/*', 'rxjs', 'yaml', 'zod'],
    sourcemap: false,
    legalComments: 'none',
    metafile: true,
    write: false,
  });
  return Object.values(metafile!.outputs).flatMap(({ inputs }) =>
    Object.keys(inputs).filter((path) => inputs[path]!.bytesInOutput > 0),
  );
}

const FEATURES = {
  ExternalDependentResource: /\/(dependent|source)\/external\//,
  ManifestsDependentResource: /\/dependent\/manifests\//,
  FleetDependentResource: /\/core\/dist\/fleet\//,
  ReferencedDependentResource: /\/dependent\/references\/refer/,
};

test('a bundle holds the code of a kind of dependent only if the operator uses it', async () => {
  const basics = ['Operator', 'ControllerConfiguration', 'Workflow', 'KubernetesDependentResource'];
  const plain = await modulesOf(basics);
  const full = await modulesOf([...basics, ...Object.keys(FEATURES)]);

  for (const folder of Object.values(FEATURES)) {
    expect(plain.filter((path) => folder.test(path))).toEqual([]);
    expect(full).toContainEqual(expect.stringMatching(folder));
  }
});
