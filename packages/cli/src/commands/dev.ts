import { rmSync } from 'node:fs';
import { TestCluster } from '@steersman/testing';
import type { BuildResult } from 'esbuild';
import { showMessages } from '../bundle.ts';
import { OperatorProcess } from '../dev/operator-process.ts';
import { watchSources } from '../dev/watch-sources.ts';
import { sourceOptions } from '../entry.ts';
import { progress, shellWord } from '../terminal.ts';

/** The number of simulated nodes. It suffices for three replicas that must not share a node. */
const NODES = 3;

/** Runs `steersman dev`, and resolves after SIGINT or SIGTERM. */
export async function dev(entry: string, { context }: { context?: string }): Promise<void> {
  const options = sourceOptions(entry);
  progress(context ? `Connecting to the context "${context}"` : 'Starting a local control plane');
  const cluster = await (context ? TestCluster.connect({ context }) : TestCluster.start({ nodes: NODES }));
  const operator = new OperatorProcess(entry, options.outfile, cluster.handle);
  let isEnding = false;
  const interrupted = new Promise((resolve) => process.once('SIGINT', resolve).once('SIGTERM', resolve));
  const onBuilt = async ({ errors, outputFiles }: BuildResult) => {
    if (isEnding) return;
    if (errors.length > 0) return progress(`${await showMessages(errors, 'error')}\nWaiting for a change.`);
    const code = outputFiles?.[0]?.text ?? '';
    if (operator.runs(code)) return progress('The code is unchanged, so the operator keeps running.');
    progress(`Starting ${entry}`);
    await operator.restart(code);
  };
  try {
    if (context)
      progress('If the operator is deployed there too, scale that to 0, or both will work at once.');
    const access = context
      ? `--context ${shellWord(context)}`
      : `--kubeconfig ${shellWord(cluster.kubeConfigPath)}`;
    progress(`Reach the cluster with:\n\n  ${shellWord(cluster.kubectlPath ?? 'kubectl')} ${access}\n`);
    const watcher = await watchSources(options, onBuilt);
    await interrupted;
    isEnding = true;
    // Ctrl-C has reached esbuild's own process too, which may therefore never answer.
    watcher.dispose().catch(() => {});
  } finally {
    await operator.stop();
    await cluster.stop();
    rmSync(options.outfile, { force: true });
  }
}
