import * as z from 'zod';
import type { Context } from '../api/context.ts';
import type { DependentResource } from '../api/dependent.ts';
import type { SourceOwner } from '../api/event-source.ts';
import type { NodeSubstitution, WorkflowOptions, WorkflowResult } from '../api/workflow.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { parseOptions } from '../util/parse-options.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { needsFinalizer, needsFinalizerWhileWanted } from './finalizer-need.ts';
import { buildGraph, type Graph } from './graph.ts';
import { WorkflowRun } from './workflow-run.ts';

const optionsSchema = z.strictObject({
  dependents: z.array(z.unknown()),
  explicitInvocation: z.boolean().default(false),
  handleExceptionsInReconciler: z.boolean().default(false),
});

/** Whether primaries need a marker for a dependent's sake, which shows a deletion with `--cascade=orphan`. */
export function needsOrphanMarker<P extends KubernetesObject>(
  dependent: Partial<DependentResource<unknown, P>>,
  primaryType: ResourceType,
): boolean {
  return dependent.honoursOrphaning === true && (dependent.needsFinalizer?.(primaryType) ?? true);
}

/** A condition may declare the source that it reads, so that generated RBAC covers it. */
function sourceOwnerOf<P extends KubernetesObject>(condition: unknown): SourceOwner<P> | undefined {
  return (condition as { sourceOwner?: SourceOwner<P> } | undefined)?.sourceOwner;
}

/** A workflow, checked and linked. It holds no state of any run. */
export class LinkedWorkflow<P extends KubernetesObject> {
  readonly graph: Graph<P>;
  readonly explicitInvocation: boolean;
  readonly handleExceptionsInReconciler: boolean;
  readonly #isManaged: boolean;

  constructor(options: WorkflowOptions<P>, isManaged: boolean) {
    const parsed = parseOptions(optionsSchema, options, 'Workflow');
    this.graph = buildGraph(parsed.dependents);
    this.explicitInvocation = parsed.explicitInvocation;
    this.handleExceptionsInReconciler = parsed.handleExceptionsInReconciler;
    this.#isManaged = isManaged;
  }

  /** Whatever needs an event source: the dependents, and the conditions that watch something. */
  get sourceOwners(): { owner: SourceOwner<P>; isConditional: boolean }[] {
    return this.graph.nodes.flatMap(({ dependent, conditions, awaitsKind }) => {
      const watches = Object.values(conditions).flatMap((condition) => sourceOwnerOf<P>(condition) ?? []);
      return [
        { owner: dependent, isConditional: awaitsKind || conditions.activationCondition !== undefined },
        ...watches.map((owner) => ({ owner, isConditional: false })),
      ];
    });
  }

  /** The name of a dependent for whose sake primaries need a finalizer, if there is one. */
  dependentNeedingFinalizer(primaryType: ResourceType): string | undefined {
    return this.graph.nodes.find(({ dependent }) => needsFinalizer(dependent, primaryType))?.dependent.name;
  }

  /** Whether a primary needs the finalizer even if its preconditions are false. */
  alwaysNeedsFinalizer(primaryType: ResourceType): boolean {
    return this.graph.nodes.some(
      (node) => needsFinalizer(node.dependent, primaryType) && !needsFinalizerWhileWanted(node, primaryType),
    );
  }

  /** A workflow with other nodes and the same edges. It is always invoked, and leaves its errors in the result. */
  substituted(substitute: NodeSubstitution): LinkedWorkflow<P> {
    const { nodes } = this.graph;
    const others = nodes.map(({ dependent, conditions }) => substitute<P>({ ...conditions, dependent }));
    const dependents = nodes.map(({ index, parents }) => ({
      ...others[index],
      dependsOn: parents.map((parent) => others[parent]?.dependent),
    }));
    return new LinkedWorkflow({ dependents, handleExceptionsInReconciler: true } as WorkflowOptions<P>, true);
  }

  reconcile(primary: P, context: Context<P>): Promise<WorkflowResult> {
    return new WorkflowRun(this.graph, primary, context, this.#isManaged).reconcile();
  }

  cleanup(primary: P, context: Context<P>): Promise<WorkflowResult> {
    return new WorkflowRun(this.graph, primary, context, this.#isManaged).cleanup();
  }
}

/** A workflow that the reconciler runs itself. It implies no finalizer. */
export interface StandaloneWorkflow<P extends KubernetesObject> {
  /** Return the workflow from `prepareEventSources` to have these start with the controller, not on first use. */
  readonly sourceOwners: readonly { readonly owner: SourceOwner<P>; readonly isConditional: boolean }[];
  /** @internal */
  readonly graph: Graph<P>;
  /** Rejects with a `WorkflowError` if a dependent fails, unless `handleExceptionsInReconciler` is set. */
  reconcile(primary: P, context: Context<P>): Promise<WorkflowResult>;
  /** Deletes the dependents that the garbage collector will not, children first. */
  cleanup(primary: P, context: Context<P>): Promise<WorkflowResult>;
}

/**
 * Links dependents into a workflow for use from `reconcile` and `cleanup`. Throws on a cycle or an unknown reference.
 *
 * @example
 * ```ts
 * import { createWorkflow, KubernetesDependentResource, type Reconciler } from '@steersman/core';
 * import { ConfigMap, type Service } from '@steersman/core/kinds';
 *
 * const address = new KubernetesDependentResource(ConfigMap, {
 *   desired: (service: Service) => ({ data: { host: service.metadata.name } }),
 * });
 * const workflow = createWorkflow({ dependents: [address] });
 * const reconciler: Reconciler<Service> = {
 *   prepareEventSources: () => [workflow],
 *   async reconcile(service, context) {
 *     await workflow.reconcile(service, context);
 *   },
 * };
 * ```
 */
export function createWorkflow<P extends KubernetesObject, const Rs extends readonly unknown[]>(
  options: Omit<WorkflowOptions<P, Rs>, 'explicitInvocation'>,
): StandaloneWorkflow<P> {
  const workflow = new LinkedWorkflow(options as WorkflowOptions<P>, false);
  const unlessFailed = (result: WorkflowResult): WorkflowResult => {
    if (result.error && !workflow.handleExceptionsInReconciler) throw result.error;
    return result;
  };
  return {
    sourceOwners: workflow.sourceOwners,
    graph: workflow.graph,
    reconcile: (primary, context) => workflow.reconcile(primary, context).then(unlessFailed),
    cleanup: (primary, context) => workflow.cleanup(primary, context).then(unlessFailed),
  };
}
