import { storedNameOf } from '../api/configuration.ts';
import { parseInventoryEntry } from '../api/inventory.ts';
import type { KubeConfigSource } from '../client/auth/kube-config.ts';
import { isApiError, parseBody } from '../client/errors.ts';
import { directClient } from '../client/create-client.ts';
import { discoverKinds } from '../client/discovery.ts';
import { objectPath } from '../client/paths.ts';
import { listAll, readObject, type Collection } from '../client/reads.ts';
import { Connection } from '../client/transport/connection.ts';
import { parseLabelSelector } from '../cache/selectors.ts';
import type { Controller } from '../controller/controller.ts';
import { finalizerInventoryOf } from '../controller/run/former-finalizers.ts';
import { inventoriesIn } from '../coordination/lease-inventory.ts';
import { sharesLeaseName } from '../coordination/lease-names.ts';
import { hasAddedFinalizer } from '../resource/managed-fields.ts';
import { STATE_FINALIZER } from '../dependent/external/state-format.ts';
import { objectSourceOf } from '../dependent/object-source.ts';
import { HOLDS_DATA } from '../dependent/kubernetes/holds-data.ts';
import { KubernetesDependent } from '../dependent/kubernetes/kubernetes-dependent.ts';
import { managedByValue, marksOf, pruneMarkFor } from '../dependent/kubernetes/owner.ts';
import { coversObject, referenceEntriesOf } from '../dependent/references/former-references.ts';
import { inUseFinalizerOf, inUseInventoryOf } from '../dependent/references/in-use-finalizer.ts';
import { FleetSource } from '../fleet/fleet-source.ts';
import type { Operator } from '../manager/operator.ts';
import { keyOf, type ManagedFieldsEntry, type ObjectMeta } from '../resource/object.ts';
import { CustomResourceDefinition, Lease, Namespace } from '../resource/kinds.ts';
import { abandonedMembers, placementsOf } from '../resource/members-annotation.ts';
import { coversKind } from '../resource/permission.ts';
import { qualifiedName, resourceType, type ResourceType } from '../resource/resource-type.ts';
import { MANAGED_BY_LABEL, MEMBER_MARK_PREFIX, PRUNE_ANNOTATION } from '../resource/stored-names.ts';
import { systemClock } from '../util/clock.ts';
import { dependentsOf } from './access.ts';
import { ownTypesOf } from './description.ts';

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
}

/** A finalizer that keeps an object for the primaries that refer to it. */
export interface InUseFinalizer {
  readonly name: string;
  /**
   * `referenced` if this release may still refer to the object. Otherwise it is `recorded` if the Leases lead the operator
   * to it, and else `unrecorded`.
   */
  readonly standing: 'referenced' | 'recorded' | 'unrecorded';
}

