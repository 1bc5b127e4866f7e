import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { useTestCluster } from '@steersman/testing/jest';
import { generate, RESTRICTED, ROOT, run } from './command.fixture.ts';

// The samples' own tests install their CRDs in the shared cluster, where a create would then fail.
const env = useTestCluster({ dedicated: { garbageCollector: false } });

test.each(readdirSync(join(ROOT, 'samples')))(
  '%s shows its current graph, and the server takes its manifests with no warning',
  async (sample) => {
    const readme = readFileSync(join(ROOT, 'samples', sample, 'README.md'), 'utf8');
    const [, entry = '', shown] = /steersman graph (\S+)`:\n\n```mermaid\n(.*?)```/s.exec(readme) ?? [];
    expect(entry).toContain(`samples/${sample}/`);
    const namespace = await env.cluster.createNamespace({ labels: RESTRICTED });
    const [graph, input] = await Promise.all([
      generate(['graph', entry], { cwd: ROOT }),
      generate(['manifests', entry, '--namespace', namespace], { cwd: ROOT }),
    ]);
    expect(shown).toBe(graph);
    const create = ['create', '--dry-run=server', '--warnings-as-errors', '-f', '-'];
    expect(await run(env.cluster.kubectlPath ?? 'kubectl', create, { input })).toMatchObject({
      code: 0,
      stderr: '',
    });
  },
);
