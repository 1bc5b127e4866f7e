import { waitFor } from '@steersman/testing';
import type { Finding } from './audit.ts';
import { forceRelist } from './proxy-faults.ts';
import type { Rig } from './rig.ts';
import { settle } from './settle.ts';
import { range } from './user.ts';

/** How many Tenants with new names each round creates and deletes. */
export const ROUND_SIZE = 100;
/** The growth in bytes that passes for flat, for each Tenant that has come and gone. Socket pools vary by nearly as much. */
const ALLOWANCE = 1000;
/** Growth is judged over this many rounds. */
const WINDOW = 2;
/** How many rounds are added while the heaps still grow. */
export const EXTRA_ROUNDS = 6;

/** The heaps of the processes after each round, in bytes, and what is wrong. */
export interface Memory {
  readonly heaps: Record<string, number[]>;
  readonly findings: Finding[];
}

/**
 * Takes the processes that have come through the chaos through rounds that each end where they began. Warming up and
 * a table that doubles raise the heap for a while; a leak raises it for good.
 */
export async function followMemory(rig: Rig, firstNumber: number): Promise<Memory> {
  const processes = rig.replicas.map(({ current }) => current);
  const heaps: Record<string, number[]> = {};
  const measure = () =>
    Promise.all(processes.map(async (process) => (heaps[process.name] ??= []).push(await process.heap())));

  const { rounds } = rig.options;
  await measure();
  for (let round = 0; round < rounds + EXTRA_ROUNDS; round++) {
    const numbers = range(firstNumber + round * ROUND_SIZE, ROUND_SIZE);
    const { size } = rig.service.volumes;
    for (const { proxy } of rig.replicas) forceRelist(proxy);
    await rig.user.create(numbers);
    await awaitVolumes(rig, size + ROUND_SIZE);
    await rig.user.delete(numbers);
    await awaitVolumes(rig, size);
    const findings = await settle(rig);
    if (findings.length > 0) return { heaps, findings };
    await measure();
    if (round + 1 >= rounds && growthOf(heaps) <= ALLOWANCE) return { heaps, findings: [] };
  }

  const text = `the heaps go on growing, by ${growthOf(heaps)} bytes for each Tenant that comes and goes`;
  return { heaps, findings: [{ check: 'memory', text }] };
}

/** Of all heaps together in the latest rounds, in bytes for each Tenant. Infinite until there have been enough. */
function growthOf(heaps: Memory['heaps']): number {
  const growths = Object.values(heaps).map(
    (bytes) => (bytes.at(-1) ?? 0) - (bytes.at(-1 - WINDOW) ?? -Infinity),
  );
  return Math.round(growths.reduce((sum, growth) => sum + growth, 0) / (WINDOW * ROUND_SIZE));
}

/** Far cheaper than an audit, which has the last word if the number is not reached. */
async function awaitVolumes({ service }: Rig, count: number): Promise<void> {
  await waitFor(() => service.volumes.size === count, { timeout: '1m' }).catch(() => {});
}
