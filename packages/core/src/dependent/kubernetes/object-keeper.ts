import type { Context } from '../../api/context.ts';
import type { WorkflowStep } from '../../api/dependent.ts';
import type { ApiError } from '../../client/errors.ts';
import type { Propagation } from '../../client/request-options.ts';
import { TerminalError } from '../../util/errors.ts';
import { mapped } from '../../util/hot-path.ts';
import { idOf, type KubernetesObject } from '../../resource/object.ts';
import type { Assignment } from './assignment.ts';
import { claimOn, conflictOver } from './claims.ts';
import type { ManagedEntry } from './facts.ts';
import { keysOf } from './field-paths.ts';
import type { ManagedObjectOptions } from './managed-options.ts';
import type { ManagedSource } from './managed-source.ts';
import { isKnownToMatch, matches, noteMatch, readOnce, tolerate } from './matching.ts';
import { ObjectResult } from './object-result.ts';
import { ObjectWriter } from './object-writer.ts';
import { isImmutableChange, isOutdated } from './refusals.ts';
import { marksFor, marksOn, readInputs, withRolloutStamp, type Inputs } from './rollout.ts';
import { holdPrimary, isBeingOrphaned, reserve } from './safeguards.ts';
import { canRefer, ownerValue } from './stamping.ts';
import { keyOfDesired, Wanted, type Stamp } from './wanted.ts';

/** Each attempt follows a live read, so only an object in constant flux needs more than two. */
const MAX_ATTEMPTS = 5;
const OLD_OBJECT_LEAVING = 'the old object is still being deleted';
const PREDECESSOR_LEAVING = 'the object of an earlier primary has not been removed yet';
const PRIMARY_LEAVING = 'its primary is being deleted';

/** Decides what each of one dependent's objects needs, during one run. */
export class ObjectKeeper<T extends KubernetesObject, P extends KubernetesObject> {
  readonly source: ManagedSource<T, P>;
  readonly #assignment: Assignment<T, P>;
  readonly #writer: ObjectWriter<T, P>;
  #stamp: Stamp | undefined;
  #inputs: Inputs | undefined;

  constructor(
    options: ManagedObjectOptions<T, P>,
    source: ManagedSource<T, P>,
    primary: P,
    context: Context<P>,
  ) {
    this.source = source;
    this.#assignment = { options, source, primary, owner: ownerValue(primary), context };
    this.#writer = new ObjectWriter(this.#assignment);
  }

