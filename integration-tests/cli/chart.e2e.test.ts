import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from '@jest/globals';
import {
  ClusterRole,
  CustomResourceDefinition,
  Deployment,
  NetworkPolicy,
  PodDisruptionBudget,
  Role,
  ServiceAccount,
  SubjectAccessReview,
} from '@steersman/core/kinds';
import { eventually, findPrograms } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { parse, parseAllDocuments } from 'yaml';
import { toYaml } from '../../packages/cli/src/yaml-output.ts';
import { fixture, generate, output, run, useFolder } from './command.fixture.ts';
import { TRICKY } from './shop.fixture.ts';

const env = useTestCluster();
const folder = useFolder();
const chart = join(folder.path, 'kiosk');
const KIOSK = ['manifests', fixture('kiosk'), '--name', 'kiosk', '--env', 'COLOUR=red'];
let helm: string;
let vault: string;

beforeAll(async () => {
  ({ helm } = await findPrograms({ name: 'helm-4', programs: ['helm'], conda: ['kubernetes-helm=4'] }));
  vault = await env.cluster.createNamespace();
  await generate([...KIOSK, '--env', `VAULT=${vault}`, '--helm', '-o', chart]);
}, 300_000);

let files = 0;
const valuesFile = (values: object) => folder.write(`values-${files++}.yaml`, toYaml(values));
const template = (values: object) => run(helm, ['template', chart, '-n', '2024', '-f', valuesFile(values)]);
const objectsIn = (text: string): any[] => parseAllDocuments(text).flatMap((each) => each.toJS() ?? []);
const find = (objects: any[], kind: string) => objects.find((object) => object.kind === kind);
const rolesIn = (objects: any[]) =>
  objects
    .filter(({ kind }) => kind.includes('Role'))
    .flatMap(({ kind, metadata, rules = [undefined] }) =>
      rules.flatMap((rule: any) =>
        (rule?.resources ?? ['']).flatMap((resource: string) =>
          (rule?.verbs ?? ['']).map(
            (verb: string) => `${kind} ${metadata.namespace}/${metadata.name} ${verb} ${resource}`,
          ),
        ),
      ),
    )
    .toSorted((a, b) => a.localeCompare(b));

