/**
 * Decides what one desired object needs: a create, an update, a wait or nothing.
 *
 * Take the ConfigMap "web" of a primary "web":
 *
 * 1. In the first run the cache has no such object, so we create it. If the name turns out to be taken, we read that
 *    object from the server and go on with step 2.
 * 2. An object that exists must be ours (`owner.ts`). Anybody else's is left alone, with an `OwnershipError`.
 * 3. If it still matches (`drift.ts`), nothing is sent. That is noted in its cache entry, so later runs compare one
 *    string and do not parse it.
 * 4. Otherwise we apply it, locked to the version that we looked at (`object-writer.ts`). After a conflict we read it
 *    again and return to step 2. If the server refuses to change an immutable field, we report that or recreate it.
 */
import type { ReconcileResult, WorkflowStep } from '../../api/dependent.ts';
import { PRIMARY_LEAVING, requireFinalizer, internalsOf } from '../../api/run-internals.ts';
import type { CacheEntry } from '../../cache/entry.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { isSecretType } from '../../resource/resource-type.ts';
import {
  CONTENT_VERSION_ANNOTATION,
  FIELD_TOKENS_ANNOTATION,
  HASH_ANNOTATION,
  INPUTS_CHECK_LABEL,
  OWNER_ANNOTATION,
  PRUNE_ANNOTATION,
} from '../../resource/stored-names.ts';
import { TerminalError } from '../../util/errors.ts';
import { contentChangesBetween, valueAt } from '../../util/json.ts';
import { isBeingDeleted, type DependentEntry, type DependentScope } from './dependent-source.ts';
import { DesiredObject, keyOfDesired, type DesiredObjectSettings } from './desired-object.ts';
import { DesiredView } from './desired-view.ts';
import { isKnownToMatch, matches, noteMatch, readOnce, tolerateDrift } from './drift.ts';
import { keysOf } from './field-paths.ts';
import { hasGeneratedValues, hasStaleTokens, pathOfFixed, tokensFor } from './field-tokens.ts';
import { holdsData } from './holds-data.ts';
import { ObjectWriter } from './object-writer.ts';
import { ensureOrphanMarker } from './orphaning.ts';
import { isCollected, ownerOf, ownershipError } from './owner.ts';
import { isPrimaryAlive } from './owner-updates.ts';
import { hasEnded, hasOutdatedInputs, replacesPods, retainedPodError } from './pod-replacement.ts';
import { describeImmutableChange, isImmutableChange, isOutdated } from './refusals.ts';
import type { RollingUpdate } from './rolling-update.ts';
import {
  readInputs,
  rolloutMetadataFor,
  rolloutMetadataOn,
  withRolloutAnnotation,
  type Inputs,
} from './rollout.ts';
import { mayRetain } from './retention.ts';
import { noteExistingData, waitForRestoredData } from './restore-wait.ts';

/** Each retry follows a live read, so only an object that others keep changing needs more than two attempts. */
const MAX_ATTEMPTS = 5;
const OLD_OBJECT_LEAVING = 'the old object is still being deleted';
const PREDECESSOR_LEAVING = 'the object of an earlier primary has not been removed yet';
const PRIMARY_CHANGED = 'its primary has changed since this run began';
const NOT_ITS_TURN = 'it awaits its turn';

/** Decides what each of one dependent's objects needs, during one run. */
export class ObjectReconciler<T extends KubernetesObject, P extends KubernetesObject> {
  readonly scope: DependentScope<T, P>;
  readonly view: DesiredView<T, P>;
  readonly #writer: ObjectWriter<T, P>;
  readonly #rollingUpdate: RollingUpdate<T, P> | undefined;
  #settings: DesiredObjectSettings | undefined;
  #inputs: Inputs | undefined;

  constructor(scope: DependentScope<T, P>, rollingUpdate?: RollingUpdate<T, P>) {
    this.scope = scope;
    this.#rollingUpdate = rollingUpdate;
    this.view = new DesiredView(scope);
    this.#writer = new ObjectWriter(scope);
  }

  /** Completes one manifest that `desired` has returned. */
  toDesired(manifest: unknown): DesiredObject {
    const settings = (this.#settings ??= this.#createSettings());
    if (!this.scope.options.rollOnChange) return new DesiredObject(manifest, settings);
    return this.#toDesiredWorkload(
      manifest,
      settings,
      this.scope.source.entry(keyOfDesired(manifest, settings)),
    );
  }

