import type { InstallationTarget } from '@steersman/core';
import type { Description } from '@steersman/core/tooling';
import { alertRulesOf } from '../../monitoring/alerts.ts';
import { dashboardOf } from '../../monitoring/dashboard.ts';
import { NAME_LABEL } from '../../target.ts';
import { metricsRoles, securePortOf } from '../metrics.ts';
import { action, literal, optional, value, when, type Documents } from './template.ts';
import { isEnabled } from './values.ts';

const PROMETHEUS_OPERATOR = 'monitoring.coreos.com/v1';

/** The condition that metrics are served securely. A value can turn that on, but not off against the code. */
export function isSecure({ secureMetricsPort }: Description): string {
  return secureMetricsPort === undefined ? isEnabled('secureMetrics') : 'true';
}

/** Stands for the name of the container's port that serves the metrics. */
export function metricsPortName(description: Description): string {
  return value(`${isSecure(description)} | empty | ternary "http" "${securePortOf(description).name}"`);
}

/** The optional objects through which the operator is scraped, alerted on and shown. */
export function monitoringTemplate(description: Description, target: InstallationTarget): Documents {
  const { name, namespace, podLabels } = target;
  const metadataWith = (objectName: string, labels: string): object => ({
    name: objectName,
    namespace,
    labels: value(`merge ${literal(podLabels)} (${labels})`),
  });
  const rules = {
    apiVersion: PROMETHEUS_OPERATOR,
    kind: 'PrometheusRule',
    metadata: metadataWith(name, '.Values.prometheusRule.labels | default dict'),
    spec: alertRulesOf(target),
  };
  const dashboard = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: metadataWith(
      `${name}-dashboard`,
      '.Values.grafanaDashboard.labels | default (dict "grafana_dashboard" "1")',
    ),
    // Grafana's sidecar puts the files of all namespaces into one folder.
    data: { [`${name}.${namespace}.json`]: JSON.stringify(dashboardOf(target)) },
  };
  const monitor = metadataWith(name, '.Values.serviceMonitor.labels | default dict');
  return [
    ...checks(description),
    ...when(isSecure(description), metricsRoles(target)),
    ...when(isEnabled('serviceMonitor'), scrapingOf(description, target, monitor)),
    ...when(isEnabled('prometheusRule'), [rules]),
    ...when(isEnabled('grafanaDashboard'), [dashboard]),
  ];
}

function checks(description: Description): Documents {
  const refuse = (condition: string, message: string) =>
    when(condition, [action(`fail ${literal(message)}`)]);
  if (!description.servesMetrics) {
    return refuse(
      `or ${isEnabled('serviceMonitor')} ${isEnabled('secureMetrics')}`,
      'serviceMonitor and secureMetrics need metrics, which the operator\'s option "metrics" or "port" turns off.',
    );
  }
  return refuse(
    `and (.Values.secureMetrics).certificateSecret (not ${isSecure(description)})`,
    'secureMetrics.certificateSecret has no effect by itself. Set secureMetrics.enabled too.',
  );
}

function scrapingOf(description: Description, target: InstallationTarget, metadata: object): Documents {
  const { namespace, podLabels } = target;
  const name = `${target.name}-metrics`;
  const labels = { ...podLabels, 'app.kubernetes.io/component': 'metrics' };
  const port = value(
    `${isSecure(description)} | empty | ternary ${description.port || 0} ${securePortOf(description).containerPort}`,
  );
  const service = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name, namespace, labels },
    spec: {
      clusterIP: 'None',
      selector: podLabels,
      ports: [{ name: 'metrics', port, targetPort: metricsPortName(description) }],
    },
  };
  const plain = { port: 'metrics', interval: optional('.Values.serviceMonitor.interval') };
  const secure = (tlsConfig: object): object => ({
    ...plain,
    scheme: 'https',
    bearerTokenFile: '/var/run/secrets/kubernetes.io/serviceaccount/token',
    tlsConfig,
  });
  const ca = { secret: { name: value('.Values.secureMetrics.certificateSecret'), key: 'ca.crt' } };
  const endpoints = [
    action(`if not ${isSecure(description)}`),
    plain,
    action('else if (.Values.secureMetrics).certificateSecret'),
    secure({ ca, serverName: `${name}.${namespace}.svc` }),
    action('else'),
    // Each pod has then made a certificate of its own, which nobody can verify.
    secure({ insecureSkipVerify: true }),
    action('end'),
  ];
  // The alert rules select on the job, which thus has the operator's name.
  const spec = { jobLabel: NAME_LABEL, selector: { matchLabels: labels }, endpoints };
  return [service, { apiVersion: PROMETHEUS_OPERATOR, kind: 'ServiceMonitor', metadata, spec }];
}
