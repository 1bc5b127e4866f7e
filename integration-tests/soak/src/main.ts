import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { Sandbox } from '@steersman/testing';
import { z } from 'zod';
import type { Finding } from './audit.ts';
import { bundleOperator, sabotaged, SABOTAGES } from './bundle.ts';
import { now } from './journal.ts';
import { EXTRA_ROUNDS, ROUND_SIZE } from './memory.ts';
import { soak } from './soak.ts';

const USAGE = `Usage: npm run soak -- [options]

Runs operator processes through random faults on a local control plane, and checks the outcome from outside.
A seed fixes what is done and in which order, but not how it interleaves. Progress goes to standard error.

  --seeds N,...     one soak for each seed and mode (1)
  --modes NAME,...  leader: two replicas with leader election; shards: three with six shards (both)
  --resources N     primaries (500)
  --cycles N        how often each blow is dealt: two SIGKILLs, a SIGTERM, a cut-off, an API server restart,
                    a restore, a takeover and a new release (1)
  --rounds N        rounds of ${ROUND_SIZE} creates and deletes through which the heap is followed (4);
                    up to ${EXTRA_ROUNDS} more while it grows; 0 leaves memory unchecked
  --sabotage NAME,...
                    break the framework on purpose; the soak then has to fail, by the check named here:
${Object.entries(SABOTAGES)
  .map(([name, { check }]) => `                      ${name} (${check})`)
  .join('\n')}
`;
const SHOWN_PER_CHECK = 5;

const count = z
  .string()
  .regex(/^[1-9]\d{0,8}$/, 'must be a whole number above 0')
  .transform(Number);
const listOf = <T>(item: z.ZodType<T, string>) =>
  z
    .string()
    .transform((text) => text.split(','))
    .pipe(z.array(item));
const shape = {
  seeds: listOf(count).default([1]),
  modes: listOf(z.enum(['leader', 'shards'])).default(['leader', 'shards']),
  resources: count.default(500),
  cycles: count.default(1),
  rounds: count.or(z.literal('0').transform(Number)).default(4),
  sabotage: listOf(z.enum(Object.keys(SABOTAGES))).default([]),
};

function readOptions() {
  try {
    const taking = Object.fromEntries(Object.keys(shape).map((name) => [name, { type: 'string' } as const]));
    const { values } = parseArgs({ options: { ...taking, help: { type: 'boolean' } } });
    if (!values.help) return z.object(shape).parse(values);
    console.log(USAGE);
    process.exit(0);
  } catch (error) {
    console.error(
      `${error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message}\n\n${USAGE}`,
    );
    process.exit(2);
  }
}

function print(findings: Finding[]): void {
  for (const check of new Set(findings.map((finding) => finding.check))) {
    const own = findings.filter((finding) => finding.check === check);
    console.log(`  ${check}: ${own.length}`);
    for (const { text } of own.slice(0, SHOWN_PER_CHECK)) console.log(`    ${text}`);
  }
}

const options = readOptions();
const sabotages = options.sabotage.flatMap((name) => SABOTAGES[name] ?? []);
const text = sabotages.reduce(sabotaged, await bundleOperator());
// A sandbox goes with this process however that ends, and so do the control planes and the operators.
const snapshot = await Sandbox.create('soak-program');
const bundle = join(snapshot.folder, 'operator.mjs');
writeFileSync(bundle, text);

for (const seed of options.seeds) {
  for (const mode of options.modes) {
    const began = now();
    const seconds = (): string => ((now() - began) / 1000).toFixed(0);
    const log = (line: string): void => console.error(`${seconds().padStart(5)} s  ${line}`);
    log(`Seed ${seed}, ${mode}, ${options.resources} resources`);
    const findings = await soak({ ...options, seed, mode, bundle, log });
    console.log(`Seed ${seed}, ${mode}: ${findings.length > 0 ? 'FAILED' : 'passed'} in ${seconds()} s`);
    print(findings);
    if (findings.length > 0) process.exitCode = 1;
    for (const sabotage of sabotages) {
      const isCaught = findings.some(({ check }) => check === sabotage.check);
      console.log(`The check "${sabotage.check}" has ${isCaught ? 'caught' : 'MISSED'} the sabotage.`);
    }
  }
}
await snapshot.close();
