import assert from 'node:assert/strict';
import type { KubernetesClient } from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { TestCluster } from '@steersman/testing';
import { kubernetesVersion, requestsSoFar } from './api-server.ts';
import { inParallel } from './in-parallel.ts';
import { duringReplicas } from './replicas.ts';
import type { Scenario } from './scenarios.ts';
import type { Program } from './sides.ts';
import { htmlOf, isObserved, Site } from './site.ts';
import { median, quantile } from './statistics.ts';
import { Tracker } from './tracker.ts';

/** What to measure. */
export interface Trial {
  readonly scenario: Scenario;
  readonly sites: number;
  readonly edits: number;
  /** Names the run in errors and profiles. */
  readonly label: string;
}

/** A fresh control plane with the trial's Sites. */
export interface Stage extends Trial {
  readonly cluster: TestCluster;
  readonly names: readonly string[];
  readonly tracker: Tracker<Site>;
}

/** What the three phases measure. */
export type Figures = Awaited<ReturnType<typeof runPhases>>;

const EDITS_PER_REPAIR = 10;

/** Takes one side through its phases. */
export type Phases = (stage: Stage, signal: AbortSignal) => Promise<Partial<Figures>>;

/** Measures one side, on a control plane of its own. */
export async function measure(
  trial: Trial,
  phases: Phases,
): Promise<{ figures: Partial<Figures>; kubernetes: string }> {
  // The garbage collector has nothing to collect here, and its watches would take CPU from the operator.
  const cluster = await TestCluster.start({ crds: [Site], garbageCollector: false });
  const done = new AbortController();
  try {
    const names = Array.from({ length: trial.sites }, (_, index) => `site-${index}`);
    await createSites(cluster.client, names);
    await trial.scenario.prepare?.(cluster.client, await cluster.client.list(Site));
    const tracker = new Tracker(cluster.client, Site, done.signal);
    await tracker.until(names, () => true);
    const figures = await phases({ ...trial, cluster, names, tracker }, done.signal);
    return { figures, kubernetes: await kubernetesVersion(cluster) };
  } finally {
    done.abort();
    await cluster.stop();
  }
}

/** The three phases of an operator. */
export async function runPhases(program: Program, stage: Stage, signal: AbortSignal) {
  const { cluster, label, names, tracker, sites } = stage;
  const before = await requestsSoFar(cluster);
  const running = await duringReplicas(
    program,
    `${label}-converge`,
    cluster.kubeConfigPath,
    async (operator) => {
      const observedAt = await tracker.until(names, isObserved);
      const usage = await operator.usageOnceIdle();
      const after = await requestsSoFar(cluster);
      await check(stage);
      return {
        convergeSeconds: (observedAt - operator.startedAt) / 1000,
        convergeCpuSeconds: usage.cpuSeconds,
        convergePeakMegabytes: usage.peakMegabytes,
        convergeProcesses: usage.each,
        convergeWritesPerSite: (after.writes - before.writes) / sites,
        convergeReadsPerSite: (after.reads - before.reads) / sites,
        convergeReconcilesPerSite: usage.reconciles / sites,
        ...(await editAndRepair(stage, signal)),
      };
    },
  );
  return { ...running, ...(await restart(program, stage)) };
}

/** So many names, spread over all. */
export function namesToEdit({ names }: Stage, count: number): string[] {
  const stride = Math.ceil(names.length / count);
  return Array.from({ length: count }, (_, turn) => names[(turn * stride) % names.length] ?? '');
}

async function editAndRepair(stage: Stage, signal: AbortSignal) {
  const { cluster, names, edits } = stage;
  const editTimes: number[] = [];
  for (const [turn, name] of namesToEdit(stage, edits).entries()) {
    const started = performance.now();
    const { observed } = await edit(stage, name, htmlOf(`edit ${turn}`));
    editTimes.push((await observed()) - started);
  }

  const pages = new Tracker(cluster.client, ConfigMap, signal);
  await pages.until(names, () => true);
  const repairTimes: number[] = [];
  for (const name of namesToEdit(stage, Math.ceil(edits / EDITS_PER_REPAIR))) {
    const started = performance.now();
    const { metadata } = await cluster.client.patch(ConfigMap, name, { data: { 'index.html': 'defaced' } });
    const isNewer = (page: ConfigMap): boolean =>
      BigInt(page.metadata.resourceVersion ?? 0) > BigInt(metadata.resourceVersion ?? 0);
    const repairedAt = await pages.until(
      [name],
      (page) => isNewer(page) && page.data?.['index.html'] !== 'defaced',
    );
    repairTimes.push(repairedAt - started);
  }
  // Checked now, or the restart would mend whatever went wrong here.
  await check(stage);
  return {
    editMedianMilliseconds: median(editTimes),
    editP99Milliseconds: quantile(editTimes, 0.99),
    repairMedianMilliseconds: median(repairTimes),
  };
}

async function restart(program: Program, stage: Stage) {
  const { cluster, label, names } = stage;
  // From the middle of the list, so that working through it from either end gains nothing.
  const { observed } = await edit(
    stage,
    names.toSorted()[names.length >> 1] ?? '',
    htmlOf('edited while down'),
  );
  const before = await requestsSoFar(cluster);
  return duringReplicas(program, `${label}-restart`, cluster.kubeConfigPath, async (operator) => {
    const observedAt = await observed();
    const usage = await operator.usageOnceIdle();
    const after = await requestsSoFar(cluster);
    await check(stage);
    return {
      restartSeconds: (observedAt - operator.startedAt) / 1000,
      restartCpuSeconds: usage.cpuSeconds,
      restartPeakMegabytes: usage.peakMegabytes,
      restartProcesses: usage.each,
      restartWrites: after.writes - before.writes,
    };
  });
}

/** Changes a Site's HTML. `observed` waits until that is observed, and tells when it was. */
export async function edit({ cluster, tracker }: Stage, name: string, html: string) {
  const edited = await cluster.client.patch(Site, name, { spec: { html } });
  const isSeen = (site: Site): boolean => site.status?.observedGeneration === edited.metadata.generation;
  return { edited, observed: () => tracker.until([name], isSeen) };
}

async function createSites(client: KubernetesClient, names: readonly string[]): Promise<void> {
  await inParallel(names, (name, index) =>
    client.create(Site, { metadata: { name }, spec: { html: htmlOf(name), replicas: 1 + (index % 3) } }),
  );
}

/** Throws unless the cluster holds what the Sites ask for. */
export async function check({ cluster, scenario, sites: count }: Stage): Promise<void> {
  const sites = await cluster.client.list(Site);
  assert.equal(sites.filter(isObserved).length, count, 'Not every Site is observed.');
  await scenario.check(cluster.client, sites);
}
