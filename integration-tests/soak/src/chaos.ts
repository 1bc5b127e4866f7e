import { setTimeout as sleep } from 'node:timers/promises';
import { disturb } from './proxy-faults.ts';
import { Random } from './random.ts';
import type { OperatorProcess, Replica } from './replicas.ts';
import type { Rig } from './rig.ts';
import type { Action } from './service.ts';
import { LEASE } from './tenant.ts';

/** A takeover runs every primary, which would mend a lost event. So the last stretch has proxy faults alone. */
const LAST_STRETCH = 6000;
/** How long a blow waits for a replica that is at work. */
const LONGEST_AIM = 60_000;

/** Strikes once, and tells whether it found its target. */
type Blow = (rig: Rig, random: Random) => Promise<boolean>;

/** Calls `strike` for the next replica that calls the service, after the service has acted and before it answers. */
function onNext(
  { service, replicas }: Rig,
  action: Action,
  strike: (process: OperatorProcess, replica: Replica) => unknown,
): Promise<boolean> {
  return new Promise((resolve) => {
    const finish = (result: boolean | Promise<boolean>): void => {
      clearTimeout(timer);
      service.calls.off(action, listener);
      resolve(result);
    };
    const listener = (name: string): void => {
      const replica = replicas.find(({ current }) => current.name === name && !current.endedBy);
      if (replica) finish(Promise.resolve(strike(replica.current, replica)).then(() => true));
    };
    const timer = setTimeout(() => finish(false), LONGEST_AIM);
    service.calls.on(action, listener);
  });
}

const BLOWS: Record<string, Blow> = {
  'SIGKILL during a create': (rig) => onNext(rig, 'create', (victim) => victim.end('SIGKILL')),
  'SIGKILL during a cleanup': (rig, random) =>
    onNext(rig, random.pick(['delete', 'signOff'] as const), (victim) => victim.end('SIGKILL')),
  SIGTERM: (rig) => onNext(rig, 'work', (victim) => victim.end('SIGTERM')),
  'a replica cut off': (rig, random) => {
    const onlyLeases = random.chance(50);
    return onNext(rig, 'work', async (_, { proxy }) => {
      const rule = proxy.cut(onlyLeases ? { resource: 'leases' } : {});
      await sleep(LEASE.leaseDuration + 1500);
      rule.remove();
    });
  },
  'API server restart': (rig) => onNext(rig, 'work', () => rig.cluster.restartApiServer()),
  'a restore from a backup': (rig) => rig.lifetime.restore(),
  'a takeover from another operator': (rig) => rig.lifetime.takeOver(),
  'a new release': (rig) => rig.lifetime.changeRelease(),
};

/** What a stretch of chaos consisted of. */
export interface Chaos {
  readonly blows: number;
  readonly proxyFaults: number;
  /** The blows that found no replica at work. */
  readonly missed: string[];
}

/** Deals each blow `cycles` times in a seeded order, amid the user's acts and faults of the proxies and the service. */
export async function runChaos(rig: Rig): Promise<Chaos> {
  const { seed, cycles, resources, log } = rig.options;
  const random = new Random(seed, 'blows');
  const plan = Array.from({ length: cycles }, () => random.shuffled(Object.entries(BLOWS))).flat();
  const doomedAt = random.between(0, plan.length - 1);
  const calm = new AbortController();
  const missed: string[] = [];
  let blows = 0;
  const deal = async (): Promise<void> => {
    for (const [index, [name, blow]] of plan.entries()) {
      // Whoever has taken over gets some work done first.
      const pause = random.between(500, 2000);
      await onNext(rig, 'work', () => sleep(pause));
      rig.spendRequests();
      if (index === doomedAt) await rig.user.deleteDoomedNamespace();
      if (await blow(rig, random)) blows++;
      else return void missed.push(name);
      log(name);
    }
    if (!(await onNext(rig, 'work', () => sleep(LAST_STRETCH)))) missed.push('the last stretch');
  };

  rig.service.trouble = new Random(seed, 'service');
  const [, , ...faults] = await Promise.all([
    deal().finally(() => calm.abort()),
    rig.user.meddle(resources, new Random(seed, 'user'), calm.signal),
    ...rig.replicas.map(({ proxy }, index) =>
      disturb(proxy, new Random(seed, `proxy ${index}`), calm.signal),
    ),
  ]);
  rig.service.trouble = undefined;
  return { blows, missed, proxyFaults: faults.reduce((sum, count) => sum + count, 0) };
}
