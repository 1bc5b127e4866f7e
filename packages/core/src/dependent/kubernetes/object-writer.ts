import { CacheEntry } from '../../cache/entry.ts';
import type { Propagation } from '../../client/request-options.ts';
import { WireObject } from '../../client/wire/wire-object.ts';
import { idOf, type KubernetesObject } from '../../resource/object.ts';
import {
  CONTENT_VERSION_ANNOTATION,
  DEPENDENT_ANNOTATION,
  OWNER_ANNOTATION,
} from '../../resource/stored-names.ts';
import type { Assignment } from './assignment.ts';
import { claimOn, conflictOver } from './claims.ts';
import { changesData, contentVersionOf } from './content-version.ts';
import { managedView, type Facts, type ManagedEntry } from './facts.ts';
import { ownsField, readField, withField } from './field-paths.ts';
import { noteMatch } from './matching.ts';
import { parseOwnership } from './ownership.ts';
import { isOnlyTaken } from './refusals.ts';
import type { Wanted } from './wanted.ts';

/** No object has this version, so an apply that demands it can only create. */
const CREATE_ONLY_VERSION = '1';

/** The requests that a dependent sends. Each write is guarded, so that it reaches only the object that was judged. */
export class ObjectWriter<T extends KubernetesObject, P extends KubernetesObject> {
  readonly #assignment: Assignment<T, P>;

  constructor(assignment: Assignment<T, P>) {
    this.#assignment = assignment;
  }

  async read(key: string): Promise<ManagedEntry<T> | undefined> {
    const { context, source } = this.#assignment;
    const object = await context.client.get(source.resourceType, idOf(key));
    return object && this.#toEntry(WireObject.of(object));
  }

  create(wanted: Wanted): Promise<ManagedEntry<T>> {
    return this.#apply(wanted, wanted.toObject(wanted.content, { resourceVersion: CREATE_ONLY_VERSION }));
  }

  /** Whose the object is, and the values copied from it, are known only for this version, so it is demanded. */
  update(wanted: Wanted, actual: ManagedEntry<T>, object: T): Promise<ManagedEntry<T>> {
    // Leaving a field out of an apply resets it if we are its only owner, so those are sent with the value they have.
    const { fieldManager } = this.#assignment.context.configuration;
    const { ours } = parseOwnership(actual.summary.ownership, fieldManager);
    let body = wanted.enforced;
    for (const path of wanted.stamp.ceded)
      if (ownsField(ours, path)) body = withField(body, path, readField(object, path));
    for (const path of wanted.stamp.fixed)
      body = withField(body, path, readField(object, path) ?? readField(wanted.content, path));
    const update = wanted.toObject(body, actual);
    const isRecorded = Boolean(object.metadata.annotations?.[CONTENT_VERSION_ANNOTATION]);
    // An apply of the same desired state may change nothing, and must not become a write by recording a version.
    const version =
      (isRecorded || (actual.summary.hash ?? wanted.hash) !== wanted.hash) && contentVersionOf(object);
    if (version && !changesData(body, object, ours))
      Object.assign(update.metadata.annotations ?? {}, version);
    // Leaving the annotation out would not remove it if a patch has written it.
    else if (isRecorded)
      Object.assign(update.metadata.annotations ?? {}, { [CONTENT_VERSION_ANNOTATION]: '' });
    return this.#apply(wanted, update);
  }

  /** Marks a create-only object as ours, and leaves its content alone. */
  async restamp(wanted: Wanted, object: T): Promise<ManagedEntry<T>> {
    const stamp = wanted.toObject().metadata;
    const { context, source, primary } = this.#assignment;
    const restamped = await context.client.edit(source.resourceType, object, (current) => {
      // After a conflict this is a newer version, which someone else may have taken.
      const claim = claimOn(current, primary, source.managedBy);
      if (claim.holder === 'other') throw conflictOver(current, claim);
      const { metadata } = current;
      metadata.labels = { ...metadata.labels, ...source.labelsFor(primary) };
      metadata.annotations = { ...metadata.annotations, ...contentVersionOf(current) };
      for (const key of [OWNER_ANNOTATION, DEPENDENT_ANNOTATION])
        metadata.annotations[key] = stamp.annotations?.[key] ?? '';
      if (!stamp.ownerReferences) return;
      const others = metadata.ownerReferences?.filter(
        ({ uid }) => !stamp.ownerReferences?.some((ours) => ours.uid === uid),
      );
      metadata.ownerReferences = [...(others ?? []), ...stamp.ownerReferences];
    });
    return this.#toEntry(WireObject.of(restamped));
  }

  /** Throws unless the object could be created once the old one has gone. The server validates before it looks at the name. */
  async checkReplacement(wanted: Wanted): Promise<void> {
    const { context, source } = this.#assignment;
    try {
      await context.client.create<T, KubernetesObject>(source.resourceType, wanted.toObject(), {
        dryRun: true,
      });
    } catch (error) {
      if (!isOnlyTaken(error)) throw error;
    }
  }

  /** Deletes the object, once, and tells whether it is gone. */
  async remove(entry: ManagedEntry<T>, propagation?: Propagation): Promise<boolean> {
    const { context, source } = this.#assignment;
    const { summary: facts, key, uid } = entry;
    if (!facts.deletion && !entry.marked) {
      const outcome = await context.client.delete(source.resourceType, idOf(key), { uid, propagation });
      facts.deletion = outcome === 'terminating' ? 'terminating' : 'gone';
    }
    return facts.deletion === 'gone';
  }

  async #apply(wanted: Wanted, body: KubernetesObject): Promise<ManagedEntry<T>> {
    const { context, source } = this.#assignment;
    const answer = await context.client.applyUnparsed(source.resourceType, body);
    const cached = source.entry(wanted.key);
    const entry =
      cached && cached.resourceVersion === answer.metadata.resourceVersion ? cached : this.#toEntry(answer);
    noteMatch(this.#assignment, wanted, entry);
    return entry;
  }

  #toEntry(object: WireObject<T>): ManagedEntry<T> {
    return new CacheEntry<T, Facts>(object, managedView(this.#assignment.context.configuration.fieldManager));
  }
}
