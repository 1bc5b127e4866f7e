import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Finding } from './audit.ts';
import { runChaos } from './chaos.ts';
import { now } from './journal.ts';
import { followMemory } from './memory.ts';
import { overlapsIn, runsOf, type Run } from './overlaps.ts';
import { Rig, type SoakOptions } from './rig.ts';
import { settle } from './settle.ts';
import { DOOMED, range } from './user.ts';

/** How many more Tenants go with their namespace. */
const DOOMED_TENANTS = 20;

/** Runs one soak on a control plane of its own, and returns what it found. */
export async function soak(options: SoakOptions): Promise<Finding[]> {
  const rig = await Rig.start(options);
  const findings: Finding[] = [];
  try {
    await exercise(rig, findings);
  } catch (error) {
    findings.push({ check: 'running', text: `The soak was cut short: ${String(error)}` });
  }
  const runs = runsIn(rig);
  for (const text of overlapsIn(runs)) findings.push({ check: 'overlap', text });
  for (const text of rig.replicas.flatMap(({ crashes }) => crashes))
    findings.push({ check: 'running', text });

  const killed = runs.filter(({ wasKilled }) => wasKilled).length;
  const aborted = runs.filter(({ silentFrom }) => silentFrom !== undefined).length;
  options.log(
    `${runs.length} runs (${killed} killed, ${aborted} aborted), ${rig.requests} requests, ${rig.service.made.size} volumes made`,
  );
  if (findings.length > 0) {
    for (const { name, program } of rig.replicas.flatMap(({ processes }) => processes))
      writeFileSync(join(rig.sandbox.folder, `${name}.log`), program.output());
    options.log(`The operators' logs and journals stay in ${rig.sandbox.folder}`);
  }
  await rig.stop(findings.length > 0);
  return findings;
}

async function exercise(rig: Rig, findings: Finding[]): Promise<void> {
  const { resources, log } = rig.options;
  // The chaos does not wait for these to converge, so its first blow meets creates at every stage.
  await rig.lifetime.prepare();
  await rig.user.create(range(resources + 1, DOOMED_TENANTS), DOOMED);
  await rig.user.create(range(1, resources));

  const began = now();
  const { blows, proxyFaults, missed } = await runChaos(rig);
  const seconds = Math.round((now() - began) / 1000);
  log(
    `${seconds} s of chaos: ${blows} blows, ${proxyFaults} proxy faults, ${rig.user.acts} acts of the user`,
  );
  for (const name of missed) findings.push({ check: 'running', text: `No replica was at work for: ${name}` });

  findings.push(...(await settle(rig)));
  if (findings.length > 0 || overlapsIn(runsIn(rig)).length > 0) return;
  log('Converged');
  if (rig.options.rounds === 0) return log('Memory is not checked');

  const memory = await followMemory(rig, resources + DOOMED_TENANTS + 1);
  for (const [name, heaps] of Object.entries(memory.heaps))
    log(`Heap of ${name} in KiB: ${heaps.map((bytes) => Math.round(bytes / 1024)).join(', ')}`);
  findings.push(...memory.findings);
}

function runsIn({ replicas }: Rig): Run[] {
  return replicas.flatMap(({ processes }) => processes.flatMap(runsOf));
}
