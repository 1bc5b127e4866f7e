import type { Context } from '../../api/context.ts';
import type { EventSourceContext, EventSourceHost } from '../../api/event-source.ts';
import type { Filters } from '../../api/options.ts';
import { isDependentPartitionLabel } from '../../api/partition.ts';
import type { CacheEntry, Projection } from '../../cache/entry.ts';
import type { CacheEvent } from '../../cache/store.ts';
import type { KindOf, WireObject } from '../../client/wire/wire-object.ts';
import {
  idOf,
  isMarkedForDeletion,
  keyOf,
  type KubernetesObject,
  type ObjectMeta,
  type OwnerReference,
} from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import {
  DEPENDENT_ANNOTATION,
  HASH_ANNOTATION,
  OWNER_ANNOTATION,
  INPUTS_CHECK_LABEL,
  INPUTS_KEY_ANNOTATION,
  MANAGED_BY_LABEL,
  PRUNE_ANNOTATION,
} from '../../resource/stored-names.ts';
import { CacheSource } from '../../source/cache-source.ts';
import { passesFilters } from '../../source/user-code.ts';
import { shared } from '../../util/text.ts';
import { compactManagedFields } from './field-owners.ts';
import type { KubernetesObjectOptions } from './options.ts';
import { managedByValue, marksOf, ownerKeyOf, ownerValue } from './owner.ts';
import type { InputDigests } from './rollout.ts';
import { extended } from '../../util/hot-path.ts';

/** What the cache keeps beside a dependent's object, so that a run which finds it in order need not parse it. */
export interface DependentMetadata {
  /** The owner annotation. This and `dependent` are absent if an annotation is missing, or was copied from elsewhere. */
  readonly markedOwner: string | undefined;
  /** The same, but also absent if the object's controller is somebody else. */
  readonly owner: string | undefined;
  readonly dependent: string | undefined;
  /** Whether one of its owner references has the controller flag. */
  readonly hasController: boolean;
  /** Whether it has the annotation that lets it be pruned once its dependent is gone. */
  readonly isPrunable: boolean;
  readonly hash: string | undefined;
  readonly inputsCheck: string | undefined;
  readonly hasInputsKey: boolean;
  /** The labels by which we select it. */
  readonly labels: Readonly<Record<string, string>>;
  /** The type in its owner reference to the primary. Absent unless that reference is otherwise as we write it. */
  readonly ownerType: KindOf | undefined;
  /** Its `managedFields`, as compact JSON. */
  readonly managedFields: string;
  /** The fingerprint of the desired state that this version is known to match. */
  matches: string | undefined;
  /** What our delete request did to it, until the watch says so too. */
  deletion: 'gone' | 'terminating' | undefined;
  /** On the first input of a `rollOnChange`: the digests of all its inputs, and the versions that were digested. */
  inputDigests?: { readonly versions: string; readonly digests: InputDigests };
}

/** A dependent's object as the cache holds it. */
export type DependentEntry<T extends KubernetesObject> = CacheEntry<T, DependentMetadata>;

/** Whether the object has a `deletionTimestamp`, or we have sent a delete request for it. */
export function isBeingDeleted({ marked, extracted }: DependentEntry<KubernetesObject>): boolean {
  return marked || extracted.deletion !== undefined;
}

/** One projection for each field manager, so that all its dependents of a kind share an informer. */
const projections = new Map<string, DependentProjection>();

/** The projection in which a field manager's objects are cached. */
export function dependentProjection(fieldManager: string): Projection<KubernetesObject, DependentMetadata> {
  let projection = projections.get(fieldManager);
  if (!projection)
    projections.set(fieldManager, (projection = new DependentProjection(managedByValue(fieldManager))));
  return projection;
}

class DependentProjection implements Projection<KubernetesObject, DependentMetadata> {
  readonly #managedBy: string;
  /** These are equal for nearly all objects, which then share them. */
  readonly #usualLabels: DependentMetadata['labels'];
  #lastOwnerType: DependentMetadata['ownerType'];

  constructor(managedBy: string) {
    this.#managedBy = managedBy;
    this.#usualLabels = { [MANAGED_BY_LABEL]: managedBy };
  }

