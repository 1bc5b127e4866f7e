import { CacheEntry } from '../../cache/entry.ts';
import type { KubernetesClient } from '../../client/client.ts';
import { ConnectionError, isApiError } from '../../client/errors.ts';
import type { Propagation } from '../../client/request-options.ts';
import { WireObject } from '../../client/wire/wire-object.ts';
import { idOf, type KubernetesObject } from '../../resource/object.ts';
import {
  CONTENT_VERSION_ANNOTATION,
  DEPENDENT_ANNOTATION,
  FIELD_TOKENS_ANNOTATION,
  OWNER_ANNOTATION,
  PRUNE_ANNOTATION,
} from '../../resource/stored-names.ts';
import { toError } from '../../util/errors.ts';
import {
  dependentProjection,
  isBeingDeleted,
  type DependentEntry,
  type DependentMetadata,
  type DependentScope,
} from './dependent-source.ts';
import type { DesiredObject } from './desired-object.ts';
import { noteMatch } from './drift.ts';
import { FieldClaims } from './field-claims.ts';
import { parseFieldOwners } from './field-owners.ts';
import { ownsField, readField, withField } from './field-paths.ts';
import { compareTokens } from './field-tokens.ts';
import { setInputsKey } from './inputs-key.ts';
import { objectClientOf } from './object-client.ts';
import { ownerOf, ownershipError } from './owner.ts';
import { invalidFieldsOf, isImmutableChange, isOnlyTaken } from './refusals.ts';
import { changesData, contentVersionOf } from './rollout.ts';
import { silentRefusal, withDefaultIpFamilyPolicy, withoutOutgrownSize } from './sticky-fields.ts';

/** No object has this version, so an apply that demands it can only create. */
const CREATE_ONLY_VERSION = '1';

/** The requests that a dependent sends. Each write has a precondition, so it reaches only the object that was decided on. */
export class ObjectWriter<T extends KubernetesObject, P extends KubernetesObject> {
  readonly #scope: DependentScope<T, P>;

  constructor(scope: DependentScope<T, P>) {
    this.#scope = scope;
  }

  get #client(): KubernetesClient {
    return objectClientOf(this.#scope.options, this.#scope.context);
  }

  async read(key: string): Promise<DependentEntry<T> | undefined> {
    const { source } = this.#scope;
    const object = await this.#client.get(source.resourceType, idOf(key));
    return object && this.#toEntry(WireObject.of(object));
  }

  create(desired: DesiredObject): Promise<DependentEntry<T>> {
    const body = desired.toObject(desired.content, { resourceVersion: CREATE_ONLY_VERSION });
    return this.#apply(desired, setInputsKey(this.#scope, body, undefined));
  }

  /**
   * Applies with an optimistic lock, since the owner was checked, and values are copied, for this version only.
   * Fields that the apply could not remove by itself are claimed for it.
   */
  async update(desired: DesiredObject, actual: DependentEntry<T>, object: T): Promise<DependentEntry<T>> {
    const body = this.#updateBody(desired, actual, object);
    const claims = new FieldClaims(this.#scope, desired, actual, object, body);
    const applyTo = (claimed: T | undefined): Promise<DependentEntry<T>> =>
      this.#apply(
        desired,
        claimed ? this.#updateBody(desired, this.#toEntry(WireObject.of(claimed)), object) : body,
      );
    try {
      return await applyTo(await claims.beforeApply());
    } catch (error) {
      if (isImmutableChange(error) || invalidFieldsOf(error).length === 0) throw error;
      const claimed = await claims.afterRefusal(error);
      if (!claimed) throw error;
      return applyTo(claimed);
    }
  }

  /** What an update would make of the object. Nothing is stored. */
  async preview(desired: DesiredObject, actual: DependentEntry<T>, object: T): Promise<T> {
    const body = this.#updateBody(desired, actual, object);
    const response = await this.#client.applyUnparsed(this.#scope.source.resourceType, body, true);
    return this.#toEntry(response).read();
  }

