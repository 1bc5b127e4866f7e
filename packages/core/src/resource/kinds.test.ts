import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import { build } from 'esbuild';

test('a bundle holds only the kinds that it imports, and no library', async () => {
  const { outputFiles, metafile } = await build({
    stdin: {
      contents: "export { Lease } from './kinds.ts'",
      resolveDir: fileURLToPath(new URL('.', import.meta.url)),
    },
    bundle: true,
    format: 'esm',
    platform: 'node',
    metafile: true,
    write: false,
  });
  expect(outputFiles[0]?.text.match(/"[\w./]*v\d"/g)).toEqual(['"coordination.k8s.io/v1"']);
  expect(Object.keys(metafile.inputs).filter((path) => path.includes('node_modules'))).toEqual([]);
});
