import type { DependentResource } from '../api/dependent.ts';
import type { DependentResult } from '../api/workflow.ts';
import type { KubernetesObject } from '../resource/object.ts';

/** What became of one member of a fleet in this run. */
export interface MemberResult {
  /** The name of its Secret, preceded by the namespace unless that is the primary's. */
  readonly name: string;
  /** False for a member that the primary has left, as long as it still has objects there. */
  readonly isChosen: boolean;
  /**
   * - `ready`: its dependents are ready. In a member that is not chosen, only what holds data is left.
   * - `waiting`: a dependent is not ready, or not deleted yet.
   * - `unreachable`: its Secret is missing or refused, or it does not answer or accept the credentials.
   * - `failed`: a dependent has failed, and the run is retried.
   */
  readonly state: 'ready' | 'waiting' | 'unreachable' | 'failed';
  /** Why it is not ready. It never quotes the kubeconfig. */
  readonly message: string | undefined;
  /** A dependent's result in this member, if it was reached. */
  readonly resultOf: <R, P extends KubernetesObject>(
    dependent: DependentResource<R, P>,
  ) => DependentResult<R> | undefined;
}

const MAX_NAMED_MEMBERS = 5;

/** Names each member that is not ready, with the reasons of the first few. Absent if all are ready. */
export function describeUnready(members: readonly MemberResult[]): string | undefined {
  const unready = members.filter(({ state }) => state !== 'ready');
  const reasons = unready
    .slice(0, MAX_NAMED_MEMBERS)
    .map(({ name, state, message }) => `"${name}" ${VERBS[state]}: ${message?.replace(/\.$/, '')}`);
  const others = unready.slice(MAX_NAMED_MEMBERS).map(({ name }) => `"${name}"`);
  if (others.length > 0) reasons.push(`${others.length} more are not ready: ${others.join(', ')}`);
  return reasons.join('; ') || undefined;
}

const VERBS = { ready: '', waiting: 'is waiting', unreachable: 'cannot be reached', failed: 'has failed' };
