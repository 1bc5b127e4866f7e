import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Sandbox, TestCluster, type TestClusterOptions } from '@steersman/testing';
import type { Program } from '../sides.ts';
import { features } from './catalogue.ts';
import { clusterStart, measureClusterStart } from './cluster-start.ts';
import type { Feature, Setting, Stage } from './feature.ts';
import { createItems, Item, Task } from './items.ts';
import { RemoteOperator } from './remote.ts';
import type { Measurement } from './table.ts';

/** What `--features` chooses from. */
export const featureNames = [clusterStart, ...features].map(({ name }) => name);

/** What to measure. */
export interface FeatureRun {
  readonly names: readonly string[];
  /** Divides every size. */
  readonly shrink: number;
  /** The bundle of `operators/features.ts`. */
  readonly program: Pick<Program, 'command'>;
  readonly onMeasured: (measurement: Measurement) => void;
}

/** Measures each chosen feature at both its sizes. They share a control plane, and each watches only its own namespaces. */
export async function measureFeatures(run: FeatureRun): Promise<void> {
  const sizesOf = ({ name, sizes }: Pick<Feature, 'name' | 'sizes'>): number[] =>
    run.names.includes(name) ? sizes.map((size) => Math.ceil(size / run.shrink)) : [];
  for (const size of sizesOf(clusterStart))
    for (const nodes of [0, 3]) run.onMeasured(await measureClusterStart(size, nodes));
  const trials = features.flatMap((feature) => sizesOf(feature).map((size) => ({ feature, size })));
  // Kubernetes' controllers come with the nodes, and would take CPU from all other features.
  await measureOnOneCluster(
    run,
    trials.filter(({ feature }) => !feature.simulatedPods),
    { garbageCollector: false },
  );
  await measureOnOneCluster(
    run,
    trials.filter(({ feature }) => feature.simulatedPods),
    { nodes: 1 },
  );
}

async function measureOnOneCluster(
  run: FeatureRun,
  trials: readonly { feature: Feature; size: number }[],
  options: TestClusterOptions,
): Promise<void> {
  if (trials.length === 0) return;
  const cluster = await TestCluster.start({ crds: [Item, Task], ...options });
  const crowds = new Map<number, string>();
  try {
    for (const { feature, size } of trials) {
      const crowd = feature.usesCrowd ? crowds.get(size) : undefined;
      const namespace = crowd ?? (await cluster.createNamespace());
      if (feature.usesCrowd && !crowd) {
        await createItems(cluster.client.inNamespace(namespace), size);
        crowds.set(size, namespace);
      }
      if (feature.simulatedPods) cluster.simulatePods({ namespace }, feature.simulatedPods);
      await measureOne(run, cluster, feature, { feature: feature.name, size, namespace });
    }
  } finally {
    await cluster.stop();
  }
}

async function measureOne(run: FeatureRun, cluster: TestCluster, feature: Feature, setting: Setting) {
  const { size, namespace } = setting;
  const proxy = feature.usesProxy ? await cluster.startProxy() : undefined;
  const sandbox = await Sandbox.create('bench');
  const kubeConfigPath = join(sandbox.folder, 'kubeconfig');
  writeFileSync(kubeConfigPath, (proxy ?? cluster).kubeConfig.exportConfig(), { mode: 0o600 });
  const operator = new RemoteOperator(run.program, setting, kubeConfigPath);

  const measure: Stage['measure'] = async ({ name, unit, units, isSilent }, work) => {
    const before = await operator.call('read');
    const began = performance.now();
    await work();
    const wallMilliseconds = performance.now() - began;
    const after = await operator.call('read');
    const requests = after.requests - before.requests;
    if (isSilent) assert.equal(requests, 0, `"${name}" needs no request, and sent ${requests}.`);
    const done = units ?? (after.counters[unit] ?? 0) - (before.counters[unit] ?? 0);
    assert.ok(done > 0, `"${name}" did no work.`);
    run.onMeasured({
      feature: feature.name,
      phase: name,
      size,
      of: feature.of,
      unit,
      units: done,
      wallMilliseconds,
      cpuMilliseconds: after.cpuMilliseconds - before.cpuMilliseconds,
      peakMegabytes: after.peakMegabytes,
      requests,
      retainedMegabytes: feature.hasFlatMemory ? await operator.call('retained') : undefined,
    });
  };
  try {
    await feature.drive({
      ...setting,
      client: cluster.client.inNamespace(namespace),
      proxy: () => proxy ?? assert.fail('Set "usesProxy".'),
      start: () => operator.call('start'),
      rerun: (times) => operator.call('rerun', times),
      until: (counter, total) => operator.call('until', counter, total),
      measure,
    });
  } catch (cause) {
    throw new Error(`${feature.name} failed at size ${size}. Its last output:\n${operator.output}`, {
      cause,
    });
  } finally {
    await operator.close();
    await Promise.all([proxy?.stop(), sandbox.close()]);
  }
}
