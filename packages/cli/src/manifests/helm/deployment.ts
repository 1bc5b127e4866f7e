import type { Container, Deployment } from '@steersman/core/kinds';
import type { Description } from '@steersman/core/tooling';
import { NAME_LABEL } from '../../target.ts';
import { securePortOf } from '../metrics.ts';
import { isSecure } from './monitoring.ts';
import { action, literal, optional, range, value, when, type Documents } from './template.ts';
import { isEnabled } from './values.ts';

/** The variables that the roles, the ports or the grace period were derived from, so that `env` must not set them. */
const DERIVED_FROM = [
  '(LEADER_ELECTION|SHARDING)(_LEASE_NAME|_LEASE_NAMESPACE)?',
  '(CONTROLLER_.+_)?NAMESPACE(S|_SELECTOR)',
  'PORT|HOST|METRICS|SECURE_METRICS.*|SHUTDOWN_TIMEOUT',
];
const FIXED_VARIABLES = `^(OPERATOR_NAME|STEERSMAN_(${DERIVED_FROM.join('|')}))$`;
const CERTIFICATE_VARIABLE = 'STEERSMAN_SECURE_METRICS_CERTIFICATE_FOLDER';
const CERTIFICATE = {
  name: 'metrics-certificate',
  mountPath: '/var/run/metrics-certificate',
  readOnly: true,
};

/** The Deployment as a template. With the default values it renders as `deployment`, so that no pod restarts. */
export function deploymentTemplate(deployment: Deployment, description: Description): Documents {
  const { spec } = deployment;
  const pod = spec?.template.spec;
  const [container] = (pod?.containers ?? []) as [Container];
  const hasCertificate = `and ${isSecure(description)} (.Values.secureMetrics).certificateSecret`;
  const secretName = value('.Values.secureMetrics.certificateSecret');
  const ifAdded = <T>(item: T): (T | string)[] =>
    description.secureMetricsPort === undefined ? when(isEnabled('secureMetrics'), [item]) : [];
  const operator = {
    ...container,
    image: value('.Values.image'),
    env: [
      ...variablesOf(container),
      ...ifAdded({ name: 'STEERSMAN_SECURE_METRICS', value: 'true' }),
      ...when(hasCertificate, [{ name: CERTIFICATE_VARIABLE, value: CERTIFICATE.mountPath }]),
    ],
    envFrom: optional(`concat ${literal(container.envFrom ?? [])} (.Values.envFrom | default list)`),
    ports: [...(container.ports ?? []), ...ifAdded(securePortOf(description))],
    resources: value('.Values.resources'),
    securityContext: mergedOver(container.securityContext, 'securityContext'),
    volumeMounts: [
      ...extended(container.volumeMounts, 'volumeMounts'),
      ...when(hasCertificate, [CERTIFICATE]),
    ],
  };
  const template = {
    metadata: {
      labels: mergedOver(spec?.template.metadata?.labels, 'podLabels'),
      annotations: optional('.Values.podAnnotations'),
    },
    spec: {
      ...pod,
      securityContext: mergedOver(pod?.securityContext, 'podSecurityContext'),
      containers: [operator],
      volumes: [
        ...extended(pod?.volumes, 'volumes'),
        ...when(hasCertificate, [{ name: CERTIFICATE.name, secret: { secretName } }]),
      ],
      ...Object.fromEntries(
        ['imagePullSecrets', 'nodeSelector', 'tolerations', 'affinity', 'priorityClassName'].map((field) => [
          field,
          optional(`.Values.${field}`),
        ]),
      ),
      topologySpreadConstraints: optional('$constraints'),
    },
  };
  return [
    ...checks(),
    action('$constraints := list'),
    // A constraint without a selector counts no pods, and so would spread nothing.
    ...range('.Values.topologySpreadConstraints', [
      action(`$selector := .labelSelector | default ${literal(spec?.selector)}`),
      action('$constraints = append $constraints (set (deepCopy .) "labelSelector" $selector)'),
    ]),
    { ...deployment, spec: { ...spec, replicas: value('.Values.replicas'), template } },
  ];
}

function mergedOver(generated: object | undefined, name: string): string {
  return value(`mergeOverwrite ${literal(generated ?? {})} (.Values.${name} | default dict)`);
}

function extended(generated: readonly object[] = [], name: string): Documents {
  return [...generated, ...range(`.Values.${name}`, [value('.')])];
}

/** The generated variables keep their order. One that a value sets is left out, since a name may occur only once. */
function variablesOf({ env = [] }: Container): Documents {
  const isKept = (name: string): string | true => {
    if (name === 'STEERSMAN_NAMESPACES') return 'not .Values.watchNamespaces';
    if (name === CERTIFICATE_VARIABLE) return 'not (.Values.secureMetrics).certificateSecret';
    return new RegExp(FIXED_VARIABLES).test(name) || `not (hasKey (.Values.env | default dict) "${name}")`;
  };
  // A comma at the end makes a list of a single namespace that is named "all" or "current".
  const namespaces = 'regexReplaceAll "^(all|current)$" (join "," .Values.watchNamespaces) "${1},"';
  // The kubelet expands $(NAME) and turns $$ into $. Doubling each $ keeps the text.
  const text = 'replace "$" "$$" $value';
  return [
    ...env.flatMap((variable) => when(isKept(variable.name), [variable])),
    ...when('.Values.watchNamespaces', [{ name: 'STEERSMAN_NAMESPACES', value: value(namespaces) }]),
    ...range('$name, $value := .Values.env', [
      ...when('kindIs "string" $value', [{ name: value('$name'), value: value(text) }]),
      ...when('kindIs "map" $value', [{ name: value('$name'), valueFrom: value('$value.valueFrom') }]),
    ]),
  ];
}

function checks(): Documents {
  const variable =
    'env.%s cannot be set, because other parts of the chart depend on it. Use the value watchNamespaces or ' +
    'secureMetrics, or generate the chart again with "steersman manifests --env".';
  const label = `podLabels cannot set ${NAME_LABEL}, by which the operator's pods are found. Leave it out.`;
  return [
    ...range(
      '$name, $_ := .Values.env',
      when(`regexMatch ${literal(FIXED_VARIABLES)} $name`, [
        action(`fail (printf ${literal(variable)} $name)`),
      ]),
    ),
    ...when(`hasKey (.Values.podLabels | default dict) "${NAME_LABEL}"`, [action(`fail ${literal(label)}`)]),
  ];
}
