/** Generators of valid desired states, with few enough values that two of them often meet in one field. */
import {
  ConfigMap,
  CronJob,
  DaemonSet,
  Deployment,
  HorizontalPodAutoscaler,
  Ingress,
  Job,
  NetworkPolicy,
  PodDisruptionBudget,
  Role,
  RoleBinding,
  Secret,
  Service,
  ServiceAccount,
  StatefulSet,
} from '@steersman/core/kinds';
import fc from 'fast-check';
import { foreignKind } from './harness.fixture.ts';

export const { type: Backup, crd: backupCrd } = foreignKind('Backup');
const text = { type: 'string' };
const target = { type: 'object', properties: { name: text, tier: { ...text, default: 'cold' } } };
Object.assign(backupCrd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties, {
  // One union is a rule, and the other a `oneOf`. The server words their refusals differently.
  storage: {
    type: 'object',
    properties: { bucket: target, disk: target },
    'x-kubernetes-validations': [{ rule: 'has(self.bucket) != has(self.disk)' }],
  },
  when: {
    type: 'object',
    properties: { cron: text, every: text },
    oneOf: [{ required: ['cron'] }, { required: ['every'] }],
  },
});

const oneOf = (...values) => fc.constantFrom(...values);
const all = (shape) => fc.record(shape, { noNullPrototype: true });
/** Each field is there half of the time. */
const some = (shape) =>
  merged(...Object.entries(shape).map(([key, value]) => fc.oneof(oneOf({}), all({ [key]: value }))));
const merged = (...parts) => fc.tuple(...parts).map((values) => Object.assign({}, ...values));
/** A list with at most one item from each generator. */
const listOf = (...items) =>
  fc.tuple(...items.map((item) => fc.option(item, { freq: 3 }))).map((list) => list.filter(Boolean));
const spec = (...parts) => all({ spec: merged(...parts) });

