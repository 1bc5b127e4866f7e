import { warnOnPrimary, type Context } from '../../api/context.ts';
import type { EventSourceContext, PrimaryCache } from '../../api/event-source.ts';
import { isObjectNotFound } from '../../client/errors.ts';
import {
  idOf,
  isMarkedForDeletion,
  keyOf,
  type KubernetesObject,
  type ObjectMeta,
} from '../../resource/object.ts';
import { isSecretType, type ResourceType } from '../../resource/resource-type.ts';
import {
  DEPENDENT_ANNOTATION,
  MANAGED_BY_LABEL,
  OWNER_ANNOTATION,
  STATE_FINALIZER,
} from '../../resource/stored-names.ts';
import { ConfigurationError, TerminalError } from '../../util/errors.ts';
import { KubernetesDependentSource } from '../kubernetes/dependent-source.ts';
import { isCollected, ownerKeyOf, ownerValue, referenceTo } from '../kubernetes/owner.ts';
import { mergeRecords } from './missing-resources.ts';
import type { ExplicitState } from './options.ts';
import { encodeState, STATE_KEY, STATE_NAME, stateName, type StateRecord } from './state-format.ts';
import { decodeRecords, ImportingStateSource, type Records, type StateObject } from './state-source.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { detach, mayRetain, type DeletionPolicy } from '../kubernetes/retention.ts';

/** A primary's records as the server has them, for one run to change. */
export interface StateRecords {
  readonly records: Records;
  /** Stores the records if they have changed. */
  save(): Promise<void>;
  /**
   * The same, but removes the object if there are none. Only for a run that has succeeded: the removal triggers
   * another run, which would repeat a failure without backoff.
   */
  close(): Promise<void>;
}

/** One dependent's state objects: a Secret or ConfigMap for each primary. */
export class StateStore<P extends KubernetesObject> {
  readonly source: KubernetesDependentSource<StateObject, P>;
  readonly #type: ResourceType<StateObject>;
  readonly #namespace: string | undefined;
  readonly #dependent: string;
  readonly #fieldManager: string;
  readonly #primaries: PrimaryCache<P>;
  /** Whether the objects carry our finalizer. It takes a cleanup to remove that again. */
  readonly #isHeld: boolean;

  constructor(
    state: Omit<ExplicitState<never>, 'of'> & {
      readonly deletionPolicy?: DeletionPolicy<P> | undefined;
      readonly mayImport: boolean;
    },
    dependent: string,
    isHeld: boolean,
    context: EventSourceContext<P>,
  ) {
    const { resource, fieldManager } = context.configuration;
    if (resource.scope === 'Cluster' && !state.namespace) {
      throw new ConfigurationError(
        `The dependent "${dependent}" needs "state.namespace", because a ${resource.kind} is cluster-scoped and has no namespace.`,
      );
    }
    this.#type = state.in as ResourceType<StateObject>;
    this.#namespace = state.namespace;
    this.#dependent = dependent;
    this.#fieldManager = fieldManager;
    this.#primaries = context.primaryCache;
    this.#isHeld = isHeld;
    const Source = state.mayImport ? ImportingStateSource<P> : KubernetesDependentSource<StateObject, P>;
    this.source = new Source(
      this.#type,
      dependent,
      {
        namespaces: state.namespace ? [state.namespace] : undefined,
        deletionPolicy: state.deletionPolicy,
        garbageCollected: !mayRetain(state),
      },
      context,
    );
  }

