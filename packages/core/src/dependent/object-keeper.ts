import type { Context } from '../api/context.ts';
import type { WorkflowStep } from '../api/dependent.ts';
import { CacheEntry } from '../cache/entry.ts';
import type { Propagation } from '../client/client.ts';
import { isApiError, type ApiError } from '../client/errors.ts';
import { TerminalError } from '../resource/errors.ts';
import type { Path } from '../resource/json.ts';
import { idOf, isMarkedForDeletion, type KubernetesObject, type ObjectMeta } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { DEPENDENT_ANNOTATION, OWNER_ANNOTATION } from '../resource/stamp.ts';
import { claimOn, conflictOver } from './claims.ts';
import { keysOf, ownsField, readField, withField } from './field-paths.ts';
import type { ManagedObjectOptions } from './managed-options.ts';
import { managedView, type Facts, type ManagedEntry, type ManagedSource } from './managed-source.ts';
import { ObjectResult } from './object-result.ts';
import { findDrift, type Drift } from './ownership.ts';
import { withRolloutStamp } from './rollout.ts';
import { canRefer, digest, ownerValue, toApplyBody, toWanted, type Wanted } from './stamping.ts';

/** Each attempt follows a live read, so only an object in constant flux needs more than two. */
const MAX_ATTEMPTS = 5;
/** No object has this version, so an apply that demands it can only create. */
const CREATE_ONLY_VERSION = '1';
/** The server has no one reason for this: each kind words it in its own way. */
const IMMUTABLE =
  /immutable|may not (change|be changed|be updated)|cannot (change|be changed)|updates to .* are forbidden/i;

/** One dependent's work on its objects, during one run. */
export class ObjectKeeper<T extends KubernetesObject, P extends KubernetesObject> {
  readonly source: ManagedSource<T, P>;
  readonly #type: ResourceType<T>;
  readonly #options: ManagedObjectOptions<T, P>;
  readonly #primary: P;
  readonly #context: Context<P>;
  readonly #ceded: readonly Path[];
  readonly #fixed: readonly Path[];
  #inputs: KubernetesObject[] | undefined;

  constructor(
    options: ManagedObjectOptions<T, P>,
    source: ManagedSource<T, P>,
    primary: P,
    context: Context<P>,
  ) {
    this.source = source;
    this.#type = source.resourceType;
    this.#options = options;
    this.#primary = primary;
    this.#context = context;
    const { cede = [], fixedAtCreation = [] } = options;
    const toKeys = (path: Parameters<typeof keysOf>[0]): Path =>
      keysOf(path).map((key, depth) => (depth === 0 && key === 'stringData' ? 'data' : key));
    this.#ceded = (typeof cede === 'function' ? cede(primary) : cede).map(toKeys);
    this.#fixed = fixedAtCreation.map(toKeys);
  }

  /** Completes one result of `desired`. */
  want(desired: unknown): Wanted {
    const { rollOnChange, garbageCollected = true } = this.#options;
    this.#inputs ??= rollOnChange?.flatMap((from) => this.#context.getSecondaryResources(from));
    const stamp = {
      type: this.#type,
      dependentName: this.source.name as string,
      labels: this.source.labelsFor(this.#primary),
      primary: this.#primary,
      isGarbageCollected: garbageCollected,
    };
    return toWanted(this.#inputs ? withRolloutStamp(desired, this.#inputs) : desired, stamp, [
      ...this.#ceded,
      ...this.#fixed,
    ]);
  }

  /** Whether the object has to be deleted by us, since the garbage collector will not do it. */
  needsDeleting(key: string): boolean {
    return this.#options.garbageCollected === false || !canRefer(this.#primary, idOf(key).namespace);
  }

