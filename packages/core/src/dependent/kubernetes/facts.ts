import type { CacheEntry, View } from '../../cache/entry.ts';
import type { KindOf, WireObject } from '../../client/wire/wire-object.ts';
import { extended } from '../../util/hot-path.ts';
import { idOf, type KubernetesObject, type OwnerReference } from '../../resource/object.ts';
import { shared } from '../../util/shared-text.ts';
import {
  DEPENDENT_ANNOTATION,
  HASH_ANNOTATION,
  INPUTS_CHECK_LABEL,
  MANAGED_BY_LABEL,
  OWNER_ANNOTATION,
  OWNER_SHARD_LABEL_PREFIX,
} from '../../resource/stored-names.ts';
import { ownershipOf } from './ownership-text.ts';
import { managedByValue, ownerKeyOf } from './stamping.ts';

/** What is kept beside a managed object, so that a run which finds it in order need not parse it. */
export interface Facts {
  /** The owner annotation. It and `dependent` are absent unless the stamp is whole and no one else controls the object. */
  readonly owner: string | undefined;
  readonly dependent: string | undefined;
  readonly hash: string | undefined;
  readonly inputsCheck: string | undefined;
  /** The labels by which we select it. */
  readonly labels: Readonly<Record<string, string>>;
  /** The type in its reference to the `owner`, if the rest of that is as we write it. */
  readonly ownerType: KindOf | undefined;
  /** Who owns which fields, as JSON. */
  readonly ownership: string;
  /** Stands for the desired state that this version is known to match. */
  matches: string | undefined;
  /** What our delete request did to it, until the watch says so too. */
  deletion: 'gone' | 'terminating' | undefined;
}

/** A managed object as the cache holds it. */
export type ManagedEntry<T extends KubernetesObject> = CacheEntry<T, Facts>;

/** One view for each field manager, so that all its dependents of a kind share an informer. */
const views = new Map<string, ManagedView>();

/** The view in which a field manager's objects are cached. */
export function managedView(fieldManager: string): View<KubernetesObject, Facts> {
  let view = views.get(fieldManager);
  if (!view) views.set(fieldManager, (view = new ManagedView(managedByValue(fieldManager))));
  return view;
}

class ManagedView implements View<KubernetesObject, Facts> {
  readonly #managedBy: string;
  /** These are equal for nearly all objects, which then share them. */
  readonly #usualLabels: Facts['labels'];
  #lastOwnerType: Facts['ownerType'];

  constructor(managedBy: string) {
    this.#managedBy = managedBy;
    this.#usualLabels = { [MANAGED_BY_LABEL]: managedBy };
  }

  summarize(object: WireObject): Facts {
    const { metadata } = object;
    const { labels = {}, annotations = {} } = metadata;
    const owner = annotations[OWNER_ANNOTATION];
    const dependent = annotations[DEPENDENT_ANNOTATION] ?? '';
    const separator = dependent.indexOf('@');
    const controller = metadata.ownerReferences?.find((reference) => reference.controller);
    const isWhole =
      owner !== undefined &&
      dependent.slice(separator + 1) === object.key &&
      (labels[MANAGED_BY_LABEL] ?? this.#managedBy) === this.#managedBy &&
      (!controller || owner.slice(owner.lastIndexOf('@') + 1) === controller.uid);
    return {
      owner: isWhole ? owner : undefined,
      dependent: isWhole ? shared(dependent.slice(0, separator)) : undefined,
      hash: annotations[HASH_ANNOTATION],
      inputsCheck: labels[INPUTS_CHECK_LABEL],
      labels: this.#ours(labels),
      ownerType: isWhole && controller ? this.#typeIn(controller, owner) : undefined,
      ownership: ownershipOf(object),
      matches: undefined,
      deletion: undefined,
    };
  }

  #ours(labels: Record<string, string>): Facts['labels'] {
    let ours = labels[MANAGED_BY_LABEL] === this.#managedBy ? this.#usualLabels : {};
    for (const label in labels) {
      if (label.startsWith(OWNER_SHARD_LABEL_PREFIX))
        ours = extended(ours, { [label]: shared(labels[label] as string) });
    }
    return ours;
  }

  #typeIn({ apiVersion, kind, name, blockOwnerDeletion }: OwnerReference, owner: string): Facts['ownerType'] {
    if (!blockOwnerDeletion || name !== idOf(ownerKeyOf(owner)).name) return undefined;
    const last = this.#lastOwnerType;
    return last?.apiVersion === apiVersion && last.kind === kind
      ? last
      : (this.#lastOwnerType = { apiVersion, kind });
  }
}