  /** Creates or updates the object, unless it matches. */
  async reconcile(desired: DesiredObject, step: WorkflowStep | undefined): Promise<ObjectResult<T>> {
    const { options, source, primary } = this.scope;
    const { key, waitingFor } = desired;
    reserve(this.scope, key);
    if (waitingFor !== undefined) return new ObjectResult<T>('unchanged', undefined, { waitingFor });
    const needsCleanup = options.deletionPolicy !== 'Retain' && !isCollected(options, primary, key);
    if (step?.isManaged && needsCleanup && !(await ensureFinalizer(this.scope, key)))
      return new ObjectResult<T>('unchanged', undefined, { waitingFor: PRIMARY_LEAVING });
    if (needsCleanup) await ensureOrphanMarker(this.scope.context);
    const cached =
      this.view.missed.get(key) ??
      (this.#needsLiveRead(key) ? await this.#writer.read(key) : source.entry(key));
    if (cached) source.superseded.delete(cached.uid);
    let actual = cached?.extracted.deletion === 'gone' ? undefined : cached;
    for (let attempt = 1; ; attempt++) {
      if (options.rollOnChange && actual && actual !== desired.rolloutBase)
        desired = this.#toDesiredWorkload(desired.manifest, desired.settings, actual);
      try {
        if (!actual) return await this.#create(desired);
        const result = await this.#reconcileExisting(desired, actual);
        if (holdsData(source.resourceType, options)) await noteExistingData(this.scope.context);
        return result;
      } catch (error) {
        if (!isOutdated(error) || attempt === MAX_ATTEMPTS) throw error;
        // The cache was behind, or the object lacks our label: only the server knows what is there.
        actual = await this.#writer.read(key);
      }
    }
  }

  async #create(desired: DesiredObject): Promise<ObjectResult<T>> {
    const { source, options, context } = this.scope;
    const waitingFor = holdsData(source.resourceType, options) && (await waitForRestoredData(context));
    if (waitingFor) return new ObjectResult<T>('unchanged', undefined, { waitingFor });
    return new ObjectResult('created', await this.#writer.create(desired));
  }

  /** The cache is read with the operator's rights, so a service account has to ask for what is not its primary's yet. */
  #needsLiveRead(key: string): boolean {
    const { options, source, owner } = this.scope;
    const cached = options.serviceAccount === undefined ? undefined : source.entry(key);
    return source.isUnreliable(key) || (cached !== undefined && cached.extracted.owner !== owner);
  }

