// "helm upgrade --reuse-values" ignores the defaults of the new chart. So every value that is added here defaults to
// empty, and the templates hold the real defaults and work without the value.
import type { Container, Deployment } from '@steersman/core/kinds';
import * as z from 'zod';
import { toYaml } from '../../yaml-output.ts';

const object = z.looseObject({});
const objects = z.array(object);
const named = z.array(z.looseObject({ name: z.string().min(1) }));
const texts = z.record(z.string(), z.string());
const feature = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.strictObject({ enabled: z.boolean(), ...shape }).partial();

type Values = Record<string, [schema: z.ZodType, initial: unknown, description: string]>;

function valuesOf({ spec }: Deployment): Values {
  const [{ image, resources }] = (spec?.template.spec?.containers ?? []) as [Container];
  return {
    image: [z.string().regex(/^\S+$/), image, "The operator's image."],
    imagePullSecrets: [named, [], 'The Secrets for pulling it, each as { name }.'],
    replicas: [
      z.int().min(0),
      spec?.replicas,
      'How many pods run. They elect a leader, or divide the shards.',
    ],
    resources: [object, resources, "A CPU limit can delay the renewal of the operator's Lease."],
    watchNamespaces: [
      z.array(z.string().regex(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/)),
      [],
      "The controllers watch only these namespaces, and get Roles there. If empty, the operator's code decides.",
    ],
    env: [
      z.record(
        z.string().regex(/^[-._a-zA-Z][-._a-zA-Z0-9]*$/),
        z.union([z.string(), z.strictObject({ valueFrom: object })]),
      ),
      {},
      'Environment variables by name, each as text or as { valueFrom }.',
    ],
    envFrom: [objects, [], 'Further Secrets and ConfigMaps whose keys become variables.'],
    volumes: [named, [], 'Further volumes of the pods.'],
    volumeMounts: [named, [], 'Where the container mounts them.'],
    podAnnotations: [texts, {}, 'Annotations of the pods.'],
    podLabels: [texts, {}, 'Further labels of the pods.'],
    podSecurityContext: [
      object,
      {},
      "Merged over the pod's, which passes the restricted Pod Security level.",
    ],
    securityContext: [object, {}, "Merged over the container's, which passes that level too."],
    nodeSelector: [texts, {}, 'The labels of the nodes that may run the pods.'],
    tolerations: [objects, [], 'The taints that the pods tolerate.'],
    affinity: [object, {}, "The pods' affinity and anti-affinity."],
    topologySpreadConstraints: [objects, [], "One without a labelSelector gets that of the operator's pods."],
    priorityClassName: [z.string(), '', "The pods' PriorityClass."],
    serviceAccount: [
      z.strictObject({ annotations: texts }).partial(),
      { annotations: {} },
      "Annotations of the operator's account, such as those for a cloud's workload identity.",
    ],
    podDisruptionBudget: [
      feature({ maxUnavailable: z.union([z.int().min(0), z.string().regex(/^[0-9]+%$/)]) }),
      { enabled: false, maxUnavailable: 1 },
      'Limits how many pods are evicted at once.',
    ],
    networkPolicy: [
      feature({ metricsFrom: objects, egress: objects }),
      { enabled: false, metricsFrom: [], egress: [] },
      'Admits only calls of webhooks, and scrapes by the peers in metricsFrom. Rules in egress limit the way out.',
    ],
    secureMetrics: [
      feature({ certificateSecret: z.string() }),
      { enabled: false, certificateSecret: '' },
      'Serves /metrics over TLS, to those whom RBAC allows. The Secret has tls.crt, tls.key and ca.crt.',
    ],
    serviceMonitor: [
      feature({ labels: texts, interval: z.string().regex(/^([0-9]+(ms|[smh]))*$/) }),
      { enabled: false, labels: {}, interval: '' },
      'Has the Prometheus Operator scrape each pod.',
    ],
    prometheusRule: [
      feature({ labels: texts }),
      { enabled: false, labels: {} },
      'Gives alert rules to the Prometheus Operator.',
    ],
    grafanaDashboard: [
      feature({ labels: texts }),
      { enabled: false, labels: {} },
      "A ConfigMap with a dashboard. Without labels it has grafana_dashboard, which Grafana's sidecar looks for.",
    ],
  };
}

/** A chart's `values.yaml` and `values.schema.json`. */
export function valueFilesOf(deployment: Deployment): Record<string, string> {
  const values = Object.entries(valuesOf(deployment));
  const shape = Object.fromEntries(values.map(([name, [schema, , text]]) => [name, schema.describe(text)]));
  // A parent chart passes `global` to its subcharts, and mostly switches them with `enabled`.
  const schema = z.strictObject({ ...shape, global: object, enabled: z.boolean() }).partial();
  return {
    'values.yaml': values
      .map(([name, [, initial, text]]) => `\n# ${text}\n${toYaml({ [name]: initial })}`)
      .join(''),
    'values.schema.json': `${JSON.stringify(z.toJSONSchema(schema, { target: 'draft-7' }), undefined, 2)}\n`,
  };
}

/** The condition that a feature's `enabled` is true. The parentheses let the whole feature be absent. */
export function isEnabled(name: string): string {
  return `(.Values.${name}).enabled`;
}
