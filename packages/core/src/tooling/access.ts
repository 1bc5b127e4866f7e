import { homedir } from 'node:os';
import { findKubeConfig, type KubeConfigLike } from '../client/auth/kube-config.ts';
import type { DependentResource } from '../api/dependent.ts';
import type { EventSource } from '../api/event-source.ts';
import type { Namespaces } from '../api/options.ts';
import { permissionsSchema } from '../api/option-schemas.ts';
import { isApiError, isNamespaceTerminating } from '../client/errors.ts';
import { KubernetesDependent } from '../dependent/kubernetes/kubernetes-dependent.ts';
import { ManifestsDependentResource } from '../dependent/manifests/manifests-dependent.ts';
import { FleetSource } from '../fleet/fleet-source.ts';
import {
  CustomResourceDefinition,
  EventsV1Event,
  Lease,
  Namespace,
  SubjectAccessReview,
  TokenReview,
} from '../resource/kinds.ts';
import { parseOptions } from '../util/parse-options.ts';
import type { Permission } from '../resource/permission.ts';
import { qualifiedName, type ResourceType } from '../resource/resource-type.ts';
import type { Controller } from '../controller/controller.ts';
import { ELECTION_VERBS } from '../coordination/leader-election.ts';
import { SHARDING_VERBS } from '../coordination/sharding.ts';
import type { InstallationTarget } from '../manager/extension.ts';
import type { Operator } from '../manager/operator.ts';
import { EnvironmentReader } from '../manager/environment.ts';
import { controllerOptionsFrom } from '../manager/options.ts';
import { toAccess, type Access, type Rule } from './rules.ts';
import { isJobType } from '../dependent/kubernetes/finished-jobs.ts';
import { orphanMarkerPermission } from '../dependent/kubernetes/orphaning.ts';
import { needsOrphanMarker } from '../workflow/workflow.ts';

/** The cluster-wide rules that `secureMetrics` needs. They are a role of their own, which a chart can add later. */
export const SECURE_METRICS_RULES: readonly Rule[] = toAccess(
  [TokenReview, SubjectAccessReview].map((resource) => ({ resource, verbs: ['create'] })),
).cluster;

/** Whether the operator needs {@link SECURE_METRICS_RULES}. */
export function hasSecureMetrics(operator: Operator): boolean {
  const { options } = operator.manager;
  return options.metrics && options.secureMetrics !== undefined;
}

/**
 * The RBAC rules that an operator needs. It contacts nothing.
 * Pass `leaseName` if the Deployment's environment turns leader election on, or renames its Lease. Pass `watched` for
 * the rules that it would need with these namespaces in `STEERSMAN_NAMESPACES`. `kept` are rights for the sake of earlier releases.
 */
export function accessOf(
  operator: Operator,
  target: InstallationTarget,
  leaseName?: string,
  watched?: readonly string[],
  kept: readonly Permission[] = [],
): Access {
  const { controllers, extensions, options, leaseCache } = operator.manager;
  const isSharded = options.sharding !== undefined;
  const leaseNames = leaseName === undefined ? leaseCache?.leaseNames : [leaseName];
  const ofExtensions = extensions.flatMap((extension) =>
    checked(extension.installation?.(target).permissions, `Extension "${extension.name}"`),
  );
  return toAccess([
    ...controllers.flatMap((controller) => {
      const { name, namespaces: configured } = controller.configuration;
      const namespaces = watched && !hasNamespacesVariable(name) ? watched : configured;
      return within(namespaces, [...permissionsOf(controller, namespaces), ...kept]);
    }),
    ...within('current', ofExtensions),
    ...within(
      leaseCache?.options.leaseNamespace ? [leaseCache.options.leaseNamespace] : 'current',
      leaseNames ? leasePermissions(leaseNames, isSharded) : [],
    ),
  ]);
}

/** The RBAC rules that the operator's fleets need in each member. `current` is the namespace of its kubeconfig. */
export function memberAccessOf(operator: Operator): Access {
  const permissionsIn = (member: Pick<Controller, 'sources'>): Permission[] => {
    const parts = sourcesAndDependentsOf(member);
    return [...definitionWatchesOf(member, parts), ...parts.flatMap(statedBy)];
  };
  return toAccess(
    operator.manager.controllers.flatMap(({ configuration, sources }) =>
      sources.list.flatMap((source) =>
        source instanceof FleetSource
          ? within(configuration.namespaces, permissionsIn(source.describeMember()))
          : [],
      ),
    ),
  );
}

/** The default kubeconfig, with `context` in place of its current one. */
export function kubeConfigAt(context: string | undefined): KubeConfigLike {
  const { clusters, users, contexts, currentContext } = findKubeConfig(process.env, homedir(), '', context);
  return {
    getClusters: () => clusters,
    getUsers: () => users,
    getContexts: () => contexts,
    getCurrentContext: () => currentContext,
  };
}

/** The namespace that the operator runs in, according to its kubeconfig. */
export function namespaceOf(operator: Operator): string {
  return operator.manager.pool.connection.namespace;
}

/** Makes the operator impersonate `user` in each request. `onRefusal` gets the message of each unexpected 403. */
export function impersonate(operator: Operator, user: string, onRefusal: (message: string) => void): void {
  const { pool, leaseCache, options } = operator.manager;
  const onError = (error: unknown): void => {
    if (isApiError(error, 403) && !isNamespaceTerminating(error)) onRefusal(error.message);
  };
  pool.connection.impersonation = { user, onError };
  // A new leader tries to list the Leases of shards, and takes a refusal to mean that there are none. Leader election
  // checks the rights that it does need when it starts.
  if (leaseCache)
    leaseCache.connection.impersonation = { user, onError: options.sharding ? onError : () => {} };
}