  extract(object: WireObject): DependentMetadata {
    const { metadata } = object;
    const { labels = {}, annotations = {} } = metadata;
    const marks = marksOf(metadata, this.#managedBy);
    const controller = metadata.ownerReferences?.find((reference) => reference.controller);
    const owner = !controller || marks?.owner.endsWith(`@${controller.uid}`) ? marks?.owner : undefined;
    return {
      markedOwner: marks?.owner,
      owner,
      dependent: marks && shared(marks.dependent),
      hasController: controller !== undefined,
      isPrunable: PRUNE_ANNOTATION in annotations,
      hash: annotations[HASH_ANNOTATION],
      inputsCheck: labels[INPUTS_CHECK_LABEL],
      hasInputsKey: INPUTS_KEY_ANNOTATION in annotations,
      labels: this.#selectedLabels(labels),
      ownerType: owner && controller ? this.#typeIn(controller, owner) : undefined,
      managedFields: compactManagedFields(object),
      matches: undefined,
      deletion: undefined,
    };
  }

  #selectedLabels(labels: Record<string, string>): DependentMetadata['labels'] {
    let ours = labels[MANAGED_BY_LABEL] === this.#managedBy ? this.#usualLabels : {};
    for (const label in labels) {
      if (isDependentPartitionLabel(label))
        ours = extended(ours, { [label]: shared(labels[label] as string) });
    }
    return ours;
  }

  #typeIn(
    { apiVersion, kind, name, blockOwnerDeletion }: OwnerReference,
    owner: string,
  ): DependentMetadata['ownerType'] {
    if (!blockOwnerDeletion || name !== idOf(ownerKeyOf(owner)).name) return undefined;
    const last = this.#lastOwnerType;
    return last?.apiVersion === apiVersion && last.kind === kind
      ? last
      : (this.#lastOwnerType = { apiVersion, kind });
  }
}

/** The options of a dependent that concern its source. */
type SourceOptions<T extends KubernetesObject, P extends KubernetesObject> = Filters<T> &
  Pick<
    KubernetesObjectOptions<T, P>,
    'namespaces' | 'rollOnChange' | 'garbageCollected' | 'deletionPolicy' | 'serviceAccount'
  >;

/** Watches the objects that one dependent has written. It selects them by our label, so no one else's are cached. */
export class KubernetesDependentSource<
  T extends KubernetesObject,
  P extends KubernetesObject,
