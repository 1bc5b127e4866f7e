import assert from 'node:assert/strict';
import { defineResource } from '@steersman/core';
import { TestCluster } from '@steersman/testing';
import * as z from 'zod';
import { Item, range } from './items.ts';
import type { Measurement } from './table.ts';

/** The one feature that runs no operator. */
export const clusterStart = { name: 'test-cluster', of: 'CRDs', sizes: [3, 30] } as const;

/** Starts a `TestCluster` with so many CRDs and nodes. The CPU time is the caller's, without the control plane's. */
export async function measureClusterStart(size: number, nodes: number): Promise<Measurement> {
  const crds = range(size).map((index) =>
    defineResource({
      group: Item.group,
      version: 'v1',
      kind: `Kind${index}`,
      spec: z.object({ text: z.string() }),
    }),
  );
  const [began, before] = [performance.now(), process.cpuUsage()];
  const cluster = await TestCluster.start({ crds, nodes });
  const [wallMilliseconds, { user, system }] = [performance.now() - began, process.cpuUsage(before)];
  try {
    for (const type of crds) assert.deepEqual(await cluster.client.list(type), []);
  } finally {
    await cluster.stop();
  }
  const { name: feature, of } = clusterStart;
  const cpuMilliseconds = (user + system) / 1000;
  const phase = nodes > 0 ? `start with ${nodes} nodes` : 'start';
  return { feature, phase, size, of, unit: 'CRD', units: size, wallMilliseconds, cpuMilliseconds };
}
