import { waitFor } from '@steersman/testing';
import type { Finding } from './audit.ts';
import { forceRelist } from './proxy-faults.ts';
import type { Rig } from './rig.ts';
import { settle } from './settle.ts';
import { range } from './user.ts';

/** How many Tenants with new names each round creates and deletes. */
export const ROUND_SIZE = 100;
/** The growth in bytes that passes for flat, for each Tenant that has come and gone. */
const ALLOWANCE = 500;

/** The heaps of the processes after each round, in bytes, and what is wrong. */
export interface Memory {
  readonly heaps: Record<string, number[]>;
  readonly findings: Finding[];
}

/**
 * Takes the processes that have come through the chaos through rounds that each end where they began. Warming up and
 * a table that doubles raise the heap in some rounds; a leak raises it in every one.
 */
export async function followMemory(rig: Rig, firstNumber: number): Promise<Memory> {
  const processes = rig.replicas.map(({ current }) => current);
  const heaps: Record<string, number[]> = {};
  const measure = () =>
    Promise.all(processes.map(async (process) => (heaps[process.name] ??= []).push(await process.heap())));

  await measure();
  for (let round = 0; round < rig.options.rounds; round++) {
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
  }

  const totals = range(0, rig.options.rounds + 1).map((round) =>
    Object.values(heaps).reduce((sum, bytes) => sum + (bytes[round] ?? 0), 0),
  );
  const leastGrowth = Math.min(...totals.slice(1).map((total, round) => total - (totals[round] ?? 0)));
  const perTenant = Math.round(leastGrowth / ROUND_SIZE);
  const text = `in every round the heaps grew by at least ${perTenant} bytes for each Tenant that came and went`;
  return { heaps, findings: perTenant > ALLOWANCE ? [{ check: 'memory', text }] : [] };
}

/** Far cheaper than an audit, which has the last word if the number is not reached. */
async function awaitVolumes({ service }: Rig, count: number): Promise<void> {
  await waitFor(() => service.volumes.size === count, { timeout: '1m' }).catch(() => {});
}