  /** The records in the cache, which may be behind. Absent unless it holds a readable object. */
  cached(primary: ObjectMeta): Records | undefined {
    const object = this.source.entry(this.#keyFor(primary))?.read();
    return object && this.#decode(object);
  }

  /**
   * The same, but absent too if the watch is failing, or the object has lost its finalizer or the annotations that lead its
   * events to the primary.
   */
  cachedIfIntact(primary: P): Records | undefined {
    const key = this.#keyFor(primary.metadata);
    if (this.source.isUnreliable(key) || this.earlierKeys(primary).length > 0) return undefined;
    const object = this.source
      .ownedBy(ownerValue(primary))
      .find((entry) => entry.key === key)
      ?.read();
    return object && !this.#lacksFinalizer(object) ? this.#decode(object) : undefined;
  }

  /** The keys of the cached state objects of other primaries with this one's name, as after a restore from a backup. */
  earlierKeys({ metadata }: P): string[] {
    const ownKey = this.#keyFor(metadata);
    return this.source
      .markedFor(keyOf(metadata))
      .filter(
        ({ key, extracted }) =>
          key !== ownKey && extracted.dependent === this.#dependent && STATE_NAME.test(key),
      )
      .map(({ key }) => key);
  }

  /**
   * The cached records of the other primaries that have this resource on record. A primary that has gone and left
   * the resource behind does not count. Our finalizer tells that for a primary which is not cached, or not restored yet.
   */
  othersRecording(primary: P, state: string): { owner: string; records: Records | undefined }[] {
    const { source } = this;
    if (!(source instanceof ImportingStateSource)) return [];
    return source.recording(state).flatMap((entry) => {
      const { markedOwner: owner = '' } = entry.extracted;
      if (ownerKeyOf(owner) === keyOf(primary.metadata)) return [];
      const object = entry.read();
      const other = this.#primaries.get(idOf(ownerKeyOf(owner)));
      const isAlive = other !== undefined && ownerValue(other) === owner && !isMarkedForDeletion(other);
      if (this.#isHeld && !isAlive && !object.metadata.finalizers?.includes(STATE_FINALIZER)) return [];
      return [{ owner, records: this.#decode(object) }];
    });
  }

  /** Throws if the cache may be hiding another primary's records. */
  requireOthersKnown(primary: P): void {
    const { source } = this;
    if (source instanceof ImportingStateSource && source.isUnreliable(this.#keyFor(primary.metadata)))
      throw new Error(
        `Nothing is imported or deleted while the watch of the state objects is failing, because another primary ` +
          `may use the same resource. ${source.failure?.message ?? ''}`,
      );
  }

  /**
   * Reads the server, so that neither a lagging cache nor a stripped label can hide a resource. The records of an
   * earlier primary of the same name are moved to this one's object first.
   */
  async open(primary: P, context: Context<P>): Promise<StateRecords> {
    const { client } = internalsOf(context);
    const key = this.#keyFor(primary.metadata);
    let stored = await client.get(this.#type, idOf(key));
    const earlier = await this.#readEarlier(primary, context);
    // A cleanup works on the earlier object where it is, since a namespace that is being deleted accepts no new one.
    if (isMarkedForDeletion(primary)) stored ??= earlier.shift();
    const records = stored ? this.#recordsIn(stored) : new Map<string, StateRecord>();
    const save = async (): Promise<void> => {
      const before = stored;
      if (before) {
        stored = await client.edit(this.#type, before, (object) => {
          if (object.data?.[STATE_KEY] !== before.data?.[STATE_KEY])
            throw new Error(
              `Another writer has changed the state in ${this.source.describe(keyOf(object.metadata))}.`,
            );
          this.#fill(object, records, primary);
        });
      } else if (records.size > 0) {
        this.#requireFinalizerOn(primary, context);
        const { apiVersion, kind } = this.#type;
        const id = idOf(key);
        const ownerReferences = isCollected(this.source.options, primary, key)
          ? [referenceTo(primary)]
          : undefined;
        const object = { apiVersion, kind, metadata: { ...id, ownerReferences } };
        this.#fill(object, records, primary);
        stored = await client.create<StateObject, KubernetesObject>(this.#type, object);
      }
    };
    // After a crash between the two writes, the next run merges the same records again, which changes nothing.
    for (const object of earlier) {
      const duplicated = mergeRecords(records, this.#recordsIn(object));
      await save();
      if (duplicated.length > 0) this.#reportDuplicates(duplicated.length, key, context);
      await this.#release(object, context);
    }
    return {
      records,
      save,
      close: () => (stored && records.size === 0 ? this.#release(stored, context) : save()),
    };
  }

  /** The state objects that this primary takes back. */
  async #readEarlier(primary: P, context: Context<P>): Promise<StateObject[]> {
    const { client } = internalsOf(context);
    const keys = this.earlierKeys(primary);
    if (keys.length === 0) return [];
    // Unless the server still has this primary, those objects may be of a later one.
    if ((await client.get(context.configuration.resource, primary))?.metadata.uid !== primary.metadata.uid)
      return [];
    const objects = await Promise.all(keys.map((key) => client.get(this.#type, idOf(key))));
    // Resources that were released on purpose are not taken back only to be deleted.
    const isTaken = ({ metadata }: StateObject): boolean =>
      !isMarkedForDeletion(primary) || (metadata.finalizers?.includes(STATE_FINALIZER) ?? false);
    return objects.filter((object) => object !== undefined).filter(isTaken);
  }

  #recordsIn(object: StateObject): Records {
    // The admission policy that keeps tenants from writing state does not cover what has another operator's label.
    const label = object.metadata.labels?.[MANAGED_BY_LABEL] ?? this.source.managedBy;
    if (label !== this.source.managedBy) {
      throw new Error(
        `${this.source.describe(keyOf(object.metadata))} has the label of "${label}", so anybody may have written it, ` +
          `and its resources are left alone. Check its "${STATE_KEY}", and set ${MANAGED_BY_LABEL}=${this.source.managedBy}.`,
      );
    }
    const records = this.#decode(object);
    if (records) return records;
    throw new Error(
      `The state in ${this.source.describe(keyOf(object.metadata))} is damaged, or a later release wrote it, so its ` +
        `resources are left alone. Restore its "${STATE_KEY}", or upgrade the operator.`,
    );
  }

  #reportDuplicates(count: number, key: string, context: Context<P>): void {
    const message =
      `${this.#dependent}: the state of an earlier primary arrived after ${count} of its resources had been created ` +
      `anew. The new ones stay in use. The earlier ones are kept, and recorded in ${this.source.describe(key)}.`;
    warnOnPrimary(context, 'ExternalResourceDuplicated', message);
  }

  /**
   * Takes our finalizer off a state object that no cleanup will remove. Either the dependent no longer has `delete`, or
   * the primary `isLeaving` without its resources, because they are retained or the dependent is inactive. In the second
   * case the object outlives the primary, as the record of those resources. A copy from another namespace loses it too.
   */
  async releaseFinalizer(primary: P, context: Context<P>, isLeaving: boolean): Promise<void> {
    for (const copy of this.source.copiesFor(primary))
      if (copy.metadata.finalizers?.includes(STATE_FINALIZER))
        await detach(context, this.#type, copy, { reference: false, finalizer: STATE_FINALIZER });
    const key = this.#keyFor(primary.metadata);
    const isAbsent = internalsOf(context).primaryState.absentStateObjects?.has(this.#dependent);
    if (this.#isHeld && (!isLeaving || isAbsent)) return;
    const object = this.#isHeld
      ? await internalsOf(context).client.get(this.#type, idOf(key))
      : this.source.entry(key)?.read();
    // A restored primary may go before any run has moved the earlier primary's records to its own object.
    const earlier = isLeaving ? await this.#readEarlier(primary, context) : [];
    for (const one of [object, ...earlier])
      if (one?.metadata.finalizers?.includes(STATE_FINALIZER))
        await detach(context, this.#type, one, { reference: this.#isHeld, finalizer: STATE_FINALIZER });
  }

  #fill(object: StateObject, records: Records, primary: P): void {
    const { metadata } = object;
    const text = encodeState(records.values());
    object.data = {
      ...object.data,
      [STATE_KEY]: isSecretType(this.#type) ? Buffer.from(text).toString('base64') : text,
    };
    metadata.labels = { ...metadata.labels, ...this.source.labelsFor(primary) };
    metadata.annotations = {
      ...metadata.annotations,
      [OWNER_ANNOTATION]: ownerValue(primary),
      [DEPENDENT_ANNOTATION]: `${this.#dependent}@${keyOf(metadata)}`,
    };
    if (this.#lacksFinalizer(object)) metadata.finalizers = [...(metadata.finalizers ?? []), STATE_FINALIZER];
  }

  /** After a crash between the two steps, the next run finds the object by its name, and finishes. */
  async #release(object: StateObject, context: Context<P>): Promise<void> {
    const { client } = internalsOf(context);
    try {
      await client.edit(this.#type, object, ({ metadata }) => {
        metadata.finalizers = metadata.finalizers?.filter((finalizer) => finalizer !== STATE_FINALIZER);
      });
    } catch (error) {
      if (!isObjectNotFound(error)) throw error;
    }
    if (!isMarkedForDeletion(object)) await client.delete(this.#type, object);
  }

  #requireFinalizerOn(primary: P, context: Context<P>): void {
    // A unit run adds no managed finalizer.
    if (!this.#isHeld || internalsOf(context).isUnitRun) return;
    if ((context.primaryCache.get(primary.metadata) ?? primary).metadata.finalizers?.length) return;
    throw new TerminalError(
      `The primary has no finalizer, so nothing would remove the state of "${this.#dependent}". Put the dependent ` +
        `in the workflow, or give the reconciler a cleanup() that calls the dependent's.`,
    );
  }

  /** None can be added to an object that is marked for deletion. */
  #lacksFinalizer(object: StateObject): boolean {
    return (
      this.#isHeld && !isMarkedForDeletion(object) && !object.metadata.finalizers?.includes(STATE_FINALIZER)
    );
  }

  #decode(object: StateObject): Records | undefined {
    return decodeRecords(this.#type, object);
  }

  #keyFor({ name, namespace, uid = '' }: ObjectMeta): string {
    const scope = { uid, fieldManager: this.#fieldManager, dependent: this.#dependent };
    return keyOf({ name: stateName(name, scope), namespace: this.#namespace ?? namespace });
  }
}