  /** Creates or updates the object, unless it matches. */
  async keep(wanted: Wanted, step: WorkflowStep | undefined): Promise<ObjectResult<T>> {
    this.#reserve(wanted.key);
    if (step?.isManaged && this.needsDeleting(wanted.key) && !(await this.#holdPrimary(wanted.key))) {
      return new ObjectResult<T>('unchanged', undefined, { waitingFor: 'its primary is being deleted' });
    }
    const cached = this.source.entry(wanted.key);
    if (cached) this.source.superseded.delete(cached.uid);
    let actual = cached?.summary.deletion === 'gone' ? undefined : cached;
    for (let attempt = 1; ; attempt++) {
      try {
        return await (actual ? this.#update(wanted, actual, actual === cached) : this.#create(wanted));
      } catch (error) {
        // The cache was behind, or the object lacks our label: only the server knows what is there.
        const isOtherObject =
          isApiError(error, 422) && error.causes.some(({ field }) => field === 'metadata.uid');
        if (!(isApiError(error, 409) || isOtherObject) || attempt === MAX_ATTEMPTS) throw error;
        actual = await this.readLive(wanted.key);
      }
    }
  }

  /** Deletes the object, once, and tells whether it is gone. */
  async remove(entry: ManagedEntry<T>, propagation?: Propagation): Promise<boolean> {
    const facts = entry.summary;
    if (!facts.deletion && !entry.marked) {
      const outcome = await this.#context.client.delete(this.#type, idOf(entry.key), {
        uid: entry.uid,
        propagation,
      });
      facts.deletion = outcome === 'terminating' ? 'terminating' : 'gone';
    }
    return facts.deletion === 'gone';
  }

  async readLive(key: string): Promise<ManagedEntry<T> | undefined> {
    const object = await this.#context.client.get(this.#type, idOf(key));
    return object && this.#toEntry(object);
  }

  /** Whether an object that was read live is this primary's. */
  isOurs(entry: ManagedEntry<T>): boolean {
    return claimOn(entry.read(), this.#primary, this.source.managedBy).holder === 'us';
  }

  async #create(wanted: Wanted): Promise<ObjectResult<T>> {
    const created = await this.#apply(wanted, wanted.object, { resourceVersion: CREATE_ONLY_VERSION });
    return new ObjectResult('created', created);
  }

