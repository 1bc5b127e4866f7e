import type { Context } from '../api/context.ts';
import { internalsOf } from '../api/run-internals.ts';
import type { ConditionDetails } from '../api/workflow.ts';
import { resolveContext } from '../client/auth/kube-config.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { splitApiVersion } from '../resource/resource-type.ts';
import { isJsonObject } from '../util/json.ts';
import { ADD_ON_CHECKS } from './readiness-checks/add-on-kinds.ts';
import { BUILT_IN_CHECKS } from './readiness-checks/built-in-kinds.ts';
import {
  conditionIn,
  conditionMessage,
  failed,
  lacking,
  outdated,
  status,
  type Check,
  type Checks,
} from './readiness-checks/check.ts';

const CHECKS: Checks = { ...BUILT_IN_CHECKS, ...ADD_ON_CHECKS };
const NEVER_HAS_STATUS = Symbol('its kind has no status');

function ownCheckOf({ apiVersion, kind }: KubernetesObject): Check | undefined {
  const { group } = splitApiVersion(apiVersion);
  return CHECKS[`${kind}.${group}`] ?? CHECKS[`*.${group}`];
}

/** A custom resource with no status at all has not been looked at yet, unless its kind has none. */
function awaitsFirstStatus(object: KubernetesObject): boolean {
  const { group } = splitApiVersion(object.apiVersion);
  const isCustom = group.includes('.') && !group.endsWith('.k8s.io');
  return isCustom && status(object) === undefined && !(NEVER_HAS_STATUS in object);
}

/** The kstatus conventions. */
const byConditions: Check = (object) => {
  if (awaitsFirstStatus(object)) return 'it has no status yet';
  const ready = conditionIn(status(object), 'Ready');
  return (
    outdated(object, ready?.observedGeneration ?? status(object, 'observedGeneration')) ||
    failed(conditionMessage(object, 'Stalled', 'True')) ||
    failed(ready?.reason === 'DependentFailed' && lacking(object, 'Ready')) ||
    conditionMessage(object, 'Reconciling', 'True') ||
    (ready && lacking(object, 'Ready'))
  );
};

/**
 * A `readyPostcondition` for any object, or for all of a bulk dependent's. Workloads are ready once rolled out, Jobs
 * once complete, PersistentVolumeClaims once bound and grown, load balancers once they have an address, and other kinds
 * by their conditions. The answer has `failed` if waiting will not help, as with a Job that has used up its attempts.
 *
 * @example
 * ```ts
 * import { createWorkflow, isReady, KubernetesDependentResource, type KubernetesObject } from '@steersman/core';
 * import type { Deployment, Job } from '@steersman/core/kinds';
 *
 * declare const migration: KubernetesDependentResource<Job, KubernetesObject>;
 * declare const server: KubernetesDependentResource<Deployment, KubernetesObject>;
 *
 * // The Deployment is written only once the Job is complete.
 * createWorkflow({
 *   dependents: [
 *     { dependent: migration, readyPostcondition: isReady },
 *     { dependent: server, dependsOn: [migration] },
 *   ],
 * });
 * ```
 */
export function isReady(
  actual: KubernetesObject | readonly KubernetesObject[] | undefined,
): ConditionDetails {
  if (actual === undefined) return { met: false, message: 'it does not exist' };
  let waiting: string | undefined;
  for (const object of [actual].flat()) {
    const check = ownCheckOf(object) ?? byConditions;
    const verdict = object.metadata.deletionTimestamp ? 'it is being deleted' : check(object);
    if (!verdict) continue;
    const subject = Array.isArray(actual) ? `${object.metadata.name}: ` : '';
    if (typeof verdict === 'string') waiting ??= subject + verdict;
    else return { met: false, failed: true, message: `${subject}it has failed: ${verdict.failure}` };
  }
  return waiting === undefined ? { met: true } : { met: false, message: waiting };
}

/**
 * A dependent's resource as a ready condition should get it. Objects whose kind has no status are replaced with copies
 * that tell {@link isReady} not to wait for one. The server is asked once for each kind.
 */
export async function markKindsWithoutStatus<R, P extends KubernetesObject>(
  resource: R,
  context: Context<P>,
): Promise<R> {
  const mark = async (object: unknown): Promise<unknown> => {
    const { isUnitRun, member, statusSupport } = internalsOf(context);
    if (isUnitRun || !mayLackStatus(object)) return object;
    const { connection } = member?.client ?? context.client;
    const server = member ? resolveContext(connection.kubeConfig).cluster.server : '';
    const answer = await statusSupport.of(object, connection, server);
    // No event tells of a schema that has been published, and an object without a status may never change.
    if (typeof answer === 'object') internalsOf(context).runAgainBy(answer.askAgainAt);
    return answer === false ? { ...object, [NEVER_HAS_STATUS]: true } : object;
  };
  if (!Array.isArray(resource)) return (await mark(resource)) as R;
  return resource.some(mayLackStatus) ? ((await Promise.all(resource.map(mark))) as R) : resource;
}

function mayLackStatus(value: unknown): value is KubernetesObject {
  if (!isJsonObject(value) || typeof value['apiVersion'] !== 'string' || !isJsonObject(value['metadata']))
    return false;
  const object = value as unknown as KubernetesObject;
  return awaitsFirstStatus(object) && !ownCheckOf(object);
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

/** A condition's answer in its long form. */
export function detailsOf(name: string, answer: boolean | ConditionDetails): ConditionDetails {
  const details = typeof answer === 'object' && answer !== null ? answer : { met: Boolean(answer) };
  // Taking a malformed answer for "no" could delete something.
  if (typeof details.met !== 'boolean') throw new TypeError(`${name} must return true, false or { met }.`);
  return details;
}
