import type { ConditionDetails } from '../api/workflow.ts';
import { getCondition } from '../resource/conditions.ts';
import { field, isJsonObject, valueAt } from '../util/json.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { splitApiVersion } from '../resource/resource-type.ts';

/** Says what an object is waiting for, or nothing if it is ready. */
type Check = (object: KubernetesObject) => string | undefined | false;

const spec = (object: KubernetesObject, ...path: string[]): unknown => valueAt(object, ['spec', ...path]);
const status = (object: KubernetesObject, ...path: string[]): unknown => valueAt(object, ['status', ...path]);
const count = (object: KubernetesObject, name: string): number => Number(status(object, name) ?? 0);
const replicasOf = (object: KubernetesObject): number => Number(spec(object, 'replicas') ?? 1);

function shortOf(object: KubernetesObject, name: string, wanted: number, what: string): string | false {
  return count(object, name) < wanted && `${count(object, name)} of ${wanted} replicas are ${what}`;
}

function surplus(object: KubernetesObject): string | false {
  const extra = count(object, 'replicas') - replicasOf(object);
  return extra > 0 && `${extra} old replicas are still running`;
}

/** The message of a condition, if it has this status. */
function conditionMessage(object: KubernetesObject, type: string, value: string): string | false {
  const condition = getCondition(object, type);
  return condition?.status === value && (condition.message || condition.reason || `${type} is ${value}`);
}

const lacking = (object: KubernetesObject, type: string): string | false =>
  getCondition(object, type)?.status !== 'True' &&
  (conditionMessage(object, type, 'False') || `it is not ${type.toLowerCase()} yet`);

const unobserved: Check = (object) =>
  count(object, 'observedGeneration') < (object.metadata.generation ?? 0) &&
  'its controller has not seen the latest change yet';

const lacksAddress: Check = (object) =>
  !field(status(object, 'loadBalancer', 'ingress'), '0') && 'it has no address yet';

const replicaSet: Check = (object) =>
  unobserved(object) ||
  shortOf(object, 'availableReplicas', replicasOf(object), 'available') ||
  surplus(object);

/** By `<kind>.<group>`. */
const CHECKS: Record<string, Check | undefined> = {
  'Deployment.apps': (object) =>
    unobserved(object) ||
    conditionMessage(object, 'Progressing', 'False') ||
    shortOf(object, 'updatedReplicas', replicasOf(object), 'updated') ||
    replicaSet(object),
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
  'Job.batch': (object) => conditionMessage(object, 'Failed', 'True') || lacking(object, 'Complete'),
  'Pod.': (object) => status(object, 'phase') !== 'Succeeded' && lacking(object, 'Ready'),
  'PersistentVolumeClaim.': (object) => status(object, 'phase') !== 'Bound' && 'it is not bound yet',
  'Service.': (object) => spec(object, 'type') === 'LoadBalancer' && lacksAddress(object),
  'Ingress.networking.k8s.io': lacksAddress,
  'CustomResourceDefinition.apiextensions.k8s.io': (object) => lacking(object, 'Established'),
  'APIService.apiregistration.k8s.io': (object) => lacking(object, 'Available'),
};

/** The kstatus conventions. A custom resource with no status at all has not been looked at yet. */
const byConditions: Check = (object) => {
  const ready = getCondition(object, 'Ready');
  const observed = ready?.observedGeneration ?? status(object, 'observedGeneration');
  const isCustom =
    /\./.test(object.apiVersion) && !splitApiVersion(object.apiVersion).group.endsWith('.k8s.io');
  if (isCustom && status(object) === undefined) return 'it has no status yet';
  if (typeof observed === 'number' && observed < (object.metadata.generation ?? 0))
    return 'its controller has not seen the latest change yet';
  return (
    conditionMessage(object, 'Stalled', 'True') ||
    conditionMessage(object, 'Reconciling', 'True') ||
    (ready && lacking(object, 'Ready'))
  );
};

/**
 * A `readyPostcondition` for any object, or for all of a bulk dependent's. Workloads are ready once rolled out, Jobs
 * once complete, PersistentVolumeClaims once bound, load balancers once they have an address, and other kinds by
 * their conditions.
 */
export function isReady(
  actual: KubernetesObject | readonly KubernetesObject[] | undefined,
): ConditionDetails {
  if (actual === undefined) return { met: false, message: 'it does not exist' };
  for (const object of [actual].flat()) {
    const check = CHECKS[`${object.kind}.${splitApiVersion(object.apiVersion).group}`] ?? byConditions;
    const reason = object.metadata.deletionTimestamp ? 'it is being deleted' : check(object);
    if (reason)
      return { met: false, message: Array.isArray(actual) ? `${object.metadata.name}: ${reason}` : reason };
  }
  return { met: true };
}

const LEFT_TO_COLLECTOR = Symbol('left to the garbage collector');

/**
 * Copies of an object, or of a list of them, that tell {@link isDeleted} not to wait. The garbage collector removes
 * these only after their primary. Other conditions can still look at them.
 */
export function markLeftToCollector(resource: unknown): unknown {
  if (Array.isArray(resource)) return resource.map(markLeftToCollector);
  return isJsonObject(resource) ? { ...resource, [LEFT_TO_COLLECTOR]: true } : resource;
}

/**
 * A `deletePostcondition` that waits until the object, or all of a bulk dependent's, has left the cluster. It does not
 * wait for objects that the garbage collector removes only after their primary.
 */
export function isDeleted(actual: unknown): ConditionDetails {
  const left: unknown[] = actual === undefined ? [] : [actual].flat();
  const isGone = left.every((object) => isJsonObject(object) && LEFT_TO_COLLECTOR in object);
  return isGone ? { met: true } : { met: false, message: 'it still exists' };
}
