import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Sandbox, SupervisedProcess } from '@steersman/testing';
import type { JournalEntry, Launch } from './programs/shops.ts';
import { until, type Build } from './rig.ts';

/** Starts the replicas of the shop operator, and answers questions from the journal that they share. */
export class Replicas {
  readonly #sandbox: Sandbox;
  readonly #launch: Omit<Launch, 'replica' | 'controllers'>;
  readonly #started: SupervisedProcess[];

  constructor(
    sandbox: Sandbox,
    launch: Omit<Launch, 'replica' | 'controllers'>,
    started: SupervisedProcess[],
  ) {
    this.#sandbox = sandbox;
    this.#launch = launch;
    this.#started = started;
    writeFileSync(launch.journalPath, '');
  }

  /** Resolves once the replica has taken part in the election: it knows a leader, or it runs primaries. */
  async start(replica: string, build: Build, controllers: Launch['controllers']): Promise<SupervisedProcess> {
    const launch: Launch = { ...this.#launch, replica, controllers };
    const args = [join(build.programs, 'shops.js'), JSON.stringify(launch)];
    const operator = this.#sandbox.spawn(process.execPath, args);
    this.#started.push(operator);
    const hasJoined = () =>
      this.journal.some((entry) => entry.replica === replica && /^(newLeader|runEnded)$/.test(entry.type));
    await operator.waitUntilReady(hasJoined, { timeout: '60s' });
    return operator;
  }

  get journal(): JournalEntry[] {
    const lines = readFileSync(this.#launch.journalPath, 'utf8').split('\n').slice(0, -1);
    return lines.map((line) => JSON.parse(line) as JournalEntry);
  }

  /** Waits until a replica has recorded an entry of this type for each of the primaries. */
  async recorded(replica: string, type: string, primaries: readonly string[]): Promise<void> {
    await until(`${type} by ${replica}`, () => {
      const entries = this.journal.filter((entry) => entry.replica === replica && entry.type === type);
      const missing = primaries.filter((name) => !entries.some(({ primary }) => primary === name));
      assert.deepEqual(missing, []);
    });
  }

  /** The replicas that have run a primary, in order. One that is named twice has had it back, or shared it. */
  turnsAt(primary: string): string[] {
    return this.journal
      .filter((entry) => entry.primary === primary)
      .map(({ replica }) => replica)
      .filter((replica, index, all) => replica !== all[index - 1]);
  }
}