/** The members of one fleet in which a primary may have objects. */
export interface FleetPlacement {
  readonly fleet: string;
  readonly members: readonly string[];
  /** `renamed` if this release has the fleet's dependents under another name. */
  readonly standing: 'declared' | 'renamed' | 'removed';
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

/** What an operator has in a cluster. */
export interface ClusterScan {
  /** All objects of its own kinds and of its primaries' kinds, and all that its dependents have written. */
  readonly items: readonly ScannedObject[];
  /** For each kind that could not be searched, its name and the reason. */
  readonly unread: readonly {
    readonly name: string;
    readonly reason: string;
    readonly isEssential: boolean;
  }[];
}

/** Where to look. */
export interface ScanOptions {
  readonly kubeConfig: KubeConfigSource;
  /** The namespace that the operator runs in. */
  readonly namespace: string;
  /** Also takes in every object that has an owner, so that the garbage collector's work can be foreseen. */
  readonly withOwned?: boolean;
  /** Own kinds, as `<plural>.<group>`, whose controller an earlier release had. Its default names are searched for too. */
  readonly retiredKinds?: readonly string[];
}

/** Events are many, and belong to nobody. */
const NEVER_SEARCHED = ['events', 'events.events.k8s.io'];
const KINDS_AT_ONCE = 8;

/**
 * Searches every kind that the cluster serves, and not only those that this release uses, because an earlier release
 * may have used others. It only reads.
 */
export async function scanCluster(operator: Operator, options: ScanOptions): Promise<ClusterScan> {
  const connection = new Connection({ kubeConfig: options.kubeConfig, clock: systemClock });
  try {
    // While a CRD is being deleted, discovery leaves out `patch`, although the server still accepts it.
    const types = await discoverKinds(connection, ['list', 'delete']);
    const search = new Search(operator, connection, options, await leasesOf(operator, connection, options));
    const found: ScannedObject[][] = [];
    const unread: ClusterScan['unread'][number][] = [];
    const remaining = types.values();
    const work = async (): Promise<void> => {
      for (const type of remaining) {
        const name = qualifiedName(type);
        if (NEVER_SEARCHED.includes(name) && !search.isEssential(name)) continue;
        try {
          found.push(await search.itemsOf(type));
        } catch (error) {
          if (!isApiError(error) || error.code === 401) throw error;
          // A kind that has gone since the discovery has no objects.
          if (error.code !== 404)
            unread.push({ name, reason: error.message, isEssential: search.isEssential(name) });
        }
      }
    };
    await Promise.all(Array.from({ length: KINDS_AT_ONCE }, work));
    return {
      items: found.flat().toSorted((a, b) => (a.title < b.title ? -1 : 1)),
      unread: unread.toSorted((a, b) => (a.name < b.name ? -1 : 1)),
    };
  } finally {
    await connection.close();
  }
}

/** The operator's Leases, if the user may list them. Their name is unknown if only the Deployment turns them on. */
async function leasesOf(operator: Operator, connection: Connection, options: ScanOptions): Promise<Lease[]> {
  const { leaseCache } = operator.manager;
  const namespace = leaseCache?.options.leaseNamespace ?? options.namespace;
  try {
    const leases = await directClient(connection, { namespace, fieldManager: 'steersman' }).list(Lease);
    return leases.filter((lease) => !leaseCache || sharesLeaseName(lease, leaseCache.leaseNames));
  } catch (error) {
    if (isApiError(error, 403)) return [];
    throw error;
  }
}

/** Finds one operator's objects, a kind at a time. */
class Search {
  readonly #connection: Connection;
  readonly #options: ScanOptions;
  readonly #controllers: readonly Controller[];
  readonly #ownKinds: ReadonlySet<string>;
  readonly #managedBy: readonly string[];
  readonly #inUseFinalizers: readonly string[];
  readonly #leases: readonly Lease[];

  constructor(operator: Operator, connection: Connection, options: ScanOptions, leases: readonly Lease[]) {
    this.#leases = leases;
    this.#connection = connection;
    this.#options = options;
    this.#controllers = operator.manager.controllers;
    this.#ownKinds = new Set(ownTypesOf(operator).map(qualifiedName));
    const fieldManagers = this.#controllers.map(({ configuration }) => configuration.fieldManager);
    this.#managedBy = [...fieldManagers, ...(options.retiredKinds ?? [])].map(managedByValue);
    this.#inUseFinalizers = this.#controllers.map(({ configuration }) => inUseFinalizerOf(configuration));
  }

  /** Whether all objects of this kind matter, and not only those that a dependent has written. */
  isEssential(name: string): boolean {
    return this.#ownKinds.has(name) || this.#isRetired(name) || this.#controllersOf(name).length > 0;
  }

