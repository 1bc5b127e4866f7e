import { storedNameOf } from '../api/configuration.ts';
import { parseInventoryEntry } from '../api/inventory.ts';
import { parseBody } from '../client/errors.ts';
import type { Controller } from '../controller/controller.ts';
import { finalizerInventoryOf } from '../api/inventory.ts';
import { inventoriesIn } from '../coordination/lease-inventory.ts';
import { hasAddedFinalizer } from '../resource/managed-fields.ts';
import { objectSourceOf } from '../dependent/object-source.ts';
import { HOLDS_DATA } from '../dependent/kubernetes/holds-data.ts';
import {
  KubernetesDependent,
  KubernetesDependentResource,
} from '../dependent/kubernetes/kubernetes-dependent.ts';
import { managedByValue, marksOf, pruneMarkFor } from '../dependent/kubernetes/owner.ts';
import { ManifestsDependentResource } from '../dependent/manifests/manifests-dependent.ts';
import { coversObject, referenceEntriesOf } from '../dependent/references/former-references.ts';
import { inUseFinalizerOf, inUseInventoryOf } from '../dependent/references/in-use-finalizer.ts';
import { FleetSource } from '../fleet/fleet-source.ts';
import type { Operator } from '../manager/operator.ts';
import { keyOf, type ManagedFieldsEntry, type ObjectMeta } from '../resource/object.ts';
import { Lease } from '../resource/kinds.ts';
import { abandonedMembers, placementsOf } from '../resource/members-annotation.ts';
import { coversKind } from '../resource/permission.ts';
import { qualifiedName, type ResourceType } from '../resource/resource-type.ts';
import {
  MANAGED_BY_LABEL,
  MEMBER_MARK_PREFIX,
  PRUNE_ANNOTATION,
  STATE_FINALIZER,
} from '../resource/stored-names.ts';
import { dependentsOf } from './access.ts';
import { ownTypesOf } from './description.ts';
import { formerFinalizerNamesOf } from '../controller/run/former-finalizers.ts';

/** What one controller has to do with an object of its primaries' kind. */
export interface PrimaryRole {
  readonly controller: string;
  /** Whether the controller's namespaces and selectors take it in. */
  readonly isSelected: boolean;
  /** The name of its finalizer, and those that earlier releases have recorded on the operator's Leases. */
  readonly finalizerNames: readonly string[];
  /** Whether the controller has work to do when it is deleted. */
  readonly needsCleanup: boolean;
}

/** What an object's annotations say of the dependent that wrote it, and what this release makes of that. */
export interface DependentMarks {
  readonly dependent: string;
  readonly ownerUid: string;
  /**
   * `declared` if this release has the dependent. Otherwise the object is `prunable` if it was marked as safe to delete,
   * `dynamic` if `reconcile` may create its kind and so may still use it, and else `abandoned`.
   */
  readonly standing: 'declared' | 'prunable' | 'dynamic' | 'abandoned';
  /** The dependent's `deletionPolicy`. A function is `'Conditional'`. */
  readonly deletionPolicy: 'Delete' | 'Retain' | 'Conditional';
  /** Whether it is a state object, which records external resources. */
  readonly isState: boolean;
  /** This release's dependents that write its kind, and so would take it over if they desired it. */
  readonly possibleHeirs: readonly { controller: string; dependent: string; isSingle: boolean }[];
}

/** A finalizer that keeps an object for the primaries that refer to it. */
export interface InUseFinalizer {
  readonly name: string;
  /**
   * `referenced` if this release may still refer to the object. Otherwise it is `recorded` if a Lease or a primary leads the operator
   * to it, and else `unrecorded`.
   */
  readonly standing: 'referenced' | 'recorded' | 'unrecorded';
}

/** The members of one fleet in which a primary may have objects. */
export interface FleetPlacement {
  readonly fleet: string;
  readonly members: readonly string[];
  /** A fleet that this release no longer has is `pruned` by another, and `stranded` if its controller has none left. */
  readonly standing: 'declared' | 'pruned' | 'stranded';
}

