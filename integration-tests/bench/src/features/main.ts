import { writeFileSync } from 'node:fs';
import { ours } from '../sides.ts';
import { measureFeatures, type FeatureRun } from './run.ts';
import { excessesOf, toFeatureTable, type Measurement } from './table.ts';

interface Options extends Pick<FeatureRun, 'names' | 'shrink'> {
  readonly hardware: string;
  readonly json: string | undefined;
  readonly profileFolder: string | undefined;
}

/** Carries out `--features`, and gives the exit code: 1 if a cost has grown faster than its job. */
export async function benchFeatures({ hardware, json, profileFolder, ...chosen }: Options): Promise<number> {
  const program = await ours.build('features', profileFolder);
  if (typeof program === 'string') throw new Error(program);
  const { version } = program;
  const measurements: Measurement[] = [];
  const onMeasured = (measured: Measurement): void => {
    const { feature, phase, size, of, cpuMilliseconds } = measured;
    console.error(`${feature}: ${phase}, ${size} ${of}: ${Math.round(cpuMilliseconds)} ms of CPU`);
    measurements.push(measured);
    if (json) writeFileSync(json, `${JSON.stringify({ hardware, version, measurements }, null, 2)}\n`);
  };
  try {
    await measureFeatures({ ...chosen, program, onMeasured });
  } finally {
    // A feature that fails must not cost the figures of those before it.
    console.log(`${toFeatureTable(measurements)}\n\n- ${ours.name}: ${version}\n- Hardware: ${hardware}`);
  }
  const excesses = excessesOf(measurements);
  for (const excess of excesses) console.error(excess);
  return excesses.length > 0 ? 1 : 0;
}
