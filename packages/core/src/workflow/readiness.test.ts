import { expect, test } from '@jest/globals';
import { isDeleted, isReady } from './readiness.ts';

const API_VERSIONS = Object.fromEntries(
  Object.entries({
    batch: ['Job'],
    'networking.k8s.io': ['Ingress'],
    'certificates.k8s.io': ['PodCertificateRequest'],
    'storagemigration.k8s.io': ['StorageVersionMigration'],
    'example.com': ['Database'],
    'gateway.networking.k8s.io': [
      'Gateway',
      'GatewayClass',
      'HTTPRoute',
      'ReferenceGrant',
      'BackendTLSPolicy',
    ],
    'cert-manager.io': ['Certificate', 'CertificateRequest', 'Issuer'],
    'snapshot.storage.k8s.io': ['VolumeSnapshot'],
    'monitoring.coreos.com': ['ServiceMonitor'],
  }).flatMap(([group, kinds]) => kinds.map((kind) => [kind, `${group}/v1`])),
);
const objectOf = (kind, spec, status, metadata = {}) => ({
  apiVersion: API_VERSIONS[kind] ?? (/Deployment|Set$/.test(kind) ? 'apps/v1' : 'v1'),
  kind,
  metadata: { name: 'a', namespace: 'shop', generation: 2, ...metadata },
  spec,
  status,
});
const saying = (type, status, rest = {}) => ({ conditions: [{ type, status, ...rest }] });
const two = { replicas: 2 };
const rolledOut = {
  observedGeneration: 2,
  replicas: 2,
  updatedReplicas: 2,
  readyReplicas: 2,
  availableReplicas: 2,
};
const daemons = {
  observedGeneration: 2,
  desiredNumberScheduled: 2,
  updatedNumberScheduled: 2,
  numberAvailable: 2,
};
const address = { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } };
const UNSEEN = 'its controller has not seen the latest change yet';
const all = (...statuses) => ({ conditions: statuses.flatMap(({ conditions }) => conditions) });
const asking = (storage) => ({ resources: { requests: { storage } } });
const holding = (storage) => ({ phase: 'Bound', capacity: { storage } });
const stuckIn = (reason) => ({ containerStatuses: [{ name: 'db', state: { waiting: { reason } } }] });
const accepted = saying('Accepted', 'True');
const refused = saying('Accepted', 'False', { reason: 'NotAllowedByListeners' });
const programmed = all(accepted, saying('Programmed', 'True'));
const toGateways = (...names) => ({ parentRefs: names.map((name) => ({ name })) });
const parents = (byName) => ({
  parents: Object.entries(byName).map(([name, status]) => ({
    parentRef: { kind: 'Gateway', namespace: 'shop', name },
    ...status,
  })),
});

test.each([
  ['Deployment', two, rolledOut, undefined],
  ['Deployment', { replicas: 0 }, { observedGeneration: 2 }, undefined],
  ['Deployment', two, { ...rolledOut, observedGeneration: 1 }, UNSEEN],
  ['Deployment', two, { ...rolledOut, updatedReplicas: 1 }, '1 of 2 replicas are updated'],
  ['Deployment', two, { ...rolledOut, availableReplicas: 1 }, '1 of 2 replicas are available'],
  ['Deployment', two, { ...rolledOut, replicas: 4 }, '2 old replicas are still running'],
  [
    'Deployment',
    two,
    { ...rolledOut, ...saying('Progressing', 'False', { message: 'timed out' }) },
    'timed out',
  ],
  ['StatefulSet', two, { ...rolledOut, readyReplicas: 1 }, '1 of 2 replicas are ready'],
  [
    'StatefulSet',
    { ...two, updateStrategy: { rollingUpdate: { partition: 1 } } },
    { ...rolledOut, updatedReplicas: 1 },
    undefined,
  ],
  [
    'StatefulSet',
    { ...two, updateStrategy: { type: 'OnDelete' } },
    { ...rolledOut, updatedReplicas: 0 },
    undefined,
  ],
  ['DaemonSet', {}, daemons, undefined],
  ['DaemonSet', {}, { ...daemons, numberAvailable: 1 }, '1 of 2 replicas are available'],
  ['Job', {}, saying('Complete', 'True'), undefined],
  ['Pod', {}, { phase: 'Succeeded' }, undefined],
  ['Pod', {}, { phase: 'Running' }, 'it is not ready yet'],
  ['Service', { type: 'ClusterIP' }, {}, undefined],
  ['Service', { type: 'LoadBalancer' }, {}, 'it has no address yet'],
  ['Ingress', {}, address, undefined],
  ['ConfigMap', undefined, undefined, undefined],
  ['Database', {}, undefined, 'it has no status yet'],
  ['Database', {}, saying('Ready', 'True'), undefined],
  ['Database', {}, saying('Ready', 'True', { observedGeneration: 1 }), UNSEEN],
  ['Database', {}, saying('Ready', 'False', { message: 'restoring' }), 'restoring'],
  ['Database', {}, { conditions: 'fine' }, undefined],
  ['PersistentVolumeClaim', asking('1024Mi'), holding('1Gi'), undefined],
  ['PersistentVolumeClaim', asking('1Gi'), holding('4Gi'), undefined],
  ['PersistentVolumeClaim', asking('2Gi'), holding('1Gi'), 'it is still growing from 1Gi to 2Gi'],
  [
    'PersistentVolumeClaim',
    asking('2Gi'),
    { ...holding('1Gi'), ...saying('FileSystemResizePending', 'True') },
    'its file system grows from 1Gi to 2Gi once a Pod mounts it',
  ],
  ['Pod', {}, stuckIn('ContainerCreating'), 'it is not ready yet'],
  ['Gateway', {}, saying('Accepted', 'Unknown', { reason: 'Pending' }), 'it is not accepted yet'],
  ['Gateway', {}, accepted, 'it is not programmed yet'],
  ['Gateway', {}, programmed, undefined],
  [
    'Gateway',
    {},
    {
      ...programmed,
      listeners: [{ name: 'tls', ...saying('ResolvedRefs', 'False', { message: 'no key' }) }],
    },
    'listener "tls": no key',
  ],
  ['StorageVersionMigration', {}, saying('Running', 'True'), 'it has not finished yet'],
  ['StorageVersionMigration', {}, saying('Succeeded', 'True'), undefined],
  ['PodCertificateRequest', {}, {}, 'it is not issued yet'],
  ['PodCertificateRequest', {}, saying('Issued', 'True'), undefined],
  ['GatewayClass', {}, accepted, undefined],
  ['ReferenceGrant', {}, undefined, undefined],
  ['HTTPRoute', toGateways('a'), undefined, 'parent "a": it is not accepted yet'],
  ['HTTPRoute', toGateways('a', 'b'), parents({ a: accepted }), 'parent "b": it is not accepted yet'],
  ['HTTPRoute', toGateways('a'), parents({ left: refused, a: accepted }), undefined],
  [
    'HTTPRoute',
    toGateways('a'),
    parents({ a: saying('Accepted', 'False', { observedGeneration: 1 }) }),
    `parent "a": ${UNSEEN}`,
  ],
  ['BackendTLSPolicy', {}, { ancestors: [accepted] }, undefined],
  ['BackendTLSPolicy', {}, undefined, 'it is not accepted yet'],
  ['Certificate', {}, saying('Issuing', 'True'), 'it is not ready yet'],
  ['Certificate', {}, saying('Ready', 'True', { observedGeneration: 1 }), UNSEEN],
  ['Certificate', {}, all(saying('Ready', 'True'), saying('Issuing', 'False')), undefined],
  ['CertificateRequest', {}, saying('Approved', 'True'), 'it is not ready yet'],
  ['Issuer', {}, { acme: {} }, 'it is not ready yet'],
  ['VolumeSnapshot', {}, undefined, 'it is not ready to use yet'],
  ['VolumeSnapshot', {}, { readyToUse: true }, undefined],
  ['ServiceMonitor', {}, undefined, undefined],
])('judges a %s with spec %j and status %j', (kind, spec, status, message) => {
  expect(isReady(objectOf(kind, spec, status))).toEqual({ met: message === undefined, message });
});