/** One object in the cluster. Only its metadata has been read. */
export interface ScannedObject {
  readonly type: ResourceType;
  readonly metadata: Readonly<ObjectMeta & { uid: string }>;
  /** Such as `Secret shop/keys`. */
  readonly title: string;
  /** Whether the operator defines its kind. */
  readonly isOwnKind: boolean;
  readonly holdsData: boolean;
  /** One for each controller of its kind. */
  readonly roles: readonly PrimaryRole[];
  /** Present if one of the operator's dependents has written it. */
  readonly marks?: DependentMarks | undefined;
  /** Those of its finalizers that the operator has added, in whatever release. */
  readonly finalizers: readonly string[];
  /** Those among them that are on it because primaries refer to it. */
  readonly inUse: readonly InUseFinalizer[];
  /** Where it has objects in other clusters. */
  readonly fleets: readonly FleetPlacement[];
}

/** What a scan is told about the operator, beyond its program. */
export interface ClassifierOptions {
  /** The namespace that the operator runs in. */
  readonly namespace: string;
  /** Own kinds, as `<plural>.<group>`, whose controller an earlier release had. Its default names are searched for too. */
  readonly retiredKinds?: readonly string[];
}

/** Which objects of its primaries' kind a controller's namespaces and selectors take in. */
export interface Selection {
  readonly controller: Controller;
  selects(metadata: ScannedObject['metadata']): boolean;
}

/** Tells from an object's metadata what an operator, in this or an earlier release, has to do with it. It sends no request. */
export class ObjectClassifier {
  readonly controllers: readonly Controller[];
  /** The values of the managed-by label that are the operator's. */
  readonly managedBy: readonly string[];
  readonly #options: ClassifierOptions;
  readonly #ownKinds: ReadonlySet<string>;
  readonly #inUseFinalizers: readonly string[];
  readonly #leases: readonly Lease[];
  /** Present for an operator without a Lease: by in-use finalizer, the entries that the primaries so far have recorded. */
  readonly #onPrimaries: Map<string, Set<string>> | undefined;

  constructor(operator: Operator, options: ClassifierOptions, leases: readonly Lease[]) {
    this.#leases = leases;
    this.#options = options;
    this.#onPrimaries = operator.manager.leaseCache ? undefined : new Map();
    this.controllers = operator.manager.controllers;
    this.#ownKinds = new Set(ownTypesOf(operator).map(qualifiedName));
    const fieldManagers = this.controllers.map(({ configuration }) => configuration.fieldManager);
    this.managedBy = [...fieldManagers, ...(options.retiredKinds ?? [])].map(managedByValue);
    this.#inUseFinalizers = this.controllers.map(({ configuration }) => inUseFinalizerOf(configuration));
  }

  isOwnKind(name: string): boolean {
    return this.#ownKinds.has(name);
  }

  /** Whether all objects of this kind matter, and not only those that a dependent has written. */
  isEssential(name: string): boolean {
    return this.isOwnKind(name) || this.#isRetired(name) || this.controllersOf(name).length > 0;
  }