test('Helm installs it, upgrades it with no needless rollout, applies every value, and uninstalls it', async () => {
  const { client, namespace } = env;
  const release = (...parameters: string[]) =>
    output(helm, [...parameters, '-n', namespace, '--kubeconfig', env.cluster.kubeConfigPath]);
  const may = async (verb: string, resource: string, place?: string, group = '') => {
    const user = `system:serviceaccount:${namespace}:kiosk`;
    const resourceAttributes = { verb, resource, group, namespace: place };
    return (await client.create(SubjectAccessReview, { spec: { user, resourceAttributes } })).status?.allowed;
  };

  // The charts of earlier releases had three values, and --reuse-values keeps it at those.
  const earlier = join(folder.path, 'earlier');
  cpSync(chart, earlier, { recursive: true });
  const { image, replicas, resources } = parse(readFileSync(join(chart, 'values.yaml'), 'utf8'));
  writeFileSync(join(earlier, 'values.yaml'), toYaml({ image, replicas, resources }));
  await release('install', 'kiosk', earlier);
  await eventually(async () => expect(await may('list', 'services')).toBe(true));
  await release('upgrade', 'kiosk', chart);
  expect((await client.get(Deployment, 'kiosk'))?.metadata.generation).toBe(1);

  const scheduling = {
    imagePullSecrets: [{ name: 'registry' }],
    nodeSelector: { spot: 'true' },
    tolerations: [{ key: 'spot', operator: 'Exists', effect: 'NoExecute', tolerationSeconds: 1_000_000 }],
    affinity: {
      podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: 'zone' }] },
    },
    priorityClassName: 'high',
  };
  const spread = { maxSkew: 1, topologyKey: 'zone', whenUnsatisfiable: 'DoNotSchedule' };
  const valueFrom = { secretKeyRef: { name: 'keys', key: 'token' } };
  const prometheus = [{ namespaceSelector: { matchLabels: { team: 'monitoring' } } }];
  const values = {
    ...scheduling,
    replicas: 0,
    topologySpreadConstraints: [spread],
    watchNamespaces: [namespace, vault, namespace],
    env: { COLOUR: '$(blue)', TOKEN: { valueFrom } },
    envFrom: [{ configMapRef: { name: 'settings' } }],
    volumes: [{ name: 'cache', emptyDir: {} }],
    volumeMounts: [{ name: 'cache', mountPath: '/cache' }],
    podAnnotations: { note: '{{ .Release.Name }}' },
    podLabels: { tier: '1' },
    podSecurityContext: { fsGroup: 1_000_000 },
    securityContext: { readOnlyRootFilesystem: false },
    serviceAccount: { annotations: { role: 'kiosk' } },
    podDisruptionBudget: { enabled: true, maxUnavailable: 0 },
    networkPolicy: { enabled: true, metricsFrom: prometheus },
    secureMetrics: { enabled: true, certificateSecret: 'metrics-tls' },
    grafanaDashboard: { enabled: true },
  };
  await release('upgrade', 'kiosk', chart, '-f', valuesFile(values));
  const labels = { 'app.kubernetes.io/name': 'kiosk' };
  expect((await client.get(Deployment, 'kiosk'))?.spec?.template).toMatchObject({
    metadata: { labels: { ...labels, tier: '1' }, annotations: values.podAnnotations },
    spec: {
      ...scheduling,
      topologySpreadConstraints: [{ ...spread, labelSelector: { matchLabels: labels } }],
      securityContext: { runAsNonRoot: true, fsGroup: 1_000_000 },
      volumes: [{ name: 'tmp' }, { name: 'cache' }, { secret: { secretName: 'metrics-tls' } }],
      containers: [
        {
          securityContext: { readOnlyRootFilesystem: false, allowPrivilegeEscalation: false },
          ports: [{ name: 'http' }, { name: 'webhooks' }, { name: 'https-metrics', containerPort: 8443 }],
          volumeMounts: [{ name: 'tmp' }, { name: 'cache' }, { mountPath: '/var/run/metrics-certificate' }],
          envFrom: values.envFrom,
          env: expect.arrayContaining([
            { name: 'STEERSMAN_NAMESPACES', value: values.watchNamespaces.join(',') },
            { name: 'COLOUR', value: '$$(blue)' },
            { name: 'TOKEN', valueFrom },
            { name: 'STEERSMAN_SECURE_METRICS', value: 'true' },
            { name: 'STEERSMAN_SECURE_METRICS_CERTIFICATE_FOLDER', value: '/var/run/metrics-certificate' },
          ]),
        },
      ],
    },
  });
  expect((await client.get(ServiceAccount, 'kiosk'))?.metadata.annotations).toMatchObject({ role: 'kiosk' });
  expect((await client.get(PodDisruptionBudget, 'kiosk'))?.spec?.maxUnavailable).toBe(0);
  expect((await client.get(NetworkPolicy, 'kiosk'))?.spec).toMatchObject({
    policyTypes: ['Ingress'],
    ingress: [{ ports: [{ port: 9443 }] }, { ports: [{ port: 'https-metrics' }], from: prometheus }],
  });
  await eventually(async () =>
    expect({
      everywhere: await may('list', 'services'),
      watched: await may('list', 'services', namespace),
      watchedAndNamed: [await may('list', 'services', vault), await may('get', 'secrets', vault)],
      unnamed: await may('get', 'secrets', namespace),
      reviews: await may('create', 'tokenreviews', undefined, 'authentication.k8s.io'),
    }).toEqual({
      everywhere: false,
      watched: true,
      watchedAndNamed: [true, true],
      unnamed: false,
      reviews: true,
    }),
  );

  await release('uninstall', 'kiosk');
  const ours = { allNamespaces: true, labelSelector: 'app.kubernetes.io/name=kiosk' };
  expect([await client.list(ClusterRole, ours), await client.list(Role, ours)]).toEqual([[], []]);
  expect(await client.get(CustomResourceDefinition, 'kiosks.chart.cli.test')).toBeDefined();
  await client.delete(CustomResourceDefinition, 'kiosks.chart.cli.test');
}, 120_000);