  async #update(wanted: Wanted, actual: ManagedEntry<T>, isWatched: boolean): Promise<ObjectResult<T>> {
    const facts = actual.summary;
    const isLeaving = actual.marked || facts.deletion !== undefined;
    if (facts.matches === wanted.fingerprint && !isLeaving && !this.#options.match)
      return new ObjectResult('unchanged', actual);

    const object = actual.read();
    const claim = claimOn(object, this.#primary, this.source.managedBy);
    const isAdopted = claim.holder === 'nobody' && this.#options.adopt === true;
    const waiting = (waitingFor: string): ObjectResult<T> => {
      // No event will tell us when an object that we do not watch has gone, so that takes a retry.
      if (!isWatched && !this.source.entry(wanted.key))
        throw new Error(`${this.#describe(wanted.key)}: ${waitingFor}.`);
      return new ObjectResult<T>('unchanged', undefined, { waitingFor });
    };
    if (claim.holder === 'predecessor')
      return waiting('the object of an earlier primary has not been removed yet');
    if (claim.holder !== 'us' && !isAdopted) throw conflictOver(object, claim);
    if (isLeaving) return waiting('the old object is still being deleted');

    const drifts = await this.#findDrift(wanted, actual, object, isWatched && !isAdopted);
    if (drifts.length === 0) {
      facts.matches = facts.hash === wanted.fingerprint ? facts.hash : wanted.fingerprint;
      return new ObjectResult('unchanged', actual);
    }
    if (await this.#isBeingOrphaned(wanted, object))
      return new ObjectResult<T>('unchanged', actual, { waitingFor: 'its primary is being deleted' });
    if (this.#options.createOnly)
      return new ObjectResult('updated', await this.#restamp(wanted, object), { before: actual });

    const body = this.#withHeldFields(wanted, actual, object);
    // An adoption, and values copied from the object, hold only for the version that they were decided on.
    const isLocked = isAdopted || this.#ceded.length + this.#fixed.length > 0;
    try {
      const updated = await this.#apply(wanted, body, {
        uid: actual.uid,
        resourceVersion: isLocked ? actual.resourceVersion : undefined,
      });
      if (facts.hash === wanted.hash) this.#tolerate(wanted, updated);
      return new ObjectResult(
        updated.resourceVersion === actual.resourceVersion ? 'unchanged' : 'updated',
        updated,
        { before: actual },
      );
    } catch (error) {
      if (!isImmutableChange(error)) throw error;
      return this.#recreate(wanted, actual, error);
    }
  }

  /** What makes a write necessary. The empty path stands for the object as a whole. */
  async #findDrift(wanted: Wanted, actual: ManagedEntry<T>, object: T, isInPlace: boolean): Promise<Drift[]> {
    const facts = actual.summary;
    const whole = [{ path: [], actual: undefined }];
    const isStamped =
      isInPlace && facts.owner === ownerValue(this.#primary) && facts.dependent === this.source.name;
    if (!isStamped) return whole;
    if (this.#options.createOnly) return lacksOwnerReference(wanted, object) ? whole : [];
    if (this.#options.match)
      return (await this.#options.match(object, wanted.object as T, this.#primary, this.#context))
        ? []
        : whole;
    if (facts.hash !== wanted.hash) return whole;
    const drifts = this.#ownershipDrift(wanted, actual, object);
    return drifts.length > 0 &&
      this.#context.memory.get(this.#toleranceKey(wanted)) === digest([wanted.fingerprint, drifts])
      ? []
      : drifts;
  }

  #ownershipDrift(wanted: Wanted, entry: ManagedEntry<T>, object: T): Drift[] {
    return findDrift(this.#type, wanted.enforced, JSON.parse(entry.summary.fields ?? 'null'), object);
  }

  /** A difference that survives our apply, such as a webhook's doing, is how the object will be. Repeating it would loop. */
  #tolerate(wanted: Wanted, applied: ManagedEntry<T>): void {
    const drifts = this.#ownershipDrift(wanted, applied, applied.read());
    if (drifts.length > 0)
      this.#context.memory.set(this.#toleranceKey(wanted), digest([wanted.fingerprint, drifts]));
  }

  #toleranceKey(wanted: Wanted): string {
    return `steersman:tolerated ${this.#type.id} ${wanted.key}`;
  }

  /** Leaving a field out of an apply resets it if we are its only owner, so those are sent with the value they have. */
  #withHeldFields(wanted: Wanted, actual: ManagedEntry<T>, object: T): KubernetesObject {
    let body = wanted.enforced;
    for (const path of this.#ceded) {
      if (ownsField(JSON.parse(actual.summary.fields ?? 'null'), path))
        body = withField(body, path, readField(object, path));
    }
    for (const path of this.#fixed)
      body = withField(body, path, readField(object, path) ?? readField(wanted.object, path));
    return body;
  }

  async #apply(
    wanted: Wanted,
    object: KubernetesObject,
    preconditions: Partial<ObjectMeta>,
  ): Promise<ManagedEntry<T>> {
    const body = toApplyBody(object, wanted.hash, preconditions);
    const answer = await this.#context.client.apply<T, KubernetesObject>(this.#type, body, { always: true });
    const cached = this.source.entry(wanted.key);
    const entry =
      cached && cached.resourceVersion === answer.metadata.resourceVersion ? cached : this.#toEntry(answer);
    entry.summary.matches =
      entry.summary.hash === wanted.fingerprint ? entry.summary.hash : wanted.fingerprint;
    return entry;
  }

  /** Marks a create-only object as ours again, and leaves its content alone. */
  async #restamp({ object: { metadata: stamp } }: Wanted, object: T): Promise<ManagedEntry<T>> {
    const pick = (from: Record<string, string> | undefined, ...keys: string[]): Record<string, string> =>
      Object.fromEntries(keys.map((key) => [key, from?.[key] ?? '']));
    const restamped = await this.#context.client.edit(this.#type, object, ({ metadata }) => {
      metadata.labels = { ...metadata.labels, ...this.source.labelsFor(this.#primary) };
      metadata.annotations = {
        ...metadata.annotations,
        ...pick(stamp.annotations, OWNER_ANNOTATION, DEPENDENT_ANNOTATION),
      };
      if (!stamp.ownerReferences) return;
      const others = metadata.ownerReferences?.filter(
        ({ uid }) => !stamp.ownerReferences?.some((ours) => ours.uid === uid),
      );
      metadata.ownerReferences = [...(others ?? []), ...stamp.ownerReferences];
    });
    return this.#toEntry(restamped);
  }

  async #recreate(wanted: Wanted, actual: ManagedEntry<T>, refusal: ApiError): Promise<ObjectResult<T>> {
    const { onImmutableChange: policy = 'report' } = this.#options;
    if (policy === 'report') {
      throw new TerminalError(
        `${refusal.message}. Undo that change, or delete the object; "onImmutableChange: 'recreate'" does so for you.`,
        { cause: refusal },
      );
    }
    // The server validates before it looks at the name, so the old object is kept if its replacement is invalid.
    await this.#context.client
      .create<T, KubernetesObject>(this.#type, wanted.object, { dryRun: true })
      .catch((error: unknown) => {
        const isOnlyTaken =
          isApiError(error) && (error.code === 409 || /already allocated|exceeded quota/.test(error.message));
        if (!isOnlyTaken) throw error;
      });
    if (await this.remove(actual, policy === 'recreate' ? 'Background' : policy.recreate))
      return this.#create(wanted);
    return new ObjectResult<T>('updated', undefined, { waitingFor: 'the old object is still being deleted' });
  }

  /**
   * Deleting a primary with `--cascade=orphan` strips our owner references. That can reach us before the deletion
   * mark does, and putting one back would have the object collected after all.
   */
  async #isBeingOrphaned(wanted: Wanted, object: T): Promise<boolean> {
    if (!lacksOwnerReference(wanted, object)) return false;
    const live = await this.#context.client.get(this.#context.configuration.resource, this.#primary);
    return !live || live.metadata.uid !== this.#primary.metadata.uid || isMarkedForDeletion(live);
  }