> extends CacheSource<T, DependentMetadata, P> {
  /** @internal The value of the managed-by label. */
  readonly managedBy: string;
  /** @internal The UIDs of objects that are kept though no longer desired. They are no one's secondary resources. */
  readonly superseded = new Set<string>();
  /** @internal By the owner annotation that they are about to get, objects that count as that primary's already. */
  readonly beingTakenOver = new Map<string, DependentEntry<T>[]>();
  /** @internal By namespace and then by owner annotation, what a list has found while this was not running. */
  readonly unwatched = new Map<string | undefined, Promise<Map<string, ObjectMeta[]> | undefined>>();
  /** @internal */
  readonly options: SourceOptions<T, P>;
  /** @internal As the user gave it. In a member of a fleet, `name` has a prefix. */
  readonly dependentName: string;
  /** @internal Whether the objects are in a member of a fleet. */
  readonly isInMember: boolean;
  readonly #labels: Readonly<Record<string, string>>;
  /** The UIDs of the objects whose deletion a primary waits for. */
  readonly #awaited = new Set<string>();

  /** @internal */
  constructor(
    type: ResourceType<T>,
    name: string,
    options: SourceOptions<T, P> = {},
    { configuration, isInMember = false, markPrefix = '' }: EventSourceContext<P>,
  ) {
    const managedBy = managedByValue(configuration.fieldManager);
    const projection = dependentProjection(configuration.fieldManager) as Projection<T, DependentMetadata>;
    super(
      markPrefix + name,
      { type, labelSelector: `${MANAGED_BY_LABEL}=${managedBy}`, projection },
      options.namespaces,
    );
    this.dependentName = name;
    this.isInMember = isInMember;
    this.options = optionsIn(this, options);
    this.managedBy = managedBy;
    this.#labels = { [MANAGED_BY_LABEL]: managedBy };
  }

  /** @internal Lets the object's deletion cause a run, whatever the filters say. */
  awaitDeletionOf({ uid }: DependentEntry<T>): void {
    if (this.options.onDeleteFilter ?? this.options.genericFilter) this.#awaited.add(uid);
  }

  getSecondaryResources(primary: P): T[] {
    const current = this.current(primary);
    const added = this.beingTakenOver.get(ownerValue(primary));
    const entries = added
      ? [...new Map([...current, ...added].map((entry) => [entry.key, entry])).values()]
      : current;
    return entries.map((entry) => entry.read());
  }

  /** @internal The primary's objects, but for those that are no longer desired or that we have just deleted. */
  current(primary: P): DependentEntry<T>[] {
    // An orphan was written with rights that this primary's account may lack. It is shown once that has taken it back.
    const entries = this.options.serviceAccount ? this.ownedBy(ownerValue(primary)) : this.objectsOf(primary);
    return entries.filter(({ uid, extracted }) => !this.superseded.has(uid) && extracted.deletion !== 'gone');
  }

  /** @internal Whether this source would tell the primary, or its successor, of a change to the object. */
  reportsOn(entry: DependentEntry<T>, primary: P): boolean {
    const owner = this.#ownerOf(entry);
    if (owner === undefined || ownerKeyOf(owner) !== keyOf(primary.metadata)) return false;
    return this.selects(entry, primary);
  }

  /** @internal Whether the object has the labels by which this source finds the primary's objects. */
  selects({ extracted }: DependentEntry<T>, primary: P): boolean {
    const labels = this.labelsFor(primary);
    for (const label in labels) if (extracted.labels[label] !== labels[label]) return false;
    return true;
  }

  /** @internal How messages name one of its objects. */
  describe(key: string): string {
    return `${this.resourceType.kind} "${key}"`;
  }

  /** @internal The objects that this dependent wrote for one primary, named as in the owner annotation. */
  ownedBy(owner: string): DependentEntry<T>[] {
    return this.#writtenFor(ownerKeyOf(owner)).filter(({ extracted }) => extracted.owner === owner);
  }

  /**
   * @internal The primary's own objects, and the orphans of an earlier primary of its name. A primary that is being
   * deleted takes nothing back.
   */
  objectsOf(primary: P): DependentEntry<T>[] {
    const owner = ownerValue(primary);
    const takesOrphans = !isMarkedForDeletion(primary);
    return this.#writtenFor(keyOf(primary.metadata)).filter(
      ({ extracted, marked }) =>
        extracted.owner === owner || (takesOrphans && !extracted.hasController && !marked),
    );
  }

  /** @internal The objects of this kind that any dependent wrote for any primary with this key. */
  markedFor(primaryKey: string): DependentEntry<T>[] {
    return this.running?.cache.lookUp(byPrimaryKey, primaryKey) ?? [];
  }

  /** @internal What a restore has copied into the primary's namespace, from that of another primary with its name. */
  copiesFor({ metadata }: P): T[] {
    return (this.running?.cache.lookUp(byCopiedOwner, `${this.name}@${keyOf(metadata)}`) ?? []).map(
      (entry) => entry.read() as T,
    );
  }

  /** @internal A source of a dependent with an activation condition runs only while some primary needs it. */
  get isRunning(): boolean {
    return this.running !== undefined;
  }

  #writtenFor(primaryKey: string): DependentEntry<T>[] {
    this.checkIsRead(idOf(primaryKey).namespace);
    return this.markedFor(primaryKey).filter(({ extracted }) => extracted.dependent === this.name);
  }

  /** @internal Any object with our label, whoever it belongs to. */
  entry(key: string): DependentEntry<T> | undefined {
    return this.running?.cache.get(key);
  }

  /** @internal Whether what the cache holds under this key may be far behind the server. */
  isUnreliable(key: string): boolean {
    return this.running?.cache.isUnreliable(key) ?? false;
  }

  /** @internal The labels by which this source finds a primary's objects. */
  labelsFor(primary: P): Readonly<Record<string, string>> {
    const labels = this.running?.host.runtime.partition.labelsFor(keyOf(primary.metadata));
    return labels ? extended(this.#labels, labels) : this.#labels;
  }

  /** @internal */
  protected override partitionSelector(host: EventSourceHost<P>): string | undefined {
    return host.runtime.partition.dependentSelector();
  }

  /** @internal Whether an object with this key would be seen. Throws if its namespace could not be read yet. */
  covers(key: string): boolean {
    const { namespace } = idOf(key);
    this.checkIsRead(namespace);
    return this.running?.cache.covers(namespace) ?? false;
  }

  /** @internal */
  protected primariesOf(
    event: CacheEvent<T, DependentMetadata>,
    { log, runtime }: EventSourceHost<P>,
    isInitial: boolean,
  ): string[] {
    const { action, entry, previous } = event;
    if (action === 'deleted') this.superseded.delete(entry.uid);
    const isAwaited = action === 'deleted' && this.#awaited.delete(entry.uid);
    // Whoever needs this source waits for it to start, and then reads it.
    if (isInitial) return [];
    const owner = this.#ownerOf(entry);
    const formerOwner = previous && this.#ownerOf(previous);
    const owners = formerOwner === undefined || formerOwner === owner ? [owner] : [owner, formerOwner];
    const keys = owners.filter((value) => value !== undefined).map(ownerKeyOf);
    if (keys.length === 0 || isAwaited || passesFilters(this.options, event, log)) return keys;
    // No filter may keep a cleanup waiting for ever.
    return keys.filter((key) => runtime.primaries.get(key)?.marked);
  }

  #ownerOf({ extracted }: DependentEntry<T>): string | undefined {
    return extracted.dependent === this.name ? extracted.owner : undefined;
  }
}

