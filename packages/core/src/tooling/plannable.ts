import type { DependentResource } from '../api/dependent.ts';
import type { Registrable } from '../api/reconciler.ts';
import type { NodeSubstitution } from '../api/workflow.ts';
import { KubernetesDependent } from '../dependent/kubernetes/kubernetes-dependent.ts';
import { ManifestsDependentResource } from '../dependent/manifests/manifests-dependent.ts';
import {
  ReadOnlyBulkDependentResource,
  ReadOnlyDependentResource,
} from '../dependent/kubernetes/read-only-dependent.ts';
import { ReferencedDependentResource } from '../dependent/references/referenced-dependent.ts';
import { ReferrersDependentResource } from '../dependent/references/referrers-dependent.ts';
import { FleetDependentResource } from '../fleet/fleet-dependent.ts';
import { needsFinalizer } from '../workflow/finalizer-need.ts';
import type { LinkedWorkflow } from '../workflow/workflow.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { InformerEventSource } from '../source/informer-event-source.ts';
import type { Controller } from '../controller/controller.ts';
import { ShardLabeller } from '../coordination/shard-labeller.ts';

/** A controller without `reconcile`, and without anything that could reach beyond its own cluster. */
export interface Plannable {
  readonly reconciler: Registrable<KubernetesObject>;
  readonly workflow: LinkedWorkflow<KubernetesObject>;
  /** What a plan of it cannot show. */
  readonly notes: readonly string[];
}

/** What the stand-in for a dependent outside Kubernetes waits for. It keeps those that depend on it blocked. */
const NOT_PLANNED = 'it is not planned';

/** Reduces a controller to what a plan may run. */
export function toPlannable(controller: Controller, original: LinkedWorkflow<KubernetesObject>): Plannable {
  const { reconciler, sources } = controller;
  const skipped = original.graph.nodes
    .flatMap((node) =>
      node.dependent instanceof FleetDependentResource
        ? node.dependent.settings.workflow.graph.nodes
        : [node],
    )
    .filter(({ dependent }) => !isPlanned(dependent));
  const others = sources.declared.filter(
    (entry) => entry.kind === 'dependent' || (entry.kind === 'workflow' && entry.workflow !== original),
  );
  const unread = sources.declared.filter(
    (entry) =>
      entry.kind === 'source' && !onlyReads(entry.source) && !(entry.source instanceof ShardLabeller),
  );
  const notes = [
    ...skipped.map(
      ({ dependent }) => `"${dependent.name}" is not a Kubernetes dependent, so it is not planned.`,
    ),
    ...(others.length > 0 ? ['Dependents that reconcile() runs itself are not planned.'] : []),
    ...(unread.length > 0 ? ['Event sources outside this cluster are not started.'] : []),
    ...(original.explicitInvocation ? ['The workflow is planned as if reconcile() always invoked it.'] : []),
  ];
  return {
    notes,
    workflow: original.substituted(toPlannableNode),
    reconciler: {
      initContext: reconciler.initContext?.bind(reconciler),
      reconcile() {},
      cleanup: reconciler.cleanup && (() => {}),
      prepareEventSources: (context) =>
        (reconciler.prepareEventSources?.(context) ?? []).filter(
          (entry) => onlyReads(entry) || writesObjects(entry),
        ),
    },
  };
}

/** A node as a plan runs it, with a stand-in for a dependent that a plan may not run. */
export const toPlannableNode: NodeSubstitution = ({ dependent, ...conditions }) => ({
  ...conditions,
  dependent: isPlanned(dependent) ? dependent : standInFor(dependent),
  // No object becomes ready or disappears in a dry run, so the plan assumes that each step succeeds.
  ...(writesObjects(dependent) && { readyPostcondition: () => true }),
  deletePostcondition: undefined,
});

function isPlanned(dependent: object): boolean {
  return writesObjects(dependent) || dependent instanceof FleetDependentResource || onlyReads(dependent);
}

function writesObjects(part: object): boolean {
  return part instanceof KubernetesDependent || part instanceof ManifestsDependentResource;
}

/** Whether it only watches this cluster. An informer on another cluster is known by its lack of permissions. */
function onlyReads(part: object): boolean {
  // The one write of these is a finalizer, which a plan shows like any other change.
  if (part instanceof ReferencedDependentResource || part instanceof ReferrersDependentResource) return true;
  const isReadOnly =
    part instanceof ReadOnlyDependentResource || part instanceof ReadOnlyBulkDependentResource;
  const source: unknown = isReadOnly ? part.createEventSource() : part;
  return source instanceof InformerEventSource && source.permissions.length > 0;
}

function standInFor<P extends KubernetesObject>(
  dependent: DependentResource<unknown, P>,
): DependentResource<unknown, P> {
  return {
    name: dependent.name,
    reconcile: () => ({ operation: 'unchanged', waitingFor: NOT_PLANNED }),
    needsFinalizer: (type) => needsFinalizer(dependent, type),
  };
}