  /** An object that no owner reference reaches must not come to exist before the finalizer that will remove it. */
  async #holdPrimary(key: string): Promise<boolean> {
    const { configuration, locals } = this.#context;
    if (configuration.triggerReconcilerOnAllEvents) {
      throw new TerminalError(
        `${this.#describe(key)} cannot refer to its primary, so removing it takes a finalizer, which ` +
          `"triggerReconcilerOnAllEvents" does not manage. Use the dependent from reconcile() instead, and delete it there.`,
      );
    }
    if (this.#primary.metadata.finalizers?.includes(configuration.finalizerName)) return true;
    if (!locals.has(FINALIZER)) locals.set(FINALIZER, this.#context.addFinalizer());
    return locals.get(FINALIZER) as Promise<boolean>;
  }

  /** Refuses an object that could not be watched, or that this run has promised to another dependent. */
  #reserve(key: string): void {
    if (!this.source.covers(key)) {
      throw new TerminalError(
        `${this.#describe(key)} is outside the watched namespaces. List its namespace in the dependent's "namespaces".`,
      );
    }
    const reservation = `steersman:wanted ${this.#type.id} ${key}`;
    const holder = this.#context.locals.get(reservation) as string | undefined;
    if (holder !== undefined && holder !== this.source.name) {
      throw new TerminalError(
        `${this.#describe(key)} is desired by both "${holder}" and "${this.source.name}". Give one of them another metadata.name.`,
      );
    }
    this.#context.locals.set(reservation, this.source.name);
  }

  #toEntry(object: T): ManagedEntry<T> {
    return new CacheEntry<T, Facts>(object, managedView(this.#context.configuration.fieldManager));
  }

  #describe(key: string): string {
    return `${this.#type.kind} "${key}"`;
  }
}

const FINALIZER = Symbol('finalizer');

function lacksOwnerReference(wanted: Wanted, object: KubernetesObject): boolean {
  const present = object.metadata.ownerReferences ?? [];
  return (
    wanted.object.metadata.ownerReferences?.some(({ uid }) => !present.some((other) => other.uid === uid)) ??
    false
  );
}

function isImmutableChange(error: unknown): error is ApiError {
  return (
    isApiError(error, 422) &&
    IMMUTABLE.test(error.message) &&
    !error.causes.some(({ field }) => field === 'metadata.uid')
  );
}
