import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { ROOT, run, useFolder } from '../cli/command.fixture.ts';

const folder = useFolder();

const PROGRAM = `
import { defineResource, KubernetesBulkDependentResource, KubernetesDependentResource, type ResourceOf } from '@steersman/core';
import { ConfigMap, Deployment } from '@steersman/core/kinds';
import * as z from 'zod';
const App = defineResource({ group: 'example.com', version: 'v1', kind: 'App', spec: z.object({ image: z.string() }) });
type App = ResourceOf<typeof App>;

new KubernetesDependentResource(Deployment, {
  desired: (app: App) => ({
    spec: {
      selector: { matchLabels: { app: app.metadata.name } },
      template: {
        metadata: { labels: { app: app.metadata.name } },
        spec: { containers: [{ name: 'app', imgae: app.spec.image, ports: [{ containerPort: 80 }] }] },
      },
    },
  }),
});
new KubernetesDependentResource(App, { desired: async (_map: ConfigMap, _context) => ({ spec: { imag: 'a' } }) });
new KubernetesBulkDependentResource(ConfigMap, { desired: () => [{ metadata: { name: 'a', label: {} } }] });
`;

test('a misspelt field in desired gives an error of one line that ends with its path', async () => {
  const flags = ['--strict', '--skipLibCheck', '--noEmit', '--module', 'nodenext', '--types', 'node'];
  const file = folder.write('operator.mts', PROGRAM);
  const { stdout } = await run(join(ROOT, 'node_modules/.bin/tsc'), [...flags, file], { cwd: folder.path });
  const lines = stdout.trim().split('\n');
  expect(lines.map((line) => line.split('is not assignable to type ').at(-1))).toEqual([
    `'"Unknown field .spec.template.spec.containers[].imgae"'.`,
    `'"Unknown field .spec.imag"'.`,
    `'"Unknown field [].metadata.label"'.`,
  ]);
  expect(lines.filter((line) => line.length > 500)).toEqual([]);
}, 60_000);
