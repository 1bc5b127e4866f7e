import { setTimeout as sleep } from 'node:timers/promises';
import {
  ConfigMap,
  Deployment,
  Namespace,
  PodDisruptionBudget,
  Secret,
  ServiceAccount,
} from '@steersman/core/kinds';
import type { KubernetesObject, ResourceType } from '@steersman/core';
import { audit, type Finding, type World } from './audit.ts';
import { now } from './journal.ts';
import type { Rig } from './rig.ts';
import { Tenant, TENANT_NAME } from './tenant.ts';
import { DOOMED, HOME } from './user.ts';

/** Longer than the framework's longest wait before it reconnects a watch, which is 30 s. */
const PATIENCE = 45_000;
const LONGEST_WAIT = 600_000;

async function look({ cluster: { client }, service, launch, lifetime }: Rig): Promise<World> {
  const ours = async <T extends KubernetesObject>(type: ResourceType<T>): Promise<T[]> =>
    (await client.list(type, { allNamespaces: true })).filter(
      ({ metadata }) => [HOME, DOOMED].includes(metadata.namespace ?? '') && TENANT_NAME.test(metadata.name),
    );
  const [tenants, configMaps, secrets, deployments, accounts, budgets, namespaces] = await Promise.all([
    ours(Tenant),
    ours(ConfigMap),
    ours(Secret),
    ours(Deployment),
    ours(ServiceAccount),
    ours(PodDisruptionBudget),
    client.list(Namespace),
  ]);
  return {
    tenants,
    configMaps,
    secrets,
    deployments,
    ofRelease: { blue: accounts, green: budgets },
    release: launch.release,
    restored: lifetime.restored,
    takenOver: lifetime.takenOver,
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
