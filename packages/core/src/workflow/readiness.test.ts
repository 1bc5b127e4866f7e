import { expect, test } from '@jest/globals';
import { isDeleted, isReady } from './readiness.ts';

const API_VERSIONS = { Job: 'batch/v1', Ingress: 'networking.k8s.io/v1', Database: 'example.com/v1' };
const objectOf = (kind, spec, status, metadata = {}) => ({
  apiVersion: API_VERSIONS[kind] ?? (/Deployment|Set$/.test(kind) ? 'apps/v1' : 'v1'),
  kind,
  metadata: { name: 'a', generation: 2, ...metadata },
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
  ['Job', {}, saying('Failed', 'True', { reason: 'BackoffLimitExceeded' }), 'BackoffLimitExceeded'],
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
  ['Database', {}, saying('Stalled', 'True'), 'Stalled is True'],
])('judges a %s with spec %j and status %j', (kind, spec, status, message) => {
  expect(isReady(objectOf(kind, spec, status))).toEqual({ met: message === undefined, message });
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
