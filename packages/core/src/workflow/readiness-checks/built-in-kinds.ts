import type { KubernetesObject } from '../../resource/object.ts';
import { parseQuantity } from '../../resource/quantity.ts';
import { field, valueAt } from '../../util/json.ts';
import {
  conditionIn,
  conditionMessage,
  failed,
  itemsOf,
  lacking,
  outdated,
  spec,
  status,
  textOf,
  type Check,
  type Checks,
} from './check.ts';

const count = (object: KubernetesObject, name: string): number => Number(status(object, name) ?? 0);
const replicasOf = (object: KubernetesObject): number => Number(spec(object, 'replicas') ?? 1);

function shortOf(object: KubernetesObject, name: string, wanted: number, what: string): string | false {
  return count(object, name) < wanted && `${count(object, name)} of ${wanted} replicas are ${what}`;
}

function surplus(object: KubernetesObject): string | false {
  const extra = count(object, 'replicas') - replicasOf(object);
  return extra > 0 && `${extra} old replicas are still running`;
}

const unobserved: Check = (object) => outdated(object, count(object, 'observedGeneration'));

const lacksAddress: Check = (object) =>
  !field(status(object, 'loadBalancer', 'ingress'), '0') && 'it has no address yet';

const replicaSet: Check = (object) =>
  unobserved(object) ||
  shortOf(object, 'availableReplicas', replicasOf(object), 'available') ||
  surplus(object);

const deployment: Check = (object) => {
  const stuck = conditionMessage(object, 'Progressing', 'False');
  const isPastDeadline = conditionIn(status(object), 'Progressing')?.reason === 'ProgressDeadlineExceeded';
  return (
    unobserved(object) ||
    (isPastDeadline ? failed(stuck) : stuck) ||
    shortOf(object, 'updatedReplicas', replicasOf(object), 'updated') ||
    replicaSet(object)
  );
};

/** The kubelet alternates between the first two of these, so they share their words and `Ready` stays as it is. */
const CONTAINER_FAILURES = new Map([
  ['ErrImagePull', 'cannot pull its image'],
  ['ImagePullBackOff', 'cannot pull its image'],
  ['ErrImageNeverPull', 'may not pull its image'],
  ['InvalidImageName', 'has an invalid image name'],
  ['CrashLoopBackOff', 'keeps crashing'],
]);

const pod: Check = (object) => {
  const phase = status(object, 'phase');
  if (phase === 'Succeeded') return undefined;
  if (phase === 'Failed')
    return failed(textOf(status(object, 'message') ?? status(object, 'reason')) ?? 'the Pod has ended');
  const containers = ['initContainerStatuses', 'containerStatuses'].flatMap((list) =>
    itemsOf(status(object, list)),
  );
  for (const container of containers) {
    const problem = CONTAINER_FAILURES.get(String(valueAt(container, ['state', 'waiting', 'reason'])));
    if (problem) return failed(`the container "${String(field(container, 'name'))}" ${problem}`);
  }
  return conditionMessage(object, 'PodScheduled', 'False') || lacking(object, 'Ready');
};

const claim: Check = (object) => {
  if (status(object, 'phase') === 'Lost') return failed('its volume has been lost');
  if (status(object, 'phase') !== 'Bound') return 'it is not bound yet';
  const wanted = String(spec(object, 'resources', 'requests', 'storage'));
  const capacity = String(status(object, 'capacity', 'storage'));
  // The request is raised before any condition says so, and the capacity only once the file system has grown.
  if (!(parseQuantity(capacity) < parseQuantity(wanted))) return undefined;
  // Kubernetes has renamed the states that end in "Failed".
  if (/(Infeasible|Failed)$/.test(String(status(object, 'allocatedResourceStatuses', 'storage'))))
    return failed(`its volume cannot grow from ${capacity} to ${wanted}`);
  return conditionMessage(object, 'FileSystemResizePending', 'True')
    ? `its file system grows from ${capacity} to ${wanted} once a Pod mounts it`
    : `it is still growing from ${capacity} to ${wanted}`;
};

/** The kinds that Kubernetes itself serves. */
export const BUILT_IN_CHECKS: Checks = {
  'Deployment.apps': deployment,
  'ReplicaSet.apps': replicaSet,
  'StatefulSet.apps': (object) => {
    const isRolling = spec(object, 'updateStrategy', 'type') !== 'OnDelete';
    const partition = Number(spec(object, 'updateStrategy', 'rollingUpdate', 'partition') ?? 0);
    return (
      unobserved(object) ||
      (isRolling && shortOf(object, 'updatedReplicas', replicasOf(object) - partition, 'updated')) ||
      shortOf(object, 'readyReplicas', replicasOf(object), 'ready') ||
      surplus(object)
    );
  },
  'DaemonSet.apps': (object) => {
    const wanted = count(object, 'desiredNumberScheduled');
    const isRolling = spec(object, 'updateStrategy', 'type') !== 'OnDelete';
    return (
      unobserved(object) ||
      (isRolling && shortOf(object, 'updatedNumberScheduled', wanted, 'updated')) ||
      shortOf(object, 'numberAvailable', wanted, 'available')
    );
  },
  // `FailureTarget` comes first, while the Job's last Pods are still ending.
  'Job.batch': (object) =>
    failed(conditionMessage(object, 'Failed', 'True') || conditionMessage(object, 'FailureTarget', 'True')) ||
    lacking(object, 'Complete'),
  'Pod.': pod,
  'PersistentVolumeClaim.': claim,
  'Service.': (object) => spec(object, 'type') === 'LoadBalancer' && lacksAddress(object),
  'Ingress.networking.k8s.io': lacksAddress,
  'CustomResourceDefinition.apiextensions.k8s.io': (object) =>
    failed(conditionMessage(object, 'NamesAccepted', 'False')) || lacking(object, 'Established'),
  'APIService.apiregistration.k8s.io': (object) => lacking(object, 'Available'),
  'StorageVersionMigration.storagemigration.k8s.io': (object) =>
    failed(conditionMessage(object, 'Failed', 'True')) ||
    (!conditionMessage(object, 'Succeeded', 'True') && 'it has not finished yet'),
  'PodCertificateRequest.certificates.k8s.io': (object) =>
    failed(conditionMessage(object, 'Denied', 'True') || conditionMessage(object, 'Failed', 'True')) ||
    lacking(object, 'Issued'),
};
