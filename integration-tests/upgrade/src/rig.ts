import assert from 'node:assert/strict';
import { cpSync, realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { eventually, type Sandbox, type SupervisedProcess, type TestCluster } from '@steersman/testing';

/** One version of Steersman, with the operators of `programs/` placed where they import that version. */
export interface Build {
  readonly programs: string;
  /** The `steersman` command. */
  readonly command: string;
}

/** What every scenario is given. */
export interface Rig {
  readonly cluster: TestCluster;
  readonly sandbox: Sandbox;
  readonly released: Build;
  readonly today: Build;
}

const COMMAND = 'packages/cli/bin/steersman.js';

/** The build of this checkout. */
export const today: Build = {
  programs: join(import.meta.dirname, 'programs'),
  command: join(import.meta.dirname, '../../..', COMMAND),
};

/** Copies the programs into the built checkout of a release. */
export function releasedBuild(checkout: string): Build {
  const folder = realpathSync(checkout);
  const programs = join(folder, 'upgrade-programs');
  cpSync(today.programs, programs, { recursive: true });
  // Node would look further up, find today's packages, and so have the check compare a build with itself.
  const core = createRequire(join(programs, 'shops.js')).resolve('@steersman/core');
  assert.ok(core.startsWith(folder), `${folder} is not built. Run: npm run check:upgrade`);
  return { programs, command: join(folder, COMMAND) };
}

/** Waits until an assertion holds, for long enough that a busy machine does not fail it. */
export function until<T>(description: string, assertion: () => T | Promise<T>): Promise<T> {
  return eventually(assertion, { description, timeout: '60s' });
}

/** Ends an operator as the kubelet does, and fails unless it exits in good order. */
export async function terminate(operator: SupervisedProcess): Promise<void> {
  assert.ok(operator.pid, 'The operator has not started.');
  process.kill(operator.pid, 'SIGTERM');
  const { succeeded, description } = await operator.ended;
  assert.ok(succeeded, description);
}

/** Runs a scenario, and kills the operators that it has added to `started`. A failure shows the end of their logs. */
export async function withOperators(
  scenario: (started: SupervisedProcess[]) => Promise<void>,
): Promise<void> {
  const started: SupervisedProcess[] = [];
  try {
    await scenario(started);
  } catch (error) {
    for (const [index, operator] of started.entries())
      console.error(`The log of operator ${index + 1} ends with:\n${operator.output().slice(-2000)}`);
    throw error;
  } finally {
    await Promise.all(started.map((operator) => operator.stop()));
  }
}