test.each([[['east']], [['east', '1']]])(
  'watching %j gives the roles of STEERSMAN_NAMESPACES',
  async (watched) => {
    const variables = ['--env', `VAULT=${vault}`, '--env', `STEERSMAN_NAMESPACES=${watched.join(',')}`];
    const [plain, { stdout }] = await Promise.all([
      generate([...KIOSK, '-n', '2024', ...variables, '--env', 'STEERSMAN_SECURE_METRICS=true']),
      template({ watchNamespaces: watched, secureMetrics: { enabled: true } }),
    ]);
    const roles = rolesIn(objectsIn(stdout));
    expect(roles).toEqual(rolesIn(objectsIn(plain)));
    expect(roles.includes('Role east/2024:kiosk patch services')).toBe(watched.length > 1);
  },
);

test('values stay text, and Prometheus is pointed at the port and the job that the alerts expect', async () => {
  const texts = Object.fromEntries(
    [...TRICKY, '<no value>', '\n---\n', '\u007f'].map((text, at) => [`T${at}`, text]),
  );
  const { stdout, stderr } = await template({
    env: texts,
    podAnnotations: texts,
    watchNamespaces: ['all'],
    secureMetrics: { enabled: true, certificateSecret: 'tls' },
    serviceMonitor: { enabled: true, labels: { release: 'prometheus' } },
    prometheusRule: { enabled: true },
    grafanaDashboard: { enabled: true },
  });
  expect(stderr).toBe('');
  expect(stdout).not.toMatch(/[\u007f\u0085\u2028]/);
  const objects = objectsIn(stdout);
  const { metadata, spec } = find(objects, 'Deployment').spec.template;
  expect(metadata.annotations).toEqual(texts);
  const variables = Object.fromEntries(spec.containers[0].env.map(({ name, value }: any) => [name, value]));
  expect(variables).toMatchObject({ ...texts, STEERSMAN_NAMESPACES: 'all,' });

  const service = objects.find((object) => object.metadata.name === 'kiosk-metrics');
  expect(service.spec.ports).toEqual([{ name: 'metrics', port: 8443, targetPort: 'https-metrics' }]);
  const monitor = find(objects, 'ServiceMonitor');
  expect(monitor.metadata.labels.release).toBe('prometheus');
  expect(monitor.spec).toMatchObject({
    selector: { matchLabels: service.metadata.labels },
    endpoints: [{ port: 'metrics', scheme: 'https', tlsConfig: { serverName: 'kiosk-metrics.2024.svc' } }],
  });
  const [down, leaderless] = find(objects, 'PrometheusRule').spec.groups[0].rules;
  expect(down.expr).toContain(`job="${service.metadata.labels[monitor.spec.jobLabel]}",namespace="2024"`);
  expect(leaderless.annotations.summary).toContain('{{ $labels.name }}');
  expect(JSON.parse(find(objects, 'ConfigMap').data['kiosk.2024.json']).title).toBe('kiosk (2024)');
});

test.each([
  [{ toleration: [] }, /toleration/],
  [{ watchNamespaces: ['a,b'] }, /watchNamespaces/],
  [{ env: { VERSION: 1.1 } }, /VERSION/],
  [{ env: { STEERSMAN_LEADER_ELECTION: 'false' } }, /env.STEERSMAN_LEADER_ELECTION cannot be set/],
  [{ podLabels: { 'app.kubernetes.io/name': 'other' } }, /podLabels cannot set/],
  [{ secureMetrics: { certificateSecret: 'tls' } }, /Set secureMetrics.enabled too/],
  [{ networkPolicy: { enabled: true }, serviceMonitor: { enabled: true } }, /networkPolicy.metricsFrom/],
])('refuses %j', async (values, message) => {
  expect(await template(values)).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
});
