import { setTimeout as sleep } from 'node:timers/promises';
import type { FaultProxy, FaultRule, RequestFilter } from '@steersman/testing';
import type { Random } from './random.ts';

type Fault = (proxy: FaultProxy) => FaultRule | void;

const WORK = ['tenants', 'configmaps', 'secrets'];

/** The faults to choose from, with their details drawn. */
function faults(random: Random, resources: string[]): Fault[] {
  const resource = random.chance(50) ? resources : random.pick(resources);
  const all: RequestFilter = { resource };
  const watches: RequestFilter = { resource, verb: 'watch' };
  const writes: RequestFilter = { resource, verb: 'write' };
  const phase = random.pick(['request', 'response'] as const);
  const as = random.pick(['event', 'http'] as const);
  const status = random.pick([500, 503, 504]);
  const times = random.between(1, 20);
  const lag = random.between(20, 800);
  return [
    (proxy) => proxy.delay(watches, 2 * lag, { phase: 'events' }),
    (proxy) => proxy.hold(watches, { phase: 'events' }),
    (proxy) => proxy.cut(watches, { phase: 'events', times }),
    (proxy) => proxy.stall(watches, { times: 2 }),
    (proxy) => proxy.expire(watches, { as, times: 3 }),
    (proxy) => proxy.rechunk(watches, 100 + lag),
    (proxy) => proxy.endWatches(watches),
    (proxy) => proxy.delay(writes, lag, { phase, times }),
    (proxy) => proxy.cut(writes, { phase, times }),
    (proxy) => proxy.respond(all, { status }, { phase, times }),
    (proxy) => proxy.respond(all, { status: 429, headers: { 'retry-after': '1' } }, { times }),
    (proxy) => proxy.closeSockets(),
  ];
}

/** Strikes a replica's requests with one short fault after another until `signal` aborts. Returns their number. */
export async function disturb(proxy: FaultProxy, random: Random, signal: AbortSignal): Promise<number> {
  let count = 0;
  for (; !signal.aborted; count++) {
    const rule = random.pick(faults(random, random.chance(15) ? [...WORK, 'leases'] : WORK))(proxy);
    await sleep(random.between(200, 1200));
    rule?.remove();
  }
  return count;
}

/** Makes each informer reconnect and list again. */
export function forceRelist(proxy: FaultProxy): void {
  proxy.expire({ verb: 'watch' }).remove();
}
