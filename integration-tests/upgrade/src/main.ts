/**
 * Upgrades from a release to today's build, on a real control plane. `npm run check:upgrade` builds the release and
 * runs this. Arguments: the release's checkout, and then the scenarios to run, by default all.
 */
import assert from 'node:assert/strict';
import { after, describe, it } from 'node:test';
import { Sandbox, TestCluster } from '@steersman/testing';
import { handOver, type Arrangement } from './handover.ts';
import { Shop } from './programs/kinds.ts';
import { releasedBuild, today, type Rig } from './rig.ts';
import { handOverWebhooks } from './webhooks.ts';

const ARRANGEMENTS: Record<string, Arrangement> = {
  'one-controller': { controllers: ['shops'], strategy: 'RollingUpdate' },
  'two-controllers': { controllers: ['shops', 'pages'], strategy: 'RollingUpdate' },
  recreate: { controllers: ['shops', 'pages'], strategy: 'Recreate' },
  shards: { controllers: ['shops', 'pages'], shards: 4, strategy: 'RollingUpdate' },
};
const SCENARIOS = [...Object.keys(ARRANGEMENTS), 'webhooks'];

const [checkout = '', ...chosen] = process.argv.slice(2);
for (const name of chosen)
  assert.ok(SCENARIOS.includes(name), `There is no scenario "${name}". Choose among ${SCENARIOS.join(', ')}`);
const isChosen = (name: string): boolean => chosen.length === 0 || chosen.includes(name);

const released = releasedBuild(checkout);
const sandbox = await Sandbox.create('upgrade');
const cluster = await TestCluster.start({ crds: [Shop] });
const rig: Rig = { cluster, sandbox, released, today };

void describe('the upgrade', () => {
  after(() => Promise.all([sandbox.close(), cluster.stop()]));

  void describe('of controllers', { concurrency: true }, () => {
    for (const [name, arrangement] of Object.entries(ARRANGEMENTS))
      if (isChosen(name)) void it(name, (t) => handOver(t, rig, arrangement));
  });

  // Last, because a kind whose conversion webhook is down stalls the garbage collector.
  if (isChosen('webhooks')) void it('of webhooks', (t) => handOverWebhooks(t, rig));
});
