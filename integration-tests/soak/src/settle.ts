import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigMap, Namespace, Secret } from '@steersman/core/kinds';
import { audit, type Finding, type World } from './audit.ts';
import { now } from './journal.ts';
import type { Rig } from './rig.ts';
import { Tenant } from './tenant.ts';
import { DOOMED, HOME } from './user.ts';

/** Longer than the framework's longest wait before it reconnects a watch, which is 30 s. */
const PATIENCE = 45_000;
const LONGEST_WAIT = 600_000;

async function look({ cluster: { client }, service }: Rig): Promise<World> {
  const isOurs = ({ metadata }: ConfigMap | Secret): boolean =>
    [HOME, DOOMED].includes(metadata.namespace ?? '');
  const [tenants, configMaps, secrets, namespaces] = await Promise.all([
    client.list(Tenant, { allNamespaces: true }),
    client.list(ConfigMap, { allNamespaces: true }),
    client.list(Secret, { allNamespaces: true }),
    client.list(Namespace),
  ]);
  return {
    tenants,
    configMaps: configMaps.filter(isOurs),
    secrets: secrets.filter(isOurs),
    namespaces,
    volumes: [...service.volumes.values()],
    served: [...service.made.values()].map(({ owner }) => owner),
    signedOff: service.signedOff,
  };
}

/**
 * Audits until nothing is wrong, and returns what stays wrong. It waits for as long as the findings become fewer,
 * so a slow machine fails nothing.
 */
export async function settle(rig: Rig): Promise<Finding[]> {
  const began = now();
  let best = { count: Infinity, at: began };
  for (;;) {
    rig.spendRequests();
    const lookedAt = now();
    const findings = audit(await look(rig));
    for (const { current } of rig.replicas) {
      if (current.endedBy || !current.hasStarted)
        findings.push({
          check: 'running',
          text: `${current.name} has not ${current.endedBy ? 'stopped' : 'started'}`,
        });
    }
    if (findings.length < best.count) best = { count: findings.length, at: now() };
    if (findings.length === 0 || lookedAt - best.at > PATIENCE || lookedAt - began > LONGEST_WAIT)
      return findings;
    // Looking is costly, and must leave most of the machine to the operators.
    await sleep(Math.max(300, 2 * (now() - lookedAt)));
  }
}