test.each([
  ['Job', {}, saying('Failed', 'True', { reason: 'BackoffLimitExceeded' }), 'BackoffLimitExceeded'],
  ['Job', {}, saying('FailureTarget', 'True', { reason: 'DeadlineExceeded' }), 'DeadlineExceeded'],
  [
    'Deployment',
    two,
    { ...rolledOut, ...saying('Progressing', 'False', { reason: 'ProgressDeadlineExceeded' }) },
    'ProgressDeadlineExceeded',
  ],
  ['StorageVersionMigration', {}, saying('Failed', 'True', { message: 'no such kind' }), 'no such kind'],
  ['PodCertificateRequest', {}, saying('Denied', 'True', { message: 'by policy' }), 'by policy'],
  ['Pod', {}, { phase: 'Failed', reason: 'Evicted' }, 'Evicted'],
  ['Pod', {}, stuckIn('CrashLoopBackOff'), 'the container "db" keeps crashing'],
  ['Pod', {}, stuckIn('ErrImagePull'), 'the container "db" cannot pull its image'],
  ['PersistentVolumeClaim', {}, { phase: 'Lost' }, 'its volume has been lost'],
  [
    'PersistentVolumeClaim',
    asking('2Gi'),
    { ...holding('1Gi'), allocatedResourceStatuses: { storage: 'ControllerResizeInfeasible' } },
    'its volume cannot grow from 1Gi to 2Gi',
  ],
  ['HTTPRoute', toGateways('a', 'b'), parents({ b: refused }), 'parent "b": NotAllowedByListeners'],
  ['Certificate', {}, all(saying('Ready', 'False'), saying('Issuing', 'False', { message: 'no' })), 'no'],
  ['CertificateRequest', {}, saying('Denied', 'True', { message: 'by policy' }), 'by policy'],
  ['Database', {}, saying('Stalled', 'True'), 'Stalled is True'],
  ['Database', {}, saying('Ready', 'False', { reason: 'DependentFailed' }), 'DependentFailed'],
])('tells that a %s with spec %j and status %j has failed', (kind, spec, status, cause) => {
  expect(isReady(objectOf(kind, spec, status))).toEqual({
    met: false,
    failed: true,
    message: `it has failed: ${cause}`,
  });
});

test('reports the failure among many, though another object comes first and is waiting', () => {
  const broken = objectOf('Job', {}, saying('Failed', 'True', { message: 'no' }), { name: 'b' });
  expect(isReady([objectOf('Job'), broken])).toMatchObject({ failed: true, message: 'b: it has failed: no' });
});

test('judges what is missing, leaving, or one of many', () => {
  const leaving = objectOf('ConfigMap', {}, {}, { name: 'b', deletionTimestamp: '2030-01-01T00:00:00Z' });
  expect(isReady(undefined).met).toBe(false);
  expect(isReady([]).met).toBe(true);
  expect(isReady([objectOf('ConfigMap'), leaving])).toEqual({
    met: false,
    message: 'b: it is being deleted',
  });
  expect([undefined, [], leaving, [leaving]].map((left) => isDeleted(left).met)).toEqual([
    true,
    true,
    false,
    false,
  ]);
});