  /** Adds the annotation and the label of `rollOnChange`. Their values depend on those of the stored workload. */
  #toDesiredWorkload(
    manifest: unknown,
    settings: DesiredObjectSettings,
    workload: DependentEntry<T> | undefined,
  ): DesiredObject {
    const { options, context } = this.scope;
    const inputs = (this.#inputs ??= readInputs(options.rollOnChange ?? [], context));
    // While an input is not ready, the pods stay as they are. New ones would only have to restart again.
    const rollout =
      'unsettled' in inputs ? workload && rolloutMetadataOn(workload) : rolloutMetadataFor(inputs, workload);
    const desired = new DesiredObject(
      rollout ? withRolloutAnnotation(manifest, rollout.annotation) : manifest,
      settings,
    );
    desired.inputsCheck = rollout?.check;
    desired.rolloutBase = workload;
    if (!workload) desired.waitingFor = this.#awaitedInput;
    return desired;
  }

  get #awaitedInput(): string | undefined {
    const inputs = this.#inputs;
    return inputs && 'unsettled' in inputs ? `its input "${inputs.unsettled}" is not ready` : undefined;
  }

  #createSettings(): DesiredObjectSettings {
    const { options, primary, source, context } = this.scope;
    const { cede = [], fixedAtCreation = [], garbageCollected = true, createOnly = false } = options;
    return {
      type: source.resourceType,
      dependentName: source.name as string,
      labels: source.labelsFor(primary),
      pruneMark: this.scope.pruneMark,
      isKept: this.scope.isKept,
      primary,
      isGarbageCollected: garbageCollected,
      mayBeRetained: mayRetain(options),
      isInMember: source.isInMember,
      isCreateOnly: createOnly,
      ceded: (typeof cede === 'function' ? cede(primary) : cede).map(keysOf),
      fixed: fixedAtCreation.map(pathOfFixed),
      tokens: tokensFor(fixedAtCreation, primary, context),
    };
  }

  async #reconcileExisting(desired: DesiredObject, actual: DependentEntry<T>): Promise<ObjectResult<T>> {
    const { options, source } = this.scope;
    const isLeaving = isBeingDeleted(actual);
    if (!isLeaving && isKnownToMatch(this.scope, desired, actual))
      return new ObjectResult('unchanged', actual);

    const object = readOnce(actual);
    if (this.#checkOwner(desired, actual, object) === 'predecessor')
      return this.#awaitRemoval(actual, PREDECESSOR_LEAVING, 'unchanged');
    if (isLeaving) return this.#awaitRemoval(actual, OLD_OBJECT_LEAVING, 'unchanged');
    const { isUnitRun } = internalsOf(this.scope.context);
    const isReplaceablePod = !isUnitRun && replacesPods(source.resourceType, options);
    // No new Pod could be created now, so the old one must stay.
    const waitingFor = isReplaceablePod ? this.#awaitedInput : undefined;
    if (waitingFor !== undefined) return new ObjectResult<T>('unchanged', actual, { waitingFor });
    if (isReplaceablePod && !options.isRetained && hasEnded(object())) return this.#replace(desired, actual);

    if (await matches(this.scope, desired, actual, object)) {
      noteMatch(this.scope, desired, actual);
      return new ObjectResult('unchanged', actual);
    }
    if (this.view.misses(actual)) return new ObjectResult('unchanged', actual);
    if (await isBeingOrphaned(this.scope, desired, object()))
      return new ObjectResult<T>('unchanged', actual, { waitingFor: PRIMARY_LEAVING });
    if (isUnitRun) return this.#update(desired, actual, object());
    if (await hasStaleTokens(this.scope, desired.settings.tokens, object()))
      return new ObjectResult<T>('unchanged', actual, { waitingFor: PRIMARY_CHANGED });

    const mustReplace = isReplaceablePod && hasOutdatedInputs(desired, actual, object());
    return this.#changeInTurn(desired, actual, object(), mustReplace);
  }

  /** Throws if the object is not this dependent's to change. One of a deleted primary of the same name is about to go. */
  #checkOwner(desired: DesiredObject, actual: DependentEntry<T>, object: () => T): 'ours' | 'predecessor' {
    const { options, primary, owner, source, context } = this.scope;
    if (actual.extracted.owner !== owner) {
      const current = ownerOf(object(), primary, context.configuration, source.name);
      if (current.is === 'predecessor') return 'predecessor';
      if (current.is === 'other' || (current.is === 'nobody' && !options.adopt))
        throw ownershipError(object(), current);
    }
    const { dependent = source.name } = actual.extracted;
    if (source.isInMember && dependent !== undefined && dependent !== source.name)
      internalsOf(context).member?.assertMayTakeOver(dependent, source.describe(desired.key));
    return 'ours';
  }

  /** Updates or replaces an object that differs, unless a rolling update holds it back. */
  async #changeInTurn(
    desired: DesiredObject,
    actual: DependentEntry<T>,
    object: T,
    mustReplace: boolean,
  ): Promise<ObjectResult<T>> {
    const { options, source } = this.scope;
    if (mustReplace && options.isRetained) throw retainedPodError(source.describe(desired.key));
    const step = await this.#rollingUpdate?.stepFor(desired, actual, object, mustReplace);
    if (step === 'hold') return new ObjectResult<T>('unchanged', actual, { waitingFor: NOT_ITS_TURN });
    if ((step === 'replace' && !options.isRetained) || mustReplace) return this.#replace(desired, actual);
    return this.#update(desired, actual, object);
  }

  async #update(desired: DesiredObject, actual: DependentEntry<T>, object: T): Promise<ObjectResult<T>> {
    try {
      const updated = await (this.scope.options.createOnly
        ? this.#writer.patchMetadata(desired, object)
        : this.#writer.update(desired, actual, object));
      if (actual.extracted.hash === desired.hash) tolerateDrift(this.scope, desired, updated);
      const operation = updated.resourceVersion === actual.resourceVersion ? 'unchanged' : 'updated';
      return new ObjectResult(operation, updated, { before: actual });
    } catch (error) {
      if (!isImmutableChange(error)) throw error;
      const { options, source } = this.scope;
      const isKept =
        this.scope.isKept?.(object) ||
        // No value could be carried over safely: a crash may come between the deletion and the creation.
        (isSecretType(source.resourceType) &&
          holdsData(source.resourceType, options) &&
          hasGeneratedValues(desired, object));
      if ((options.onImmutableChange ?? 'report') !== 'report' && !isKept)
        return this.#replace(desired, actual);
      const isData = isKept || holdsData(source.resourceType, options);
      throw new TerminalError(describeImmutableChange(source.describe(desired.key), error, isData), {
        cause: error,
      });
    }
  }

  async #replace(desired: DesiredObject, actual: DependentEntry<T>): Promise<ObjectResult<T>> {
    const { options, source } = this.scope;
    const { onImmutableChange: policy } = options;
    const propagation = typeof policy === 'object' ? policy.recreate : 'Background';
    const claimsPolicy = valueAt(actual.read(), [
      'spec',
      'persistentVolumeClaimRetentionPolicy',
      'whenDeleted',
    ]);
    if (claimsPolicy === 'Delete' && propagation !== 'Orphan' && !options.prune) {
      throw new TerminalError(
        `An immutable field of ${source.describe(desired.key)} has changed, but recreating it would delete its claims, ` +
          `because it has "whenDeleted: Delete". Undo the change, or keep them with "onImmutableChange: { recreate: 'Orphan' }".`,
      );
    }
    await this.#writer.checkReplacement(desired);
    source.awaitDeletionOf(actual);
    if (await this.#writer.delete(actual, propagation))
      return new ObjectResult('created', await this.#writer.create(desired));
    return this.#awaitRemoval(actual, OLD_OBJECT_LEAVING, 'updated');
  }

  #awaitRemoval(
    old: DependentEntry<T>,
    waitingFor: string,
    operation: 'updated' | 'unchanged',
  ): ObjectResult<T> {
    // No event will tell us when an object that is not watched for this primary has gone, so that takes a retry.
    if (!this.scope.source.reportsOn(old, this.scope.primary))
      throw new Error(`${this.scope.source.describe(old.key)}: ${waitingFor}.`);
    this.scope.source.awaitDeletionOf(old);
    return new ObjectResult<T>(operation, undefined, { waitingFor });
  }
}

