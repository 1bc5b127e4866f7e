import type { InstallationTarget } from '@steersman/core';
import type { Description } from '@steersman/core/tooling';
import { metricsPortName } from './monitoring.ts';
import { action, literal, optional, value, when, type Documents } from './template.ts';
import { isEnabled } from './values.ts';

/** The optional PodDisruptionBudget and NetworkPolicy. */
export function policiesTemplate(description: Description, target: InstallationTarget): Documents {
  const { name, namespace, podLabels: labels } = target;
  const metadata = { name, namespace, labels };
  const objectOf = (apiVersion: string, kind: string, spec: object) => ({ apiVersion, kind, metadata, spec });
  const budget = objectOf('policy/v1', 'PodDisruptionBudget', {
    selector: { matchLabels: labels },
    maxUnavailable: value('dig "maxUnavailable" 1 .Values.podDisruptionBudget'),
    // Otherwise an operator that keeps crashing would block the draining of its node.
    unhealthyPodEvictionPolicy: 'AlwaysAllow',
  });
  // No selector can name the API server, so the ports of webhooks are open to all. Probes come from the pod's own
  // node, which a policy never blocks.
  const served = description.ports.map(({ containerPort }) => ({ ports: [{ port: containerPort }] }));
  const scraped = {
    ports: [{ port: metricsPortName(description) }],
    from: value('.Values.networkPolicy.metricsFrom'),
  };
  const policy = objectOf('networking.k8s.io/v1', 'NetworkPolicy', {
    podSelector: { matchLabels: labels },
    policyTypes: ['Ingress', ...when('.Values.networkPolicy.egress', ['Egress'])],
    ingress: [...served, ...when('.Values.networkPolicy.metricsFrom', [scraped])],
    egress: optional('.Values.networkPolicy.egress'),
  });
  const blocked =
    'The NetworkPolicy would block the ServiceMonitor. Name Prometheus in networkPolicy.metricsFrom.';
  return [
    ...when(isEnabled('podDisruptionBudget'), [budget]),
    ...when(isEnabled('networkPolicy'), [
      ...when(`and ${isEnabled('serviceMonitor')} (not .Values.networkPolicy.metricsFrom)`, [
        action(`fail ${literal(blocked)}`),
      ]),
      policy,
    ]),
  ];
}