  /** `selections` has one entry for each controller of the object's kind. */
  classify(
    type: ResourceType,
    metadata: ScannedObject['metadata'],
    managedFields: Buffer | undefined,
    selections: readonly Selection[],
  ): ScannedObject {
    const name = qualifiedName(type);
    const controllers = selections.map(({ controller }) => controller);
    const marks = this.#marksOf(type, metadata);
    for (const selection of selections) this.#noteRecordedReferences(selection, metadata);
    const standingOf = (finalizer: string) => this.#inUseStandingOf(finalizer, type, metadata);
    const finalizers = (metadata.finalizers ?? []).filter((finalizer) =>
      finalizer === STATE_FINALIZER
        ? marks !== undefined
        : this.#inUseFinalizers.includes(finalizer) ||
          controllers.some((controller) => hasAdded(controller, finalizer, managedFields)) ||
          (this.#isRetired(name) && finalizer === `${name}/finalizer`),
    );
    return {
      type,
      metadata,
      title: `${type.kind} ${keyOf(metadata)}`,
      isOwnKind: this.isOwnKind(name),
      holdsData: HOLDS_DATA.has(type.kind),
      marks,
      finalizers,
      inUse: finalizers
        .filter((finalizer) => this.#inUseFinalizers.includes(finalizer))
        .map((finalizer) => ({
          name: finalizer,
          // The primary that records the object's kind may come later in the scan.
          get standing() {
            return standingOf(finalizer);
          },
        })),
      fleets: fleetsOf(metadata, controllers),
      roles: selections.map((selection) => this.#roleOf(selection, metadata)),
    };
  }

  /**
   * Whether objects of this kind may have an in-use finalizer. Those have no label to select them by. Without Leases that
   * record their kinds, they may be of any kind.
   */
  mayBeReferredTo(name: string): boolean {
    const entries = this.controllers.flatMap(({ configuration }) =>
      this.#recorded(inUseInventoryOf(configuration)),
    );
    return this.#leases.length === 0 || entries.some((entry) => parseInventoryEntry(entry).kind === name);
  }

  controllersOf(name: string): Controller[] {
    return this.controllers.filter(({ configuration }) => qualifiedName(configuration.resource) === name);
  }

  namespacesOf({ configuration: { namespaces } }: Controller): 'all' | readonly string[] {
    return namespaces === 'current' ? [this.#options.namespace] : namespaces;
  }

  #inUseStandingOf(
    finalizer: string,
    type: ResourceType,
    { namespace }: ObjectMeta,
  ): InUseFinalizer['standing'] {
    const controllers = this.controllers.filter(
      ({ configuration }) => inUseFinalizerOf(configuration) === finalizer,
    );
    const isReferenced = ({ sources, configuration: { permissions = [] } }: Controller): boolean => {
      const entries = referenceEntriesOf(
        sources.all.map(([, source]) => source),
        () => this.#options.namespace,
      );
      // A dependent that reconcile() uses without declaring it shows only in the permissions.
      const mayWatch = permissions.some(
        ({ resource, verbs }) => coversKind(resource, type) && verbs.includes('watch'),
      );
      return mayWatch || coversObject(entries, 'all', type, namespace);
    };
    const isRecorded = (controller: Controller): boolean =>
      coversObject(
        [
          ...this.#recorded(inUseInventoryOf(controller.configuration)),
          ...(this.#onPrimaries?.get(finalizer) ?? []),
        ],
        this.namespacesOf(controller),
        type,
        namespace,
      );
    if (controllers.some(isReferenced)) return 'referenced';
    return controllers.some(isRecorded) ? 'recorded' : 'unrecorded';
  }

  #noteRecordedReferences(selection: Selection, metadata: ScannedObject['metadata']): void {
    const finalizer = inUseFinalizerOf(selection.controller.configuration);
    const entries = metadata.annotations?.[finalizer]?.split(',');
    if (entries && selection.selects(metadata))
      this.#onPrimaries?.set(finalizer, new Set([...(this.#onPrimaries.get(finalizer) ?? []), ...entries]));
  }

  #recorded(inventory: string): string[] {
    return this.#leases.flatMap(({ metadata }) => inventoriesIn(metadata.annotations).get(inventory) ?? []);
  }

  #isRetired(name: string): boolean {
    return this.#options.retiredKinds?.includes(name) ?? false;
  }

  #roleOf(selection: Selection, metadata: ScannedObject['metadata']): PrimaryRole {
    const { configuration, usesFinalizer } = selection.controller;
    const finalizerNames = [
      configuration.finalizerName,
      ...formerFinalizerNamesOf(configuration),
      ...this.#recorded(finalizerInventoryOf(configuration)),
    ];
    return {
      controller: configuration.name,
      finalizerNames,
      isSelected: selection.selects(metadata),
      needsCleanup: usesFinalizer || finalizerNames.some((each) => metadata.finalizers?.includes(each)),
    };
  }

  #marksOf(type: ResourceType, metadata: ObjectMeta): DependentMarks | undefined {
    const managedBy = metadata.labels?.[MANAGED_BY_LABEL] ?? '';
    const marks = this.managedBy.includes(managedBy) && marksOf(metadata, managedBy);
    if (!marks) return undefined;
    const { dependent, owner } = marks;
    const controllers = this.controllers.filter(
      ({ configuration }) => managedByValue(configuration.fieldManager) === managedBy,
    );
    const standing = standingOf(type, metadata, dependent, controllers);
    return {
      dependent,
      ownerUid: owner.slice(owner.lastIndexOf('@') + 1),
      standing,
      possibleHeirs: standing === 'declared' ? [] : controllers.flatMap((each) => writersOf(type, each)),
      deletionPolicy: deletionPolicyOf(dependent, controllers),
      isState: metadata.finalizers?.includes(STATE_FINALIZER) ?? false,
    };
  }
}

