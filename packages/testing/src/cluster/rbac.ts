import type { KubernetesClient, Operator } from '@steersman/core';
import {
  accessOf,
  hasSecureMetrics,
  impersonate,
  memberAccessOf,
  namespaceOf,
  SECURE_METRICS_RULES,
  type Access,
} from '@steersman/core/tooling';
import { randomName } from './credentials.ts';
import { createServiceAccount, type ServiceAccountOptions } from './service-account.ts';

const MOST_LINES = 6;

/** Writing a Role or a binding needs the rights that it grants. */
const ESCALATION = /is attempting to grant RBAC permissions not currently held/;

/**
 * How the API server words a 403 that a right would prevent. Any other 403, such as that of a quota, a webhook or
 * Pod security, says nothing about RBAC.
 */
const MISSING_RIGHT = [
  /User "[^"]*" cannot \S+ (resource|path) "/,
  ESCALATION,
  // These admission checks ask the authorizer, about owner references and about certificate signers.
  /on a resource you can't delete|a resource you can't set finalizers on/,
  /user not permitted to \w+ .*signerName/,
];

/** The generated RBAC of an operator that runs in `home`. */
export function rulesOf(
  operator: Operator,
  home: string,
): Pick<ServiceAccountOptions, 'clusterRules' | 'rulesIn'> {
  const name = 'operator';
  const access = accessOf(operator, { name, namespace: home, podLabels: { 'app.kubernetes.io/name': name } });
  const cluster = [...access.cluster, ...(hasSecureMetrics(operator) ? SECURE_METRICS_RULES : [])];
  return rulesFor({ ...access, cluster }, home);
}

/** The generated RBAC of the operator's fleets, in a member whose kubeconfig has the namespace `home`. */
export function memberRulesOf(operator: Operator, home: string): ReturnType<typeof rulesOf> {
  return rulesFor(memberAccessOf(operator), home);
}

function rulesFor(access: Access, home: string): ReturnType<typeof rulesOf> {
  const rulesIn = new Map(access.namespaces);
  if (access.current.length > 0) rulesIn.set(home, [...(rulesIn.get(home) ?? []), ...access.current]);
  return { clusterRules: access.cluster, rulesIn: Object.fromEntries(rulesIn) };
}

/**
 * Makes a service account with the operator's generated RBAC, and has the operator act as it. That is done by
 * impersonation, so it works with the kubeconfig that the operator already has, a fault proxy's too.
 */
export async function restrictToRbac(
  admin: KubernetesClient,
  operator: Operator,
  namespace: string,
): Promise<readonly string[]> {
  const name = `operator-${randomName()}`;
  await createServiceAccount(admin, { namespace, name, ...rulesOf(operator, namespaceOf(operator)) });
  const refusals: string[] = [];
  impersonate(operator, `system:serviceaccount:${namespace}:${name}`, (message) => {
    if (MISSING_RIGHT.some((wording) => wording.test(message))) refusals.push(message);
  });
  return refusals;
}

/** Throws if the server has refused any request for lack of a right. */
export function assertNoRefusals(refusals: readonly string[]): void {
  if (refusals.length === 0) return;
  const remedy = refusals.some((refusal) => ESCALATION.test(refusal))
    ? ` For a binding, declare "bind" on its role, as in { resource: ClusterRole, verbs: ['bind'], names: ['edit'] }. For a role, declare "escalate".`
    : '';
  throw new Error(
    `The operator's generated RBAC does not allow all that it did:\n${[...new Set(refusals.map(shortened))].join('\n')}\n` +
      `Declare what the reconciler does through its client in the controller's "permissions" option.${remedy}`,
  );
}

/** A refused binding lists every rule of its role, on a line each. */
function shortened(message: string): string {
  const lines = message.split('\n');
  return lines.length > MOST_LINES ? [...lines.slice(0, MOST_LINES), '…'].join('\n') : message;
}
