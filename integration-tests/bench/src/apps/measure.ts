import assert from 'node:assert/strict';
import { TestCluster } from '@steersman/testing';
import { apiServerCpuSeconds, kubernetesVersion } from '../api-server.ts';
import type { Measurement } from '../comparison.ts';
import { OperatorProcess } from '../operator-process.ts';
import type { Program } from '../sides.ts';
import { Tracker } from '../tracker.ts';
import { App } from './app.ts';
import { BusyCluster } from './busy-cluster.ts';

/** Filling the cluster takes minutes, so the sides take turns on one. Each run gets new Apps. */
export async function withBusyCluster<T>(
  apps: number,
  work: (measure: (program: Program, label: string) => Promise<Measurement>) => Promise<T>,
): Promise<T> {
  const cluster = await TestCluster.start({ crds: [App], garbageCollector: false });
  try {
    const objects = new BusyCluster(cluster.client, apps);
    console.error('Filling the cluster');
    await objects.fill();
    return await work((program, label) => measureApps(cluster, objects, program, label));
  } finally {
    await cluster.stop();
  }
}

async function measureApps(
  cluster: TestCluster,
  objects: BusyCluster,
  program: Program,
  label: string,
): Promise<Measurement> {
  await objects.resetApps();
  const done = new AbortController();
  const tracker = new Tracker(cluster.client, App, done.signal);
  const settle = async (operator: OperatorProcess) => {
    const rightAt = await tracker.until(objects.appNames, (app) => objects.isRight(app));
    const usage = await operator.usageOnceIdle();
    const right = (await cluster.client.list(App, { allNamespaces: true })).filter((app) =>
      objects.isRight(app),
    );
    assert.equal(right.length, objects.appNames.length, 'Not every App has the right status.');
    return { ...usage, rightAt };
  };
  try {
    await tracker.until(objects.appNames, () => true);
    const serverBefore = await apiServerCpuSeconds(cluster);
    const figures = await OperatorProcess.during(program, label, cluster.kubeConfigPath, async (operator) => {
      const started = await settle(operator);
      const serverAfter = await apiServerCpuSeconds(cluster);
      await objects.updatePods();
      const updated = await settle(operator);
      return {
        'Peak memory, MB': updated.peakMegabytes,
        'Start: wall time, s': (started.rightAt - operator.startedAt) / 1000,
        'Start: CPU, s': started.cpuSeconds,
        "Start: the API server's CPU, s": serverAfter - serverBefore,
        'Updates: CPU, s': updated.cpuSeconds - started.cpuSeconds,
      };
    });
    return { figures, kubernetes: await kubernetesVersion(cluster) };
  } finally {
    done.abort();
  }
}