const map = some({ a: oneOf('x', 'y'), b: oneOf('x', 'y') });
const labels = { app: 'web' };
const selector = oneOf({ selector: { matchLabels: labels } });
const named = (name, rest) => merged(oneOf({ name }), rest);
const variable = oneOf(
  { value: 'x' },
  { valueFrom: { secretKeyRef: { name: 's', key: 'k' } } },
  { valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
);
const probe = oneOf({ httpGet: { port: 80 } }, { tcpSocket: { port: 80 } }, { exec: { command: ['true'] } });
const container = merged(
  all({ name: oneOf('web'), image: oneOf('web:1', 'web:2', 'web', 'host:5000/web:latest') }),
  some({
    env: listOf(named('A', variable), named('B', variable)),
    ports: listOf(named('http', all({ containerPort: oneOf(80, 8080) }))),
    readinessProbe: probe,
    resources: oneOf({ limits: { cpu: '1' } }, { requests: { cpu: '2' } }),
    args: oneOf(['a'], ['b', 'c']),
  }),
);
const volume = oneOf({}, { emptyDir: {} }, { configMap: { name: 'c' } }, { secret: { secretName: 's' } });
const template = (fixed = {}) =>
  all({
    template: all({
      metadata: oneOf({ labels }),
      spec: merged(
        oneOf(fixed),
        all({ containers: fc.tuple(container) }),
        oneOf({}, { serviceAccountName: 'a' }, { serviceAccountName: 'b' }, { serviceAccount: 'c' }),
        some({ volumes: listOf(named('v', volume)), nodeSelector: map, hostNetwork: oneOf(true) }),
      ),
    }),
  });
const jobTemplate = template({ restartPolicy: 'Never' });
const servicePorts = listOf(
  named('http', merged(all({ port: oneOf(80, 8080) }), some({ targetPort: oneOf('web', 3000) }))),
).map((ports) => [...ports, { name: 'dns', port: 53, protocol: 'UDP' }]);
const backend = oneOf(
  { service: { name: 'web', port: { number: 80 } } },
  { service: { name: 'web', port: { name: 'http' } } },
  { resource: { kind: 'Bucket', name: 'web' } },
);
const rules = oneOf([], [{}], [{ ports: [{ port: 53 }] }]);
const budget = oneOf(1, '50%');
const location = all({ name: oneOf('a', 'b') });

/** `isReplaced` marks the kinds in which two of the states can differ in an immutable field. */
export const KINDS = [
  {
    type: Deployment,
    states: spec(
      selector,
      template(),
      some({
        replicas: oneOf(0, 2),
        strategy: oneOf({ type: 'Recreate' }, { type: 'RollingUpdate' }, { rollingUpdate: { maxSurge: 2 } }),
      }),
    ),
  },
  {
    type: StatefulSet,
    hasSecretInput: true,
    states: spec(
      selector,
      template(),
      some({ updateStrategy: oneOf({ type: 'OnDelete' }, { rollingUpdate: { partition: 1 } }) }),
    ),
  },
  {
    type: DaemonSet,
    states: spec(
      selector,
      template(),
      some({ updateStrategy: oneOf({ type: 'OnDelete' }, { rollingUpdate: { maxUnavailable: 2 } }) }),
    ),
  },
  {
    type: CronJob,
    states: spec(all({ schedule: oneOf('@daily', '@hourly'), jobTemplate: spec(jobTemplate) })),
  },
  {
    type: Job,
    isReplaced: true,
    states: spec(
      oneOf({
        template: { spec: { restartPolicy: 'Never', containers: [{ name: 'web', image: 'web:1' }] } },
      }),
      some({ parallelism: oneOf(1, 2), backoffLimit: oneOf(1), suspend: oneOf(true) }),
    ),
  },
  {
    type: Service,
    isReplaced: true,
    states: spec(
      all({ ports: servicePorts, selector: oneOf(labels) }),
      oneOf(
        {},
        { clusterIP: 'None' },
        { ipFamilyPolicy: 'PreferDualStack' },
        { type: 'NodePort' },
        { type: 'LoadBalancer', externalTrafficPolicy: 'Local' },
        { type: 'ExternalName', externalName: 'example.com' },
      ),
      some({ sessionAffinity: oneOf('ClientIP', 'None') }),
    ),
  },
  { type: NetworkPolicy, states: spec(oneOf({ podSelector: {} }), some({ ingress: rules, egress: rules })) },
  {
    type: Ingress,
    states: spec(all({ defaultBackend: backend }), some({ ingressClassName: oneOf('a', 'b') })),
  },
  {
    type: PodDisruptionBudget,
    states: spec(selector, fc.oneof(all({ minAvailable: budget }), all({ maxUnavailable: budget }))),
  },
  {
    type: HorizontalPodAutoscaler,
    states: spec(
      oneOf({ scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } }),
      oneOf({ maxReplicas: 2 }, { minReplicas: 4, maxReplicas: 8 }),
      some({
        behavior: oneOf(
          { scaleUp: { selectPolicy: 'Min' } },
          { scaleDown: { stabilizationWindowSeconds: 9 } },
        ),
      }),
    ),
  },
  { type: ConfigMap, states: fc.oneof(all({ data: map }), oneOf({ binaryData: { a: 'eA==' } })) },
  { type: Secret, isReplaced: true, states: some({ stringData: map, type: oneOf('example.com/token') }) },
  { type: ServiceAccount, states: some({ imagePullSecrets: listOf(location), secrets: listOf(location) }) },
  {
    type: Role,
    states: some({
      rules: listOf(
        all({ apiGroups: oneOf(['']), resources: oneOf(['pods']), verbs: oneOf(['get'], ['list']) }),
      ),
    }),
  },
  {
    type: RoleBinding,
    isReplaced: true,
    states: merged(
      all({ roleRef: merged(oneOf({ apiGroup: 'rbac.authorization.k8s.io', kind: 'Role' }), location) }),
      some({ subjects: listOf(merged(oneOf({ kind: 'User' }), location)) }),
    ),
  },
  {
    type: Backup,
    // The editor takes over the only key of an object that is then desired as empty.
    examples: [
      {
        a: { spec: { free: { b: 'y' } } },
        edited: { spec: { free: { b: 'x' } } },
        choice: 2,
        b: { spec: { free: {} } },
      },
    ],
    states: spec(
      some({
        size: oneOf(1, 2),
        tags: oneOf(['a'], ['b', 'a']),
        parts: listOf(named('a', some({ value: oneOf('x', 'y') })), oneOf({ name: 'b' })),
        storage: fc.oneof(all({ bucket: location }), all({ disk: location })),
        free: map,
        when: oneOf({ cron: '@daily' }, { every: '1h' }),
      }),
    ),
  },
];