/** A controller's dependents, those of its standalone workflows too. */
export function dependentsOf({
  sources,
}: Pick<Controller, 'sources'>): Pick<DependentResource, 'name' | 'permissions'>[] {
  return sources.declaredDependents;
}

/** Whether the controller has a variable of its own for its namespaces, which wins over the operator's. */
function hasNamespacesVariable(controller: string): boolean {
  const [, own = {}] = controllerOptionsFrom(new EnvironmentReader(process.env), controller);
  return 'namespaces' in own;
}

function within(namespaces: Permission['namespaces'], permissions: readonly Permission[]): Permission[] {
  return permissions.map((permission) => ({
    ...permission,
    namespaces: permission.namespaces ?? namespaces,
  }));
}

function checked(permissions: readonly Permission[] = [], subject: string): readonly Permission[] {
  parseOptions(permissionsSchema, permissions, `${subject} has wrong permissions`);
  return permissions;
}

/** An event source or a dependent. */
type Part = Pick<EventSource, 'name' | 'permissions'>;

function sourcesAndDependentsOf(controller: Pick<Controller, 'sources'>): Part[] {
  return [...controller.sources.list, ...dependentsOf(controller)];
}

function statedBy({ name, permissions }: Part): readonly Permission[] {
  return checked(permissions, `"${name}"`);
}

/** What one controller needs, if it watches these namespaces. */
export function permissionsOf(controller: Controller, namespaces: Namespaces): Permission[] {
  const { resource, permissions = [] } = controller.configuration;
  const parts = sourcesAndDependentsOf(controller);
  const stated = [...permissions, ...parts.flatMap(statedBy)];
  const isOwn = resource.origin === 'own';
  const derived: Permission[] = [
    { resource, verbs: ['get', 'list', 'watch'] },
    // The Events of a cluster-scoped object are kept in `default`.
    {
      resource: EventsV1Event,
      verbs: ['create', 'patch'],
      namespaces: resource.scope === 'Cluster' ? ['default'] : undefined,
    },
  ];
  if (controller.configuration.namespaceSelector)
    derived.push({ resource: Namespace, verbs: ['list', 'watch'] });
  // A finished Job with a TTL is recorded on its primary, and so are the kinds of manifests.
  const hasRecords = dependentsOf(controller).some(
    (one) =>
      one instanceof ManifestsDependentResource ||
      (one instanceof KubernetesDependent && isJobType(one.resourceType)),
  );
  const mayFinalize = mayAddFinalizer(controller, namespaces);
  if (isOwn || hasRecords || mayFinalize) derived.push({ resource, verbs: ['patch'] });
  const needsMarker = (one: object): boolean =>
    needsOrphanMarker(one, resource) || mayLeaveNamespace(one, resource, namespaces);
  if (mayFinalize && dependentsOf(controller).some(needsMarker))
    derived.push(orphanMarkerPermission(resource));
  if (isOwn && resource.status) derived.push({ resource, subresource: 'status', verbs: ['patch'] });
  // The admission plugin OwnerReferencesPermissionEnforcement demands this for setting blockOwnerDeletion.
  if (stated.some(({ verbs, subresource }) => !subresource && verbs.includes('create')))
    derived.push({ resource, subresource: 'finalizers', verbs: ['update'] });
  return [...derived, ...definitionWatchesOf(controller, parts), ...stated];
}

/**
 * An activation condition on another project's kind mostly asks `crdPresent` about that kind. Nothing shows such a call
 * inside a condition of the user's own, so the right to watch that one CRD comes with any condition.
 */
function definitionWatchesOf({ sources }: Pick<Controller, 'sources'>, parts: readonly Part[]): Permission[] {
  const conditional = sources.declared
    .flatMap((entry) => (entry.kind === 'workflow' ? entry.workflow.sourceOwners : []))
    .flatMap(({ owner, isConditional }) => (isConditional ? [owner.name] : []));
  return parts
    .flatMap(({ name = '', permissions = [] }) => (conditional.includes(name) ? permissions : []))
    .filter(({ resource }) => resource.origin === 'foreign')
    .map(({ resource }) => ({
      resource: CustomResourceDefinition,
      verbs: ['list', 'watch'],
      names: [qualifiedName(resource)],
    }));
}

/** A workflow adds the finalizer once a dependent that needs it is wanted, or it writes an object outside the primary's namespace. */
function mayAddFinalizer(
  { configuration, usesFinalizer, workflow }: Controller,
  namespaces: Namespaces,
): boolean {
  const { resource, triggerReconcilerOnAllEvents } = configuration;
  if (usesFinalizer || triggerReconcilerOnAllEvents || configuration.formerFinalizerNames?.length)
    return true;
  if (workflow?.dependentNeedingFinalizer(resource) !== undefined) return true;
  return (
    workflow?.graph.nodes.some(({ dependent }) => mayLeaveNamespace(dependent, resource, namespaces)) ?? false
  );
}

function mayLeaveNamespace(dependent: object, primaryType: ResourceType, namespaces: Namespaces): boolean {
  const hasSeveral = namespaces === 'all' || (namespaces !== 'current' && namespaces.length > 1);
  return (
    primaryType.scope === 'Namespaced' &&
    dependent instanceof KubernetesDependent &&
    (hasSeveral || dependent.permissions.some((permission) => permission.namespaces !== undefined))
  );
}

function leasePermissions(names: string[], isSharded: boolean): Permission[] {
  // Each replica of a sharded operator has a Lease with a name of its own.
  if (isSharded) return [{ resource: Lease, verbs: SHARDING_VERBS }];
  // A permission to create cannot be tied to a name.
  return [
    { resource: Lease, verbs: ['create'] },
    { resource: Lease, verbs: ELECTION_VERBS.filter((verb) => verb !== 'create'), names },
  ];
}