/** A dependent's options as they hold in the source's cluster. A member's garbage collector does not know the primary. */
export function optionsIn<O extends { garbageCollected?: boolean | undefined }>(
  { isInMember }: { readonly isInMember: boolean },
  options: O,
): O {
  return isInMember ? { ...options, garbageCollected: false } : options;
}

function byPrimaryKey({ extracted: { markedOwner } }: DependentEntry<KubernetesObject>): string[] {
  return markedOwner === undefined ? [] : [ownerKeyOf(markedOwner)];
}

/** The marks of such a copy name its original, which has the same name in another namespace. */
function byCopiedOwner(entry: DependentEntry<KubernetesObject>): string[] {
  if (entry.extracted.markedOwner !== undefined) return [];
  const { name, namespace, annotations = {} } = entry.read().metadata;
  const [dependent, original = ''] = (annotations[DEPENDENT_ANNOTATION] ?? '').split('@');
  const owner = annotations[OWNER_ANNOTATION];
  if (owner === undefined || idOf(original).name !== name || original === entry.key) return [];
  return [`${dependent}@${keyOf({ namespace, name: idOf(ownerKeyOf(owner)).name })}`];
}

/** One dependent, for one primary, in one run: what each part of the work on its objects needs to know. */
export interface DependentScope<T extends KubernetesObject, P extends KubernetesObject> {
  /** With `isRetained`, no object may be replaced in this run. */
  readonly options: KubernetesObjectOptions<T, P> & { readonly isRetained?: boolean };
  readonly source: KubernetesDependentSource<T, P>;
  readonly primary: P;
  /** The value of the owner annotation for this primary. */
  readonly owner: string;
  /** The annotation that lets a later release prune the objects. Absent if they hold data, or outside a managed workflow. */
  readonly pruneMark: string | undefined;
  readonly context: Context<P>;
  /** Whether an object must never be pruned or deleted. */
  readonly isKept?: (object: Partial<KubernetesObject>) => boolean;
  /** Takes the place of the request that deletes an object, and tells whether nothing is left to wait for. */
  readonly remove?: (entry: DependentEntry<T>) => Promise<boolean>;
}
