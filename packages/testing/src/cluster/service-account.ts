import type { KubernetesClient, ResourceType } from '@steersman/core';
import {
  ClusterRole,
  ClusterRoleBinding,
  Namespace,
  Role,
  RoleBinding,
  ServiceAccount,
  SubjectAccessReview,
  type PolicyRule,
} from '@steersman/core/kinds';
import { waitFor } from '../wait-for.ts';
import { randomName } from './credentials.ts';

/** Options of `TestCluster.serviceAccount`. */
export interface ServiceAccountOptions {
  /** Where the account lives, and where `rules` hold. */
  namespace: string;
  /** Default: a random one. Naming an account again replaces its rules, also for earlier kubeconfigs. */
  name?: string;
  /** What it may do in its namespace. */
  rules?: readonly PolicyRule[];
  /** What it may do everywhere. */
  clusterRules?: readonly PolicyRule[];
  /** What it may do in other namespaces, by their names. Those that are missing are created. */
  rulesIn?: Readonly<Record<string, readonly PolicyRule[]>>;
}

const RBAC = 'rbac.authorization.k8s.io';
const DAY = 86_400;

/** Makes the account and its roles, waits until they are in force, and returns a token. */
export async function createServiceAccount(
  admin: KubernetesClient,
  {
    namespace,
    name = `account-${randomName()}`,
    rules = [],
    clusterRules = [],
    rulesIn = {},
  }: ServiceAccountOptions,
): Promise<string> {
  const client = admin.inNamespace(namespace);
  await client.apply(ServiceAccount, { metadata: { name } });
  // The namespace owns what lies outside it, so that nothing outlives it.
  const uid = (await client.get(Namespace, namespace))?.metadata.uid ?? '';
  const ownerReferences = [{ apiVersion: 'v1', kind: 'Namespace', name: namespace, uid }];
  const subjects = [{ kind: 'ServiceAccount', name, namespace }];

  const grant = async (
    role: ResourceType,
    binding: ResourceType,
    roleName: string,
    granted: readonly PolicyRule[],
    place = namespace,
  ) => {
    // The authorizer reads from a cache. A right to a made-up kind shows when it has this version of the role.
    const marker = { group: 'testing.steersman.dev', resource: randomName(), verb: 'get' };
    const markerRule = { apiGroups: [marker.group], resources: [marker.resource], verbs: [marker.verb] };
    const metadata = { name: roleName, namespace: place, ownerReferences };
    const roleManifest = { metadata, rules: [...granted, markerRule] };
    const bindingManifest = {
      metadata,
      subjects,
      roleRef: { apiGroup: RBAC, kind: role.kind, name: roleName },
    };
    await Promise.all([client.apply(role, roleManifest), client.apply(binding, bindingManifest)]);
    const user = `system:serviceaccount:${namespace}:${name}`;
    const review = { metadata: {}, spec: { user, resourceAttributes: { ...marker, namespace: place } } };
    const isAllowed = async () => (await client.create(SubjectAccessReview, review)).status?.allowed;
    await waitFor(isAllowed, { description: `the ${role.kind} ${roleName} to be in force` });
  };
  await Promise.all([
    grant(Role, RoleBinding, name, rules),
    grant(ClusterRole, ClusterRoleBinding, `${namespace}:${name}`, clusterRules),
    ...Object.entries(rulesIn).map(async ([place, granted]) => {
      if (!(await client.get(Namespace, place))) await client.apply(Namespace, { metadata: { name: place } });
      await grant(Role, RoleBinding, `${namespace}:${name}`, granted, place);
    }),
  ]);

  const request = {
    apiVersion: 'authentication.k8s.io/v1',
    kind: 'TokenRequest',
    spec: { expirationSeconds: DAY },
  };
  const issued = await client.createSubresource<{ status: { token: string } }>(
    ServiceAccount,
    name,
    'token',
    request,
  );
  return issued.status.token;
}
