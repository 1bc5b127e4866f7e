import type { InstallationTarget, KubernetesObject } from '@steersman/core';
import { DEFAULT_SECURE_METRICS_PORT, SECURE_METRICS_RULES, type Description } from '@steersman/core/tooling';
import { roleObjects, sharedRoleNameOf } from './rbac.ts';

/** The container's port for `secureMetrics`. */
export function securePortOf({ secureMetricsPort }: Description): { name: string; containerPort: number } {
  return { name: 'https-metrics', containerPort: secureMetricsPort ?? DEFAULT_SECURE_METRICS_PORT };
}

/** The names of the ClusterRoles for `secureMetrics`. */
export function metricsRoleNamesOf(target: InstallationTarget): { auth: string; reader: string } {
  const prefix = sharedRoleNameOf(target);
  return { auth: `${prefix}:metrics-auth`, reader: `${prefix}:metrics-reader` };
}

/** The rules of an account that may scrape. */
export const SCRAPER_RULES = [{ nonResourceURLs: ['/metrics'], verbs: ['get'] }];

/** The role with which the operator checks its scrapers, and an unbound role that lets an account scrape. */
export function metricsRoles(target: InstallationTarget): KubernetesObject[] {
  const { auth, reader } = metricsRoleNamesOf(target);
  const reading = roleObjects(target, { name: reader }, SCRAPER_RULES);
  return [
    ...roleObjects(target, { name: auth }, SECURE_METRICS_RULES),
    ...reading.filter(({ kind }) => kind === 'ClusterRole'),
  ];
}