  /** Completes one result of `desired`. */
  want(desired: unknown): Wanted {
    const stamp = (this.#stamp ??= this.#createStamp());
    if (!this.#assignment.options.rollOnChange) return new Wanted(desired, stamp);
    return this.#wantWorkload(desired, stamp, this.source.entry(keyOfDesired(desired, stamp)));
  }

  /** The objects that the dependent has written for this very primary. */
  get owned(): ManagedEntry<T>[] {
    return this.source.ownedBy(this.#assignment.owner);
  }

  /** Whether the object has to be deleted by us, since the garbage collector will not do it. */
  needsDeleting(key: string): boolean {
    const { options, primary } = this.#assignment;
    return options.garbageCollected === false || !canRefer(primary, idOf(key).namespace);
  }

  /** Creates or updates the object, unless it matches. */
  async keep(wanted: Wanted, step: WorkflowStep | undefined): Promise<ObjectResult<T>> {
    const { key, waitingFor } = wanted;
    reserve(this.#assignment, key);
    if (waitingFor !== undefined) return new ObjectResult<T>('unchanged', undefined, { waitingFor });
    if (step?.isManaged && this.needsDeleting(key) && !(await holdPrimary(this.#assignment, key)))
      return new ObjectResult<T>('unchanged', undefined, { waitingFor: PRIMARY_LEAVING });
    const cached = this.source.isUnreliable(key) ? await this.readLive(key) : this.source.entry(key);
    if (cached) this.source.superseded.delete(cached.uid);
    let actual = cached?.summary.deletion === 'gone' ? undefined : cached;
    for (let attempt = 1; ; attempt++) {
      if (this.#assignment.options.rollOnChange && actual && actual !== wanted.markedFor)
        wanted = this.#wantWorkload(wanted.desired, wanted.stamp, actual);
      try {
        if (actual) return await this.#keepExisting(wanted, actual);
        return new ObjectResult('created', await this.#writer.create(wanted));
      } catch (error) {
        if (!isOutdated(error) || attempt === MAX_ATTEMPTS) throw error;
        // The cache was behind, or the object lacks our label: only the server knows what is there.
        actual = await this.readLive(key);
      }
    }
  }

  /** Deletes the object, once, and tells whether it is gone. */
  remove(entry: ManagedEntry<T>, propagation?: Propagation): Promise<boolean> {
    return this.#writer.remove(entry, propagation);
  }

  readLive(key: string): Promise<ManagedEntry<T> | undefined> {
    return this.#writer.read(key);
  }

  /** Whether an object that was read live is this primary's. */
  isOurs(entry: ManagedEntry<T>): boolean {
    return claimOn(entry.read(), this.#assignment.primary, this.source.managedBy).holder === 'us';
  }

  /** Adds the marks of `rollOnChange`, which depend on those that the stored workload has. */
  #wantWorkload(desired: unknown, stamp: Stamp, workload: ManagedEntry<T> | undefined): Wanted {
    const { options, context } = this.#assignment;
    const inputs = (this.#inputs ??= readInputs(options.rollOnChange ?? [], context));
    // Pods that start now would have to roll again once the input is in order. So those that run stay as they are.
    const marks = 'unsettled' in inputs ? workload && marksOn(workload) : marksFor(inputs, workload);
    const wanted = new Wanted(marks ? withRolloutStamp(desired, marks.stamp) : desired, stamp);
    wanted.inputsCheck = marks?.check;
    wanted.markedFor = workload;
    if ('unsettled' in inputs && !workload)
      wanted.waitingFor = `its input "${inputs.unsettled}" is not ready`;
    return wanted;
  }

  #createStamp(): Stamp {
    const { options, primary, source } = this.#assignment;
    const { cede = [], fixedAtCreation = [], garbageCollected = true, createOnly = false } = options;
    return {
      type: source.resourceType,
      dependentName: source.name as string,
      labels: source.labelsFor(primary),
      primary,
      isGarbageCollected: garbageCollected,
      isCreateOnly: createOnly,
      ceded: mapped(typeof cede === 'function' ? cede(primary) : cede, keysOf),
      fixed: mapped(fixedAtCreation, keysOf),
    };
  }

  async #keepExisting(wanted: Wanted, actual: ManagedEntry<T>): Promise<ObjectResult<T>> {
    const { options, primary, owner, source } = this.#assignment;
    const isLeaving = actual.marked || actual.summary.deletion !== undefined;
    if (!isLeaving && isKnownToMatch(this.#assignment, wanted, actual))
      return new ObjectResult('unchanged', actual);

    const object = readOnce(actual);
    if (actual.summary.owner !== owner) {
      const claim = claimOn(object(), primary, source.managedBy);
      if (claim.holder === 'predecessor') return this.#awaitRemoval(actual, PREDECESSOR_LEAVING, 'unchanged');
      if (claim.holder === 'other' || (claim.holder === 'nobody' && !options.adopt))
        throw conflictOver(object(), claim);
    }
    if (isLeaving) return this.#awaitRemoval(actual, OLD_OBJECT_LEAVING, 'unchanged');

    if (await matches(this.#assignment, wanted, actual, object)) {
      noteMatch(this.#assignment, wanted, actual);
      return new ObjectResult('unchanged', actual);
    }
    if (await isBeingOrphaned(this.#assignment, wanted, object()))
      return new ObjectResult<T>('unchanged', actual, { waitingFor: PRIMARY_LEAVING });
    return this.#update(wanted, actual, object());
  }

  async #update(wanted: Wanted, actual: ManagedEntry<T>, object: T): Promise<ObjectResult<T>> {
    try {
      const updated = await (this.#assignment.options.createOnly
        ? this.#writer.restamp(wanted, object)
        : this.#writer.update(wanted, actual, object));
      if (actual.summary.hash === wanted.hash) tolerate(this.#assignment, wanted, updated);
      const operation = updated.resourceVersion === actual.resourceVersion ? 'unchanged' : 'updated';
      return new ObjectResult(operation, updated, { before: actual });
    } catch (error) {
      if (!isImmutableChange(error)) throw error;
      return this.#recreate(wanted, actual, error);
    }
  }

  async #recreate(wanted: Wanted, actual: ManagedEntry<T>, refusal: ApiError): Promise<ObjectResult<T>> {
    const { onImmutableChange: policy = 'report' } = this.#assignment.options;
    if (policy === 'report') {
      throw new TerminalError(
        `${refusal.message}. Undo that change, or delete the object; "onImmutableChange: 'recreate'" does so for you.`,
        { cause: refusal },
      );
    }
    await this.#writer.checkReplacement(wanted);
    this.source.awaitDeletionOf(actual);
    if (await this.remove(actual, policy === 'recreate' ? 'Background' : policy.recreate))
      return new ObjectResult('created', await this.#writer.create(wanted));
    return this.#awaitRemoval(actual, OLD_OBJECT_LEAVING, 'updated');
  }

  #awaitRemoval(
    old: ManagedEntry<T>,
    waitingFor: string,
    operation: 'updated' | 'unchanged',
  ): ObjectResult<T> {
    // No event will tell us when an object that is not watched for this primary has gone, so that takes a retry.
    if (!this.source.reportsOn(old, this.#assignment.primary))
      throw new Error(`${this.source.describe(old.key)}: ${waitingFor}.`);
    this.source.awaitDeletionOf(old);
    return new ObjectResult<T>(operation, undefined, { waitingFor });
  }
}