/** Refuses an object that could not be watched, or that another dependent has already desired in this run. */
function reserve<T extends KubernetesObject, P extends KubernetesObject>(
  { source, context }: DependentScope<T, P>,
  key: string,
): void {
  if (!source.covers(key)) {
    throw new TerminalError(
      `${source.describe(key)} is outside the watched namespaces. List its namespace in the dependent's "namespaces", or let the controller watch it.`,
    );
  }
  const { runState } = internalsOf(context);
  runState.desiredBy ??= new Map();
  const others = runState.desiredBy.get(key) ?? [];
  const holder = others.find(({ resourceType }) => resourceType.id === source.resourceType.id)?.name;
  if (holder !== undefined && holder !== source.name) {
    throw new TerminalError(
      `${source.describe(key)} is desired by both "${holder}" and "${source.name}". Give one of them another metadata.name.`,
    );
  }
  runState.desiredBy.set(key, [...others, source]);
}

/**
 * Adds the finalizer before we create an object that only our cleanup can delete. Returns false if it is too late,
 * because the primary is being deleted.
 */
async function ensureFinalizer<T extends KubernetesObject, P extends KubernetesObject>(
  { source, context }: DependentScope<T, P>,
  key: string,
): Promise<boolean> {
  const { configuration } = context;
  if (configuration.triggerReconcilerOnAllEvents) {
    throw new TerminalError(
      `${source.describe(key)} cannot refer to its primary, so removing it takes a finalizer, which ` +
        `"triggerReconcilerOnAllEvents" does not manage. Use the dependent from reconcile() instead, and delete it there.`,
    );
  }
  return requireFinalizer(context);
}

/**
 * Deleting a primary with `--cascade=orphan` strips our owner references. That event can reach us before the
 * primary's `deletionTimestamp` does. If we put the reference back, the garbage collector would delete the object.
 * Likewise, what looks like an earlier primary's orphan may belong to a later primary that the cache does not show yet.
 */
async function isBeingOrphaned<T extends KubernetesObject, P extends KubernetesObject>(
  { owner, context }: DependentScope<T, P>,
  desired: DesiredObject,
  object: T,
): Promise<boolean> {
  const changesOwner = (object.metadata.annotations?.[OWNER_ANNOTATION] ?? owner) !== owner;
  return (changesOwner || desired.lacksReference(object)) && !(await isPrimaryAlive(context));
}

const BOOKKEEPING = new Set<unknown>([
  FIELD_TOKENS_ANNOTATION,
  HASH_ANNOTATION,
  INPUTS_CHECK_LABEL,
  CONTENT_VERSION_ANNOTATION,
  PRUNE_ANNOTATION,
]);

/** What became of one object. Most runs never look at the object, so it is parsed only on demand. */
export class ObjectResult<T extends KubernetesObject> implements ReconcileResult<T> {
  readonly operation: ReconcileResult<T>['operation'];
  readonly waitingFor: string | undefined;
  readonly #entry: Pick<CacheEntry<T>, 'read'> | undefined;
  readonly #before: Pick<CacheEntry<T>, 'read'> | undefined;
  #resource: T | undefined;

  constructor(
    operation: ReconcileResult<T>['operation'],
    entry: Pick<CacheEntry<T>, 'read'> | undefined,
    details?: { waitingFor?: string; before?: Pick<CacheEntry<T>, 'read'> },
  ) {
    this.operation = operation;
    this.waitingFor = details?.waitingFor;
    this.#entry = entry;
    this.#before = details?.before;
  }

  get resource(): T | undefined {
    return (this.#resource ??= this.#entry?.read());
  }

  get changedFields(): string[] | undefined {
    if (!this.#before || !this.#entry) return undefined;
    return contentChangesBetween(this.#before.read(), this.#entry.read())
      .filter(({ path }) => path[0] !== 'status' && !BOOKKEEPING.has(path.at(-1)))
      .map(({ path }) => path.join('.'));
  }
}
