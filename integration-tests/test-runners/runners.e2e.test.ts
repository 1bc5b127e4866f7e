import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { ROOT, run } from '../cli/command.fixture.ts';

const cwd = join(ROOT, 'integration-tests/test-runners');
const SHARED = 'STEERSMAN_TEST_SHARED_CLUSTER';

/** Runs a test runner as a user would, who has no cluster running. */
async function runAlone(...parameters: string[]) {
  const env = {
    [SHARED]: undefined,
    STEERSMAN_TEST_CONTEXT: undefined,
    KUBECONFIG: '/nonexistent',
    NO_COLOR: '1',
  };
  const { code, stdout, stderr } = await run(process.execPath, parameters, { cwd, env });
  const text = stdout + stderr;
  // One test of the scenario fails on purpose.
  expect([code, text]).toEqual([1, expect.stringContaining('the cleanup has failed')]);
  expect(text).toContain('after the file: own hook,last,first,own hook,own hook');
  expect(text).not.toContain('another namespace');
  expect(existsSync(/cluster: (.*\.json)/.exec(text)![1]!)).toBe(false);
  return text;
}

test('Vitest runs on a cluster that its global setup starts and removes', async () => {
  const vitest = join(ROOT, 'node_modules/vitest/vitest.mjs');
  const text = await runAlone(vitest, 'run', '--config', 'vitest-config.fixture.js', '--reporter=default');
  expect(text).toMatch(/Tests +1 failed \| 2 passed \(3\)/);
}, 120_000);

test('a node:test file starts and removes a cluster of its own', async () => {
  const text = await runAlone('--test', '--test-reporter=tap', 'node-test.fixture.js');
  expect(text).toMatch(/# pass 4\n# fail 1\n# cancelled 0\n# skipped 1/);
}, 120_000);