  #updateBody(desired: DesiredObject, actual: DependentEntry<T>, object: T): KubernetesObject {
    const { fieldManager } = this.#scope.context.configuration;
    const owners = parseFieldOwners(actual.extracted.managedFields, fieldManager);
    const { ours } = owners;
    // Leaving a field out of an apply resets it if we are its only owner, so those are sent with the value they have.
    let body = desired.enforced;
    for (const path of desired.settings.ceded)
      if (ownsField(ours, path)) body = withField(body, path, readField(object, path));
    const tokens = desired.settings.tokens && compareTokens(desired.settings.tokens, object);
    for (const path of desired.settings.fixed) {
      const [stored, generated] = [readField(object, path), readField(desired.content, path)];
      const isDue = tokens?.due.includes(path.join('.'));
      body = withField(body, path, isDue ? (generated ?? stored) : (stored ?? generated));
    }
    const pending = { type: desired.settings.type, stored: () => object, owners };
    const refusal = silentRefusal({ ...pending, body }, desired);
    if (refusal) throw refusal;
    body = withoutOutgrownSize({ ...pending, body });
    body = withDefaultIpFamilyPolicy({ ...pending, body });
    const update = setInputsKey(this.#scope, desired.toObject(body, actual), object);
    if (tokens)
      Object.assign(update.metadata.annotations ?? {}, { [FIELD_TOKENS_ANNOTATION]: tokens.annotation });
    const isRecorded = Boolean(object.metadata.annotations?.[CONTENT_VERSION_ANNOTATION]);
    // An apply of the same desired state may change nothing, and must not become a write by recording a version.
    const { hash = desired.hash, owner, dependent } = actual.extracted;
    const changesOwner =
      owner !== undefined && (owner !== this.#scope.owner || dependent !== this.#scope.source.name);
    const version = (isRecorded || hash !== desired.hash || changesOwner) && contentVersionOf(object);
    if (version && !changesData(body, object, ours))
      Object.assign(update.metadata.annotations ?? {}, version);
    // Leaving the annotation out would not remove it if a patch has written it.
    else if (isRecorded)
      Object.assign(update.metadata.annotations ?? {}, { [CONTENT_VERSION_ANNOTATION]: '' });
    // A new annotation raises a Deployment's generation, so the mark waits until another one changes too.
    if (!actual.extracted.isPrunable && actual.extracted.hash === desired.hash && !changesOwner)
      delete update.metadata.annotations?.[PRUNE_ANNOTATION];
    return update;
  }

  /** Gives a create-only object our labels, annotations and owner reference, and leaves its content alone. */
  async patchMetadata(desired: DesiredObject, object: T): Promise<DependentEntry<T>> {
    const ours = desired.toObject().metadata;
    const { context, source, primary } = this.#scope;
    const patched = await this.#client.edit(source.resourceType, object, (current) => {
      // After a conflict this is a newer version, which someone else may have taken.
      const owner = ownerOf(current, primary, context.configuration, source.name);
      if (owner.is === 'other') throw ownershipError(current, owner);
      const { metadata } = current;
      metadata.labels = { ...metadata.labels, ...source.labelsFor(primary) };
      metadata.annotations = { ...metadata.annotations, ...contentVersionOf(current) };
      for (const key of [OWNER_ANNOTATION, DEPENDENT_ANNOTATION])
        metadata.annotations[key] = ours.annotations?.[key] ?? '';
      if (!this.#scope.pruneMark) delete metadata.annotations[PRUNE_ANNOTATION];
      if (!ours.ownerReferences) return;
      const others = metadata.ownerReferences?.filter(
        ({ uid }) => !ours.ownerReferences?.some((reference) => reference.uid === uid),
      );
      metadata.ownerReferences = [...(others ?? []), ...ours.ownerReferences];
    });
    return this.#toEntry(WireObject.of(patched));
  }

  /** Throws unless the object could be created once the old one has gone. The server validates before it looks at the name. */
  async checkReplacement(desired: DesiredObject): Promise<void> {
    const { source } = this.#scope;
    try {
      await this.#client.create<T, KubernetesObject>(source.resourceType, desired.toObject(), {
        dryRun: true,
      });
    } catch (error) {
      if (!isOnlyTaken(error)) throw error;
    }
  }

  /** Deletes the object, unless that has been done already, and tells whether it is gone. */
  async delete(entry: DependentEntry<T>, propagation?: Propagation): Promise<boolean> {
    const { source } = this.#scope;
    const { extracted, key, uid } = entry;
    if (!isBeingDeleted(entry)) {
      const outcome = await this.#client.delete(source.resourceType, idOf(key), { uid, propagation });
      extracted.deletion = outcome === 'terminating' ? 'terminating' : 'gone';
    }
    return extracted.deletion === 'gone';
  }

  async #apply(desired: DesiredObject, body: KubernetesObject): Promise<DependentEntry<T>> {
    const { source } = this.#scope;
    const response = await this.#client.applyUnparsed(source.resourceType, body);
    const cached = source.entry(desired.key);
    const entry =
      cached && cached.resourceVersion === response.metadata.resourceVersion
        ? cached
        : this.#toEntry(response);
    noteMatch(this.#scope, desired, entry);
    return entry;
  }

  #toEntry(object: WireObject<T>): DependentEntry<T> {
    return new CacheEntry<T, DependentMetadata>(
      object,
      dependentProjection(this.#scope.context.configuration.fieldManager),
    );
  }
}

const MAX_NAMED_FAILURES = 3;

/**
 * Does the writes in order, and fails at the end if any did. Whoever can make one of them fail, as by taking a name
 * in their own namespace, must not be able to hold up the others.
 */
export async function attemptAll(
  signal: AbortSignal,
  writes: Iterable<() => Promise<unknown>>,
): Promise<void> {
  const errors: Error[] = [];
  for (const write of writes) {
    try {
      await write();
    } catch (error) {
      errors.push(toError(error));
      // The rest would fare no better. A 500 is not among these: one namespace's admission webhook can cause it.
      if (
        signal.aborted ||
        error instanceof ConnectionError ||
        isApiError(error, 429) ||
        isApiError(error, 503)
      )
        break;
    }
  }
  if (errors.length === 0) return;
  if (errors.length === 1) throw errors[0];
  const named = errors.slice(0, MAX_NAMED_FAILURES).map(({ message }) => message);
  throw new AggregateError(errors, `${errors.length} objects failed, among them: ${named.join('; ')}`);
}
