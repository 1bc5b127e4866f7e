import type { KubernetesObject } from '@steersman/core';
import { Node } from '@steersman/core/kinds';
import { ApiReader } from './api-reader.ts';
import { Exploration } from './exploration.ts';
import { OperatorProcess } from './operator-process.ts';
import { resolveSettings, type ExploreOptions } from './options.ts';
import { Redactor } from './redaction.ts';
import { summarize, type ExploreProgress, type ExploreReport } from './report.ts';
import { TrialQueue } from './trial-queue.ts';
import { Variation } from './variation.ts';

const PROGRESS_INTERVAL = 5000;

/**
 * Searches an operator for bugs. It runs a scenario cleanly on the real API server, repeats it once for each crash,
 * failed write, missed event, stale view and hand edit, and reports each trial that ends differently.
 *
 * @example
 * ```ts
 * import { defineResource, Operator, type Reconciler, type ResourceOf } from '@steersman/core';
 * import { explore, type TestCluster } from '@steersman/testing';
 * import * as z from 'zod';
 *
 * const App = defineResource({ group: 'example.com', version: 'v1', kind: 'App', spec: z.object({ size: z.int() }) });
 * declare const AppReconciler: new () => Reconciler<ResourceOf<typeof App>>;
 * declare const cluster: TestCluster;
 *
 * const report = await explore({
 *   cluster,
 *   resource: App,
 *   operator: ({ kubeConfig, namespace }) =>
 *     new Operator({ kubeConfig }).register(new AppReconciler(), { resource: App, namespaces: [namespace] }),
 *   specs: [{ size: 3 }, { size: 1 }],
 * });
 * for (const { message } of report.findings) console.log(message);
 * ```
 *
 * @throws ConfigurationError if an option is wrong, or a step fails without any fault.
 */
export async function explore<Input extends KubernetesObject>(
  options: ExploreOptions<Input>,
): Promise<ExploreReport> {
  const settings = resolveSettings(options);
  const { cluster, resource, onProgress } = settings;
  // This operator never starts. It shows a wrong `operator` function at once, and what the trials would share.
  const { primaryTypes, probe } = await OperatorProcess.create(settings, 'explore', Date.now());
  const subject = [...new Set((resource ? [resource] : primaryTypes).map(({ kind }) => kind))].join(' and ');
  const isExclusive = probe.hasExtensions || primaryTypes.some(({ scope }) => scope === 'Cluster');
  const queue = new TrialQueue(
    isExclusive ? 1 : settings.concurrency,
    onProgress ?? progressPrinter(subject, settings.budget.trials),
  );
  const hasNodes = (await cluster.client.list(Node)).length > 0;
  const reader = new ApiReader(cluster.kubeConfigPath);
  try {
    // In a cluster, the API server refuses the steps while a webhook is down. Here the webhook would just be gone.
    const faults = settings.faults.filter((type) => type !== 'downtime' || !probe.hasExtensions);
    const environment = {
      settings: { ...settings, faults },
      reader,
      hasNodes,
      redactor: new Redactor(),
      variation: new Variation(),
    };
    const report = await new Exploration(environment, queue).run();
    const summary = summarize(subject, report);
    if (!onProgress) process.stderr.write(`${summary}\n`);
    return { ...report, summary };
  } finally {
    await queue.close();
    await reader.connection.close();
  }
}

/**
 * Runs {@link explore}, and fails with its findings if it has any.
 *
 * @example
 * ```ts
 * import { test } from '@jest/globals';
 * import type { KubernetesObject } from '@steersman/core';
 * import { assertSurvives, type ExploreOptions } from '@steersman/testing';
 *
 * declare const options: ExploreOptions<KubernetesObject>;
 * test('survives faults', async () => void (await assertSurvives(options)), 300_000);
 * ```
 */
export async function assertSurvives<Input extends KubernetesObject>(
  options: ExploreOptions<Input>,
): Promise<ExploreReport> {
  const report = await explore(options);
  if (report.findings.length === 0) return report;
  const findings = report.findings.map(({ message }, index) => `${index + 1}) ${message}`);
  throw new Error([report.summary, ...findings].join('\n\n'));
}

/** It writes to the stream itself, because test runners hold `console` output back until the test has ended. */
function progressPrinter(subject: string, budget: number): (progress: ExploreProgress) => void {
  let printedAt = performance.now();
  return ({ done, planned, failed }) => {
    if (performance.now() - printedAt < PROGRESS_INTERVAL) return;
    printedAt = performance.now();
    const total = Math.max(done, Math.min(planned, budget));
    process.stderr.write(`Exploring ${subject}: ${done} of ${total} trials, ${failed} with a problem\n`);
  };
}
