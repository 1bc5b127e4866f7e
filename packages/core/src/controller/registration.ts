import type { ResolvedConfiguration } from '../api/options.ts';
import type { Registrable } from '../api/reconciler.ts';
import { KubernetesDependentSource } from '../dependent/kubernetes/dependent-source.ts';
import { inUseFinalizerOf } from '../dependent/references/in-use-finalizer.ts';
import type { LinkedWorkflow } from '../workflow/workflow.ts';
import { ConfigurationError } from '../util/errors.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { qualifiedName } from '../resource/resource-type.ts';
import type { Controller } from './controller.ts';

/** Whether every primary gets our finalizer. Throws if the options forbid one that is needed. */
export function decideOnFinalizer<P extends KubernetesObject>(
  { name, resource, triggerReconcilerOnAllEvents }: ResolvedConfiguration<P>,
  reconciler: Registrable<P>,
  workflow: LinkedWorkflow<P> | undefined,
): boolean {
  const dependent = workflow?.dependentNeedingFinalizer(resource);
  const isCleaner = reconciler.cleanup !== undefined;
  if (!isCleaner && dependent === undefined) return false;
  if (!triggerReconcilerOnAllEvents) return isCleaner || Boolean(workflow?.alwaysNeedsFinalizer(resource));
  const [cause, remedy] = reconciler.cleanup
    ? [
        'A cleanup() method',
        'Clean up in reconcile(), with context.addFinalizer() and context.removeFinalizer()',
      ]
    : [
        `The dependent "${dependent}"`,
        'Take it out of the workflow, and reconcile and delete it from reconcile()',
      ];
  throw new ConfigurationError(
    `Controller "${name}": ${cause} needs a managed finalizer, which option "triggerReconcilerOnAllEvents" turns off. ${remedy}; or drop that option.`,
  );
}

/** Throws if a new controller would get in the way of one that is registered. */
export function checkCoexistence(added: Controller, others: readonly Controller[]): void {
  const { name, finalizerName, fieldManager, manageStatus } = added.configuration;
  const ours = new Set(dependentNamesOf(added));
  for (const other of others) {
    const clash = (what: string, option: string): ConfigurationError =>
      new ConfigurationError(
        `Controllers "${other.configuration.name}" and "${name}" ${what}. Give one of them another "${option}".`,
      );
    if (other.configuration.name === name) {
      throw new ConfigurationError(`Two controllers are named "${name}". Give one of them another "name".`);
    }
    // With a shared finalizer, the first controller to finish its cleanup would release the primary for both.
    if (other.configuration.finalizerName === finalizerName && mayFinalize(other) && mayFinalize(added)) {
      throw clash(`would share the finalizer "${finalizerName}"`, 'finalizerName');
    }
    // With the same field manager and dependent name, each controller would prune the other's objects.
    const theirs = other.configuration.fieldManager === fieldManager ? dependentNamesOf(other) : [];
    const sharedDependent = theirs.find((dependent) => ours.has(dependent));
    if (sharedDependent !== undefined) {
      throw clash(
        `both have a dependent "${sharedDependent}" under the field manager "${fieldManager}"`,
        'fieldManager',
      );
    }
    if (manageStatus && other.configuration.manageStatus && isSameKind(added, other)) {
      throw clash('both manage the status', 'manageStatus');
    }
  }
}

/** Whether another controller with the same field manager, and so with the same label, has a dependent of this name. */
export function isDependentOfSibling(
  dependent: string,
  controller: Controller,
  all: readonly Controller[],
): boolean {
  const { fieldManager } = controller.configuration;
  return all.some(
    (other) =>
      other !== controller &&
      other.configuration.fieldManager === fieldManager &&
      other.sources.get(dependent),
  );
}

/** Whether another of the controllers may put a finalizer of this name on primaries, or on what they refer to. */
export function isFinalizerOfSibling(
  finalizerName: string,
  controller: Controller,
  all: readonly Controller[],
): boolean {
  const mayAdd = (other: Controller): boolean =>
    finalizerName === inUseFinalizerOf(other.configuration)
      ? other.sources.all.some(([, source]) => source.isReference)
      : finalizerName === other.configuration.finalizerName && mayFinalize(other);
  return all.some((other) => other !== controller && mayAdd(other));
}

/** Any workflow counts, because it may ask for the finalizer at any time. */
function mayFinalize({ usesFinalizer, workflow, configuration }: Controller): boolean {
  return usesFinalizer || workflow !== undefined || configuration.triggerReconcilerOnAllEvents;
}

/** For each kind, the controller that keeps `observedGeneration` and `Ready`: the one that asks to, or else the first. */
export function chooseStatusManagers(controllers: readonly Controller[]): Set<Controller> {
  const chosen = new Map<string, Controller>();
  for (const controller of controllers) {
    const { resource, manageStatus } = controller.configuration;
    const kind = qualifiedName(resource);
    if (manageStatus ?? !chosen.has(kind)) chosen.set(kind, controller);
  }
  return new Set(chosen.values());
}

/** Versions of a kind show the same objects. */
function isSameKind(a: Controller, b: Controller): boolean {
  return qualifiedName(a.configuration.resource) === qualifiedName(b.configuration.resource);
}

function dependentNamesOf({ sources }: Controller): string[] {
  return sources.all
    .filter(([, source]) => source instanceof KubernetesDependentSource || source.anyKindOptions)
    .map(([name]) => name);
}
