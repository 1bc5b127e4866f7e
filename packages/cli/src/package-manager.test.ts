import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { commandsFor } from './package-manager.ts';

const root = mkdtempSync(join(tmpdir(), 'steersman-lock-'));
afterAll(() => rmSync(root, { recursive: true }));

test.each([
  ['package-lock.json', 'npm run manifests --', 'npx steersman'],
  ['pnpm-lock.yaml', 'pnpm run manifests', 'pnpm steersman'],
  ['yarn.lock', 'yarn run manifests', 'yarn steersman'],
])('%s in a folder above decides, whatever has started the command', (file, manifests, steersman) => {
  const project = mkdtempSync(join(root, 'project-'));
  writeFileSync(join(project, file), '');
  expect(commandsFor(join(project, 'src'), 'pnpm/10.0.0 npm/?')).toMatchObject({ manifests, steersman });
});

test.each([
  ['pnpm/10.0.0 npm/? node/v24.0.0', 'pnpm install'],
  ['yarn/4.0.0 npm/? node/v24.0.0', 'yarn install'],
  ['', 'npm install'],
])('without a lock file, the user agent "%s" gives "%s"', (userAgent, install) => {
  expect(commandsFor(root, userAgent).install).toBe(install);
});
