// Explores the operator completely, `--runs` times, each time on a new cluster. Each summary gives its time.
import { parseArgs } from 'node:util';
import { assertSurvives, TestCluster } from '@steersman/testing';
import * as z from 'zod';
import { scenario } from './scenario.ts';

const { values } = parseArgs({ options: { runs: { type: 'string', default: '1' } } });
const runs = z.coerce.number().int().positive('--runs takes a positive number').parse(values.runs);

for (let run = 1; run <= runs; run++) {
  const cluster = await TestCluster.start({ crds: [scenario.resource] });
  try {
    const { trials, milliseconds } = await assertSurvives({ cluster, ...scenario });
    console.log(
      `Run ${run} of ${runs}: no finding in ${trials} trials, in ${(milliseconds / 1000).toFixed(1)} s`,
    );
  } finally {
    await cluster.stop();
  }
}
