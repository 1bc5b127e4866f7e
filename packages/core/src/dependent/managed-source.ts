import type { EventSourceContext, EventSourceHost } from '../api/event-source.ts';
import type { Namespaces } from '../api/options.ts';
import type { CacheEntry, View } from '../cache/entry.ts';
import type { CacheEvent } from '../cache/store.ts';
import type { WireObject } from '../client/wire-object.ts';
import { idOf, keyOf, type KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { shared } from '../resource/shared-text.ts';
import {
  DEPENDENT_ANNOTATION,
  HASH_ANNOTATION,
  MANAGED_BY_LABEL,
  OWNER_ANNOTATION,
  OWNER_SHARD_LABEL_PREFIX,
} from '../resource/stamp.ts';
import { CacheSource } from '../source/cache-source.ts';
import { ownershipOf } from './ownership.ts';
import { formOfReference, managedByValue, ownerKeyOf, ownerValue } from './stamping.ts';

/** What is kept beside a managed object, so that a settled run need not parse it. */
export interface Facts {
  /** The owner annotation. It and `dependent` are absent unless the stamp is whole and no one else controls the object. */
  readonly owner: string | undefined;
  readonly dependent: string | undefined;
  readonly hash: string | undefined;
  /** The labels by which we select it. */
  readonly labels: string;
  /** The form of its one owner reference, if that is to the `owner`. */
  readonly reference: string | undefined;
  /** Who owns which fields, as JSON. */
  readonly ownership: string;
  /** The fingerprint of the desired state that this version is known to match. */
  matches: string | undefined;
  /** What our delete request did to it, until the watch says so too. */
  deletion: 'gone' | 'terminating' | undefined;
}

/** A managed object as the cache holds it. */
export type ManagedEntry<T extends KubernetesObject> = CacheEntry<T, Facts>;

function factsOf(object: WireObject, managedBy: string): Facts {
  const { metadata } = object;
  const { labels = {}, annotations = {}, ownerReferences } = metadata;
  const owner = annotations[OWNER_ANNOTATION];
  const dependent = annotations[DEPENDENT_ANNOTATION] ?? '';
  const separator = dependent.indexOf('@');
  const controller = ownerReferences?.find((reference) => reference.controller);
  const isWhole =
    owner !== undefined &&
    dependent.slice(separator + 1) === keyOf(metadata) &&
    (labels[MANAGED_BY_LABEL] ?? managedBy) === managedBy &&
    (!controller || owner.endsWith(`@${controller.uid}`));
  let ourLabels = '';
  for (const label in labels) {
    if (label === MANAGED_BY_LABEL || label.startsWith(OWNER_SHARD_LABEL_PREFIX))
      ourLabels += spellLabel(label, labels[label]);
  }
  const reference = isWhole ? formOfReference(ownerReferences, owner) : undefined;
  return {
    owner: isWhole ? owner : undefined,
    dependent: isWhole ? shared(dependent.slice(0, separator)) : undefined,
    hash: annotations[HASH_ANNOTATION],
    labels: shared(ourLabels),
    reference: reference && shared(reference),
    ownership: shared(ownershipOf(object)),
    matches: undefined,
    deletion: undefined,
  };
}

function spellLabel(label: string, value: string | undefined): string {
  return `(${label}=${value})`;
}

/** One view for each field manager, so that all its dependents of a kind share an informer. */
const views = new Map<string, View<KubernetesObject, Facts>>();

/** The view in which a field manager's objects are cached. */
export function managedView(fieldManager: string): View<KubernetesObject, Facts> {
  const known = views.get(fieldManager);
  if (known) return known;
  const managedBy = managedByValue(fieldManager);
  const view = { summarize: (object: WireObject) => factsOf(object, managedBy) };
  views.set(fieldManager, view);
  return view;
}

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

  /** @internal */
  constructor(
    type: ResourceType<T>,
    name: string,
    namespaces: Namespaces | undefined,
    { configuration }: EventSourceContext<P>,
  ) {
    const managedBy = managedByValue(configuration.fieldManager);
    const view = managedView(configuration.fieldManager) as View<T, Facts>;
    super(name, { type, labelSelector: `${MANAGED_BY_LABEL}=${managedBy}`, view }, namespaces);
    this.managedBy = managedBy;
  }

  getSecondaryResources(primary: P): T[] {
    return this.current(primary).map((entry) => entry.read());
  }

  /** @internal The primary's objects, but for those that are no longer desired or that we have just deleted. */
  current(primary: P): ManagedEntry<T>[] {
    return this.ownedBy(primary).filter(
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
    return Object.entries(this.labelsFor(primary)).every(([label, value]) =>
      summary.labels.includes(spellLabel(label, value)),
    );
  }

  /** @internal How messages name one of its objects. */
  describe(key: string): string {
    return `${this.resourceType.kind} "${key}"`;
  }

  /** @internal The objects that this dependent wrote for this very primary. */
  ownedBy(primary: P): ManagedEntry<T>[] {
    return this.running?.cache.lookUp(this.#byOwner, ownerValue(primary)) ?? [];
  }

  /** @internal Any object with our label, whoever it belongs to. */
  entry(key: string): ManagedEntry<T> | undefined {
    return this.running?.cache.get(key);
  }

  /** @internal The labels by which this source finds a primary's objects. */
  labelsFor(primary: P): Record<string, string> {
    const shard = this.running?.host.runtime.shards?.labelsFor(keyOf(primary.metadata));
    return { [MANAGED_BY_LABEL]: this.managedBy, ...shard };
  }

  /** @internal */
  protected override shardSelector(host: EventSourceHost<P>): string | undefined {
    return host.runtime.shards?.selector();
  }

  /** @internal Whether an object with this key would be seen. */
  covers(key: string): boolean {
    return this.running?.cache.covers(idOf(key).namespace) ?? false;
  }

  /** @internal */
  protected primariesOf(
    { action, entry, previous }: CacheEvent<T, Facts>,
    _: unknown,
    isInitial: boolean,
  ): string[] {
    if (action === 'deleted') this.superseded.delete(entry.uid);
    // Whoever needs this source waits for it to start, and then reads it.
    if (isInitial) return [];
    const [owner] = this.#byOwner(entry);
    const [formerOwner] = previous ? this.#byOwner(previous) : [];
    const owners = formerOwner === undefined || formerOwner === owner ? [owner] : [owner, formerOwner];
    return owners.filter((value) => value !== undefined).map(ownerKeyOf);
  }

  readonly #byOwner = ({ summary }: ManagedEntry<T>): string[] =>
    summary.dependent === this.name && summary.owner !== undefined ? [summary.owner] : [];
}
