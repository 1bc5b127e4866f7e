import type { EventSourceContext, EventSourceHost } from '../../api/event-source.ts';
import type { Filters } from '../../api/options.ts';
import type { View } from '../../cache/entry.ts';
import type { CacheEvent } from '../../cache/store.ts';
import { extended } from '../../util/hot-path.ts';
import { idOf, keyOf, type KubernetesObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { MANAGED_BY_LABEL } from '../../resource/stored-names.ts';
import { CacheSource } from '../../source/cache-source.ts';
import { passesFilters } from '../../source/user-code.ts';
import { managedView, type Facts, type ManagedEntry } from './facts.ts';
import type { ManagedObjectOptions } from './managed-options.ts';
import { managedByValue, ownerKeyOf, ownerValue } from './stamping.ts';

/** The finalizer by which the API server asks the garbage collector to orphan an object's dependents. */
const ORPHAN_FINALIZER = 'orphan';

/** The options of a dependent that concern its source. */
type ManagedSourceOptions<T extends KubernetesObject, P extends KubernetesObject> = Filters<T> &
  Pick<ManagedObjectOptions<T, P>, 'namespaces' | 'garbageCollected'>;

/** Watches the objects that one dependent has written. It selects them by our label, so no one else's are cached. */
export class ManagedSource<T extends KubernetesObject, P extends KubernetesObject> extends CacheSource<
  T,
  Facts,
  P
> {
  /** @internal The value of the managed-by label. */
  readonly managedBy: string;
  /** @internal The UIDs of objects that are kept though no longer desired. They are no one's secondary resources. */
  readonly superseded = new Set<string>();
  /** @internal The UIDs of the primaries that the watch has shown with the `orphan` finalizer. */
  readonly orphaning = new Set<string>();
  /** @internal */
  readonly options: ManagedSourceOptions<T, P>;
  readonly #labels: Readonly<Record<string, string>>;
  /** The UIDs of the objects for whose end a primary waits. */
  readonly #awaited = new Set<string>();

  /** @internal */
  constructor(
    type: ResourceType<T>,
    name: string,
    options: ManagedSourceOptions<T, P> = {},
    { configuration }: EventSourceContext<P>,
  ) {
    const managedBy = managedByValue(configuration.fieldManager);
    const view = managedView(configuration.fieldManager) as View<T, Facts>;
    super(name, { type, labelSelector: `${MANAGED_BY_LABEL}=${managedBy}`, view }, options.namespaces);
    this.options = options;
    this.managedBy = managedBy;
    this.#labels = { [MANAGED_BY_LABEL]: managedBy };
  }

  override start(host: EventSourceHost<P>): Promise<void> {
    // The garbage collector may have removed that finalizer again before a cleanup gets its turn.
    host.onPrimaryChange((change) => {
      if (change.isRemoval) return void this.orphaning.delete(change.uid);
      const isMarked = host.runtime.primaries.get(change.key)?.marked;
      if (isMarked && change.read().metadata.finalizers?.includes(ORPHAN_FINALIZER))
        this.orphaning.add(change.uid);
    });
    return super.start(host);
  }

  /** @internal Lets the object's deletion cause a run, whatever the filters say. */
  awaitDeletionOf({ uid }: ManagedEntry<T>): void {
    if (this.options.onDeleteFilter ?? this.options.genericFilter) this.#awaited.add(uid);
  }

  getSecondaryResources(primary: P): T[] {
    return this.current(primary).map((entry) => entry.read());
  }

  /** @internal The primary's objects, but for those that are no longer desired or that we have just deleted. */
  current(primary: P): ManagedEntry<T>[] {
    return this.ownedBy(ownerValue(primary)).filter(
      ({ uid, summary }) => !this.superseded.has(uid) && summary.deletion !== 'gone',
    );
  }

  /** @internal Whether this source would tell the primary, or its successor, of a change to the object. */
  reportsOn(entry: ManagedEntry<T>, primary: P): boolean {
    const [owner] = this.#byOwner(entry);
    if (owner === undefined || ownerKeyOf(owner) !== keyOf(primary.metadata)) return false;
    return this.selects(entry, primary);
  }

  /** @internal Whether the object has the labels by which this source finds the primary's objects. */
  selects({ summary }: ManagedEntry<T>, primary: P): boolean {
    const labels = this.labelsFor(primary);
    for (const label in labels) if (summary.labels[label] !== labels[label]) return false;
    return true;
  }

  /** @internal How messages name one of its objects. */
  describe(key: string): string {
    return `${this.resourceType.kind} "${key}"`;
  }

  /** @internal The objects that this dependent wrote for one primary, named as in the owner annotation. */
  ownedBy(owner: string): ManagedEntry<T>[] {
    this.checkIsRead(idOf(ownerKeyOf(owner)).namespace);
    return this.running?.cache.lookUp(this.#byOwner, owner) ?? [];
  }

  /** @internal Any object with our label, whoever it belongs to. */
  entry(key: string): ManagedEntry<T> | undefined {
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
    event: CacheEvent<T, Facts>,
    { log, runtime }: EventSourceHost<P>,
    isInitial: boolean,
  ): string[] {
    const { action, entry, previous } = event;
    if (action === 'deleted') this.superseded.delete(entry.uid);
    const isAwaited = action === 'deleted' && this.#awaited.delete(entry.uid);
    // Whoever needs this source waits for it to start, and then reads it.
    if (isInitial) return [];
    const [owner] = this.#byOwner(entry);
    const [formerOwner] = previous ? this.#byOwner(previous) : [];
    const owners = formerOwner === undefined || formerOwner === owner ? [owner] : [owner, formerOwner];
    const keys = owners.filter((value) => value !== undefined).map(ownerKeyOf);
    if (keys.length === 0 || isAwaited || passesFilters(this.options, event, log)) return keys;
    // No filter may keep a cleanup waiting for ever.
    return keys.filter((key) => runtime.primaries.get(key)?.marked);
  }

  readonly #byOwner = ({ summary }: ManagedEntry<T>): string[] =>
    summary.dependent === this.name && summary.owner !== undefined ? [summary.owner] : [];
}