/** `controllers` are those of the primary's kind. A member that a person has given up counts only for a declared fleet. */
function fleetsOf(metadata: ObjectMeta, controllers: readonly Controller[]): FleetPlacement[] {
  const sources = controllers.flatMap((each) => each.sources.all.map(([, source]) => source));
  const fleets = sources.filter((source) => source instanceof FleetSource);
  const found = new Map<string, FleetPlacement & { members: string[] }>();
  for (const controller of new Set(controllers.map(({ configuration }) => storedNameOf(configuration)))) {
    for (const { recordKey, fleet, member } of placementsOf({ metadata }, controller)) {
      const isDeclared = fleets.some((each) => each.recordKey === recordKey);
      if (!isDeclared && abandonedMembers({ metadata }).has(member)) continue;
      const isPruned = fleets.some((each) => each.recordKey.endsWith(`@${controller}`));
      const standing = isDeclared ? 'declared' : isPruned ? 'pruned' : 'stranded';
      const placement = found.get(recordKey) ?? { fleet, members: [], standing };
      found.set(recordKey, placement);
      placement.members.push(member);
    }
  }
  return [...found.values()];
}

function deletionPolicyOf(
  dependent: string,
  controllers: readonly Controller[],
): DependentMarks['deletionPolicy'] {
  for (const { sources } of controllers) {
    const declared = sources.get(dependent);
    const policy = (objectSourceOf(declared)?.options ?? declared?.anyKindOptions)?.deletionPolicy;
    if (policy) return typeof policy === 'string' ? policy : 'Conditional';
  }
  return 'Delete';
}

function writersOf(type: ResourceType, controller: Controller): DependentMarks['possibleHeirs'] {
  return dependentsOf(controller)
    .filter((each) =>
      each instanceof ManifestsDependentResource
        ? (each.options.kinds?.some((kind) => coversKind(kind, type)) ?? true)
        : each instanceof KubernetesDependent && qualifiedName(each.resourceType) === qualifiedName(type),
    )
    .map((each) => ({
      controller: controller.configuration.name,
      dependent: each.name,
      isSingle: each instanceof KubernetesDependentResource,
    }));
}

function standingOf(
  type: ResourceType,
  { annotations }: ObjectMeta,
  dependent: string,
  controllers: readonly Controller[],
): DependentMarks['standing'] {
  const isOfKind = (other: ResourceType): boolean => qualifiedName(other) === qualifiedName(type);
  const isDeclared = controllers
    .flatMap(dependentsOf)
    .some(
      (each) =>
        each.name === dependent && (!(each instanceof KubernetesDependent) || isOfKind(each.resourceType)),
    );
  // This cluster may be a member of the operator's own fleet.
  if (isDeclared || dependent.startsWith(MEMBER_MARK_PREFIX)) return 'declared';
  const configurations = controllers.map(({ configuration }) => configuration);
  if (configurations.some((each) => annotations?.[PRUNE_ANNOTATION] === pruneMarkFor(each, type)))
    return 'prunable';
  const mayCreate = configurations
    .flatMap(({ permissions = [] }) => permissions)
    .some(
      ({ resource, verbs }) =>
        coversKind(resource, type) && (verbs.includes('create') || verbs.includes('*')),
    );
  return mayCreate ? 'dynamic' : 'abandoned';
}

/** A finalizer under a former name is known by the field manager that has added it. */
function hasAdded(
  { configuration }: Controller,
  finalizer: string,
  managedFields: Buffer | undefined,
): boolean {
  if ([configuration.finalizerName, ...formerFinalizerNamesOf(configuration)].includes(finalizer))
    return true;
  const entries = parseBody(managedFields ?? '[]') as ManagedFieldsEntry[];
  return hasAddedFinalizer(entries, configuration.fieldManager, finalizer);
}
