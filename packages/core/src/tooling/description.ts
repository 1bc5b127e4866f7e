import type { ConditionName } from '../api/workflow.ts';
import type { Graph } from '../workflow/graph.ts';
import { toCustomResourceDefinition } from '../crd/crd.ts';
import type { CustomResourceDefinition } from '../resource/kinds.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { isResourceType, qualifiedName, type ResourceType } from '../resource/resource-type.ts';
import type { Controller } from '../controller/controller.ts';
import { ExternalDependentSource } from '../dependent/external/dependent-source.ts';
import type { Installation, InstallationTarget } from '../manager/extension.ts';
import { FleetDependentResource } from '../fleet/fleet-dependent.ts';
import { DEFAULT_PORT, DEFAULT_SECURE_METRICS_PORT } from '../telemetry/endpoints.ts';
import type { Operator } from '../manager/operator.ts';
import { dependentsOf, hasSecureMetrics } from './access.ts';

/** What an operator needs in a cluster, beside RBAC, and how it runs. */
export interface Description extends Required<Omit<Installation, 'permissions'>> {
  /** Absent if it has no controller, so that its replicas have nothing to agree on. */
  readonly leases:
    | { readonly isSharded: boolean; readonly name: string | undefined; readonly namespace: string }
    | undefined;
  readonly port: number | false;
  /** Whether `run` serves `/metrics` on any port. */
  readonly servesMetrics: boolean;
  /** Present if it serves them with `secureMetrics`. */
  readonly secureMetricsPort: number | undefined;
  readonly host: string | undefined;
  readonly shutdownTimeout: number;
  /** Whether its code sets `kubeConfig`, so that it may not use the cluster that it runs in. */
  readonly hasKubeConfig: boolean;
  /** For each external dependent with `state`: the kind of its state objects, and the value of their label. */
  readonly stateObjects: readonly { readonly plural: string; readonly managedBy: string }[];
}

/** One dependent of a workflow. Edges are positions in the workflow's list. */
export interface NodeOutline {
  readonly name: string;
  readonly kind: string | undefined;
  readonly dependsOn: readonly number[];
  readonly reads: readonly number[];
  readonly conditions: readonly ConditionName[];
}

/** A controller's workflows: the managed one, and those that `prepareEventSources` returns. */
export interface ControllerOutline {
  readonly name: string;
  readonly kind: string;
  readonly workflows: readonly (readonly NodeOutline[])[];
}

const CONDITIONS = [
  'activationCondition',
  'reconcilePrecondition',
  'readyPostcondition',
  'deletePostcondition',
] as const;

/** Describes an operator for its installation as `target`. It contacts nothing. */
export function describeOperator(operator: Operator, target: InstallationTarget): Description {
  const { controllers, extensions, options, leaseCache } = operator.manager;
  const installations = extensions.flatMap((extension) => extension.installation?.(target) ?? []);
  const given = installations.flatMap(({ customResourceDefinitions = [] }) => customResourceDefinitions);
  const secureMetrics = hasSecureMetrics(operator) ? options.secureMetrics : undefined;
  const types = ownTypesOf(operator);
  const derived = [...new Set(types.map(qualifiedName))]
    .filter((name) => !given.some(({ metadata }) => metadata.name === name))
    .map((name) => toCustomResourceDefinition(types.filter((type) => qualifiedName(type) === name)));
  const byName = (a: CustomResourceDefinition, b: CustomResourceDefinition): number =>
    a.metadata.name < b.metadata.name ? -1 : 1;
  return {
    customResourceDefinitions: [...given, ...derived].toSorted(byName),
    objects: installations.flatMap(({ objects = [] }) => objects),
    ports: installations.flatMap(({ ports = [] }) => ports),
    leases:
      controllers.length > 0
        ? {
            isSharded: options.sharding !== undefined,
            name: leaseCache?.options.leaseName,
            namespace: leaseCache?.options.leaseNamespace ?? target.namespace,
          }
        : undefined,
    port: options.port ?? DEFAULT_PORT,
    servesMetrics: options.metrics && (options.port !== false || secureMetrics !== undefined),
    secureMetricsPort: secureMetrics && (secureMetrics.port ?? DEFAULT_SECURE_METRICS_PORT),
    host: options.host,
    shutdownTimeout: options.shutdownTimeout,
    hasKubeConfig: options.kubeConfig !== undefined,
    stateObjects: controllers
      .flatMap(({ sources }) => sources.list)
      .flatMap((source) => (source instanceof ExternalDependentSource && source.store?.source) || [])
      .map(({ resourceType, managedBy }) => ({ plural: resourceType.plural, managedBy })),
  };
}

/** The kinds that the operator defines and uses: as primaries, dependents, sources or in permissions. */
export function ownTypesOf(operator: Operator): ResourceType[] {
  const types = operator.manager.controllers.flatMap((controller) => {
    const { configuration, sources } = controller;
    const parts = [configuration, ...sources.list, ...dependentsOf(controller)];
    const used = parts.flatMap(({ permissions = [] }) => permissions.map(({ resource }) => resource));
    return [configuration.resource, ...used];
  });
  return [...new Map(types.filter(({ origin }) => origin === 'own').map((type) => [type.id, type])).values()];
}

/** The shape of each controller's workflows. */
export function outlineOf(operator: Operator): ControllerOutline[] {
  return operator.manager.controllers.map((controller) => ({
    name: controller.configuration.name,
    kind: controller.configuration.resource.kind,
    workflows: workflowsOf(controller),
  }));
}

function workflowsOf({ sources }: Controller): NodeOutline[][] {
  return sources.declared.flatMap((entry) => {
    if (entry.kind === 'source') return [];
    if (entry.kind === 'workflow')
      return 'graph' in entry.workflow ? [nodesOf(entry.workflow.graph as Graph<KubernetesObject>)] : [];
    const { dependent } = entry;
    return [[{ name: dependent.name, kind: kindOf(dependent), dependsOn: [], reads: [], conditions: [] }]];
  });
}

function nodesOf({ nodes }: Graph<KubernetesObject>): NodeOutline[] {
  const outlines: NodeOutline[] = nodes.map(({ dependent, parents, after, conditions }) => ({
    name: dependent.name,
    kind: kindOf(dependent),
    dependsOn: parents,
    reads: after.filter((index) => !parents.includes(index)),
    conditions: CONDITIONS.filter((name) => conditions[name] !== undefined),
  }));
  for (const { index, dependent } of nodes) {
    if (!(dependent instanceof FleetDependentResource)) continue;
    const { length } = outlines;
    for (const { name, dependsOn, reads, ...rest } of nodesOf(dependent.settings.workflow.graph)) {
      outlines.push({
        ...rest,
        name: `${dependent.name}/${name}`,
        dependsOn: dependsOn.length > 0 ? dependsOn.map((other) => length + other) : [index],
        reads: reads.map((other) => length + other),
      });
    }
  }
  return outlines;
}

function kindOf(dependent: object): string | undefined {
  return 'resourceType' in dependent && isResourceType(dependent.resourceType)
    ? dependent.resourceType.kind
    : undefined;
}