  async itemsOf(discovered: ResourceType): Promise<ScannedObject[]> {
    const name = qualifiedName(discovered);
    const [isOwnKind, isEssential] = [this.#ownKinds.has(name), this.isEssential(name)];
    const { withOwned } = this.#options;
    if (!isEssential && !withOwned && this.#managedBy.length === 0) return [];
    const type = isOwnKind ? await inStorageVersion(this.#connection, discovered) : discovered;
    const controllers = this.#controllersOf(name);
    const roles = await Promise.all(controllers.map((controller) => this.#roleFinder(controller)));
    const labelSelector =
      isEssential || withOwned || this.#mayBeReferredTo(name)
        ? undefined
        : `${MANAGED_BY_LABEL} in (${this.#managedBy.join()})`;
    return this.#list({ type, labelSelector }, (metadata, managedFields) => {
      const marks = this.#marksOf(type, metadata);
      const finalizers = (metadata.finalizers ?? []).filter((finalizer) =>
        finalizer === STATE_FINALIZER
          ? marks !== undefined
          : this.#inUseFinalizers.includes(finalizer) ||
            controllers.some((controller) => hasAdded(controller, finalizer, managedFields)) ||
            (this.#isRetired(name) && finalizer === `${name}/finalizer`),
      );
      const isOwned = withOwned && metadata.ownerReferences?.length;
      if (!isEssential && !marks && !isOwned && finalizers.length === 0) return undefined;
      const title = `${type.kind} ${keyOf(metadata)}`;
      const holdsData = HOLDS_DATA.has(type.kind);
      return {
        type,
        metadata,
        title,
        isOwnKind,
        holdsData,
        marks,
        finalizers,
        inUse: finalizers
          .filter((finalizer) => this.#inUseFinalizers.includes(finalizer))
          .map((finalizer) => ({ name: finalizer, standing: this.#standingOf(finalizer, type, metadata) })),
        fleets: fleetsOf(metadata, controllers),
        roles: roles.map((find) => find(metadata)),
      };
    });
  }

  /** Such objects have no label. Without Leases that record their kinds, they may be of any. */
  #mayBeReferredTo(name: string): boolean {
    const entries = this.#controllers.flatMap(({ configuration }) =>
      this.#recorded(inUseInventoryOf(configuration)),
    );
    return this.#leases.length === 0 || entries.some((entry) => parseInventoryEntry(entry).kind === name);
  }

  #standingOf(finalizer: string, type: ResourceType, { namespace }: ObjectMeta): InUseFinalizer['standing'] {
    const controllers = this.#controllers.filter(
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
        this.#recorded(inUseInventoryOf(controller.configuration)),
        this.#namespacesOf(controller),
        type,
        namespace,
      );
    if (controllers.some(isReferenced)) return 'referenced';
    return controllers.some(isRecorded) ? 'recorded' : 'unrecorded';
  }

  #recorded(inventory: string): string[] {
    return this.#leases.flatMap(({ metadata }) => inventoriesIn(metadata.annotations).get(inventory) ?? []);
  }

  #isRetired(name: string): boolean {
    return this.#options.retiredKinds?.includes(name) ?? false;
  }

  #controllersOf(name: string): Controller[] {
    return this.#controllers.filter(({ configuration }) => qualifiedName(configuration.resource) === name);
  }

  #namespacesOf({ configuration: { namespaces } }: Controller): 'all' | readonly string[] {
    return namespaces === 'current' ? [this.#options.namespace] : namespaces;
  }

  async #roleFinder(controller: Controller): Promise<(metadata: ScannedObject['metadata']) => PrimaryRole> {
    const {
      name,
      resource: type,
      labelSelector = '',
      fieldSelector,
      finalizerName,
    } = controller.configuration;
    const namespaces = this.#namespacesOf(controller);
    const finalizerNames = [finalizerName, ...this.#recorded(finalizerInventoryOf(controller.configuration))];
    const { namespaceSelector } = controller.configuration;
    const withLabels = namespaceSelector
      ? new Set(await this.#list({ type: Namespace, labelSelector: namespaceSelector }, (each) => each.name))
      : undefined;
    const hasLabels = parseLabelSelector(labelSelector);
    // The fields are not among the metadata, so the server has to select.
    const withFields = fieldSelector
      ? new Set(await this.#list({ type, fieldSelector }, ({ uid }) => uid))
      : undefined;
    return (metadata) => ({
      controller: name,
      finalizerNames,
      isSelected:
        (namespaces === 'all' || !metadata.namespace || namespaces.includes(metadata.namespace)) &&
        (!withLabels || !metadata.namespace || withLabels.has(metadata.namespace)) &&
        hasLabels({ apiVersion: type.apiVersion, kind: type.kind, metadata }) &&
        (withFields?.has(metadata.uid) ?? true),
      needsCleanup:
        controller.usesFinalizer || finalizerNames.some((each) => metadata.finalizers?.includes(each)),
    });
  }

  #marksOf(type: ResourceType, metadata: ObjectMeta): DependentMarks | undefined {
    const managedBy = metadata.labels?.[MANAGED_BY_LABEL] ?? '';
    const marks = this.#managedBy.includes(managedBy) && marksOf(metadata, managedBy);
    if (!marks) return undefined;
    const { dependent, owner } = marks;
    const controllers = this.#controllers.filter(
      ({ configuration }) => managedByValue(configuration.fieldManager) === managedBy,
    );
    return {
      dependent,
      ownerUid: owner.slice(owner.lastIndexOf('@') + 1),
      standing: standingOf(type, metadata, dependent, controllers),
      deletionPolicy: deletionPolicyOf(dependent, controllers),
      isState: metadata.finalizers?.includes(STATE_FINALIZER) ?? false,
    };
  }

  /** Lists in all namespaces. A user who may not do that gets the controllers' namespaces, if those are fixed. */
  async #list<Item>(
    collection: Collection,
    keep: (metadata: ScannedObject['metadata'], managedFields: Buffer | undefined) => Item | undefined,
  ): Promise<Item[]> {
    const listIn = async (namespace?: string): Promise<Item[]> => {
      const { items } = await listAll(
        this.#connection,
        { ...collection, namespace, metadataOnly: true },
        (object) => keep(object.metadata as ScannedObject['metadata'], object.managedFields),
      );
      return items.filter((item) => item !== undefined);
    };
    try {
      return await listIn();
    } catch (error) {
      const scopes = this.#controllers.map((controller) => this.#namespacesOf(controller));
      // An uninstall must not take a part of the cluster for the whole.
      const mayNarrow =
        !this.#options.withOwned && collection.type.scope === 'Namespaced' && !scopes.includes('all');
      if (!isApiError(error, 403) || !mayNarrow) throw error;
      return (await Promise.all([...new Set(scopes.flat())].map(listIn))).flat();
    }
  }
}

/** A custom kind in the version that is stored, which can be read while its conversion webhook is down. */
async function inStorageVersion(connection: Connection, type: ResourceType): Promise<ResourceType> {
  const path = objectPath(CustomResourceDefinition, undefined, qualifiedName(type));
  const crd = await readObject<CustomResourceDefinition>(connection, path).catch((error: unknown) => {
    if (!isApiError(error, 403)) throw error;
  });
  const stored = crd?.spec.versions.find(({ storage, served }) => storage && served);
  return stored ? resourceType({ ...type, version: stored.name }) : type;
}

/** `controllers` are those of the primary's kind. A member that a person has given up counts only for a declared fleet. */
function fleetsOf(metadata: ObjectMeta, controllers: readonly Controller[]): FleetPlacement[] {
  const sources = controllers.flatMap((each) => each.sources.all.map(([, source]) => source));
  const fleets = sources.filter((source) => source instanceof FleetSource);
  const found = new Map<string, FleetPlacement & { members: string[] }>();
  for (const controller of new Set(controllers.map(({ configuration }) => storedNameOf(configuration)))) {
    for (const { recordKey, fleet, member, digest } of placementsOf({ metadata }, controller)) {
      const isDeclared = fleets.some((each) => each.recordKey === recordKey);
      if (!isDeclared && abandonedMembers({ metadata }).has(member)) continue;
      const isRenamed = fleets.some((each) => each.digest === digest);
      const standing = isDeclared ? 'declared' : isRenamed ? 'renamed' : 'removed';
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
  if (finalizer === configuration.finalizerName) return true;
  const entries = parseBody(managedFields ?? '[]') as ManagedFieldsEntry[];
  return hasAddedFinalizer(entries, configuration.fieldManager, finalizer);
}
