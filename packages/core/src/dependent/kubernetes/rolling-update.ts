/**
 * Updates a bulk dependent's objects one at a time, in the order in which `desired` lists them.
 *
 * 1. Every object is reconciled as usual, but a change that would disrupt it is held back. So missing objects are
 *    created, and labels are changed, whatever state the others are in.
 * 2. The first object that was held back gets its turn if all objects are ready. One that is not ready goes ahead of
 *    the others, because its update takes nothing down, and may be what repairs it.
 * 3. That is repeated until an object is not ready. Its next event causes the next run.
 *
 * No progress is recorded. The objects themselves show which are outdated, so a new process goes on where the last one
 * stopped.
 */
import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import type { ReconcileResult } from '../../api/dependent.ts';
import { callback } from '../../api/option-schemas.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import { internalsOf, type RollingUpdateState } from '../../api/run-internals.ts';
import type { ConditionDetails, ConditionResult } from '../../api/workflow.ts';
import type { Pod } from '../../resource/kinds.ts';
import { idOf, type KubernetesObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { contentChangesBetween } from '../../util/json.ts';
import { detailsOf, isReady, markKindsWithoutStatus } from '../../workflow/readiness.ts';
import type { DependentEntry, DependentScope } from './dependent-source.ts';
import type { DesiredObject } from './desired-object.ts';
import { ObjectWriter } from './object-writer.ts';
import { isPodType, replacesPods } from './pod-replacement.ts';
import { isImmutableChange, isRejection } from './refusals.ts';

/** How a bulk dependent updates its objects one at a time. */
export interface RollingUpdateOptions<T extends KubernetesObject, P extends KubernetesObject> {
  /** Whether one object is ready, so that the next may be updated. `isReady` by default. */
  isReady?(object: T, primary: P, context: Context<P>): ConditionResult;
  /**
   * Called when it is an object's turn, as to drain it. `false` or `{ met: false }` holds the update until a later run.
   * It must be safe to repeat. `steersman plan` does not call it.
   */
  beforeUpdate?(object: T, primary: P, context: Context<P>): MaybePromise<boolean | ConditionDetails | void>;
}

/** The option that only a bulk dependent has. */
export interface BulkOptions<T extends KubernetesObject, P extends KubernetesObject> {
  /**
   * Updates one object at a time, in the order of `desired`, each once all are ready. By default that holds only for
   * Pods and workloads that have to be deleted and created again. `false` updates all at once.
   */
  rollingUpdate?: boolean | RollingUpdateOptions<T, P>;
}

/** Checks the option `rollingUpdate`. */
export const rollingUpdateSchema = z.union(
  [z.boolean(), z.strictObject({ isReady: callback.optional(), beforeUpdate: callback.optional() })],
  'must be true, false or { isReady, beforeUpdate }',
);

/** What to do with an object that does not match. */
export type Step = 'update' | 'replace' | 'hold';

/** The kinds whose pods all stop when the object is deleted. */
const WORKLOADS = new Set(['deployments', 'statefulsets', 'daemonsets', 'replicasets']);

/** A plan names this many objects, and counts the rest. */
const MAX_NAMED = 20;

/** Whether replacing an object of the dependent takes pods down. */
function stopsPods<T extends KubernetesObject, P extends KubernetesObject>(
  type: ResourceType,
  options: DependentScope<T, P>['options'],
): boolean {
  const { onImmutableChange: policy = 'report' } = options;
  const keepsPods = policy === 'report' || (typeof policy === 'object' && policy.recreate === 'Orphan');
  return replacesPods(type, options) || (type.group === 'apps' && WORKLOADS.has(type.plural) && !keepsPods);
}

/** One run's part of a rolling update. */
export class RollingUpdate<T extends KubernetesObject, P extends KubernetesObject> {
  readonly #scope: DependentScope<T, P>;
  readonly #options: RollingUpdateOptions<T, P>;
  /** Without the option, an update that leaves the object in place does not wait. */
  readonly #holdsUpdates: boolean;
  /** The keys of the objects that wait for their turn. */
  readonly #held = new Set<string>();
  #turn: string | undefined;

  private constructor(scope: DependentScope<T, P>, option: true | RollingUpdateOptions<T, P> | undefined) {
    this.#scope = scope;
    this.#options = typeof option === 'object' ? option : {};
    this.#holdsUpdates = option !== undefined;
  }

  /** `undefined` if the dependent updates all its objects at once. */
  static of<T extends KubernetesObject, P extends KubernetesObject>(
    scope: DependentScope<T, P>,
    option: BulkOptions<T, P>['rollingUpdate'],
  ): RollingUpdate<T, P> | undefined {
    if (option === false) return undefined;
    return option || stopsPods(scope.source.resourceType, scope.options)
      ? new RollingUpdate(scope, option)
      : undefined;
  }

  /** Decides on an object that does not match. `mustReplace` says that no apply would bring it up to date. */
  async stepFor(
    desired: DesiredObject,
    actual: DependentEntry<T>,
    object: T,
    mustReplace: boolean,
  ): Promise<Step> {
    const step = mustReplace ? 'replace' : await this.#disruptionOf(desired, actual, object);
    if (step === undefined || this.#turn === desired.key) return step ?? 'update';
    this.#held.add(desired.key);
    return 'hold';
  }

  /**
   * Gives turns to the objects that were held back, as far as it can now. `objectOf` tells what became of an
   * object, and `update` reconciles one again.
   */
  async advance(
    keys: readonly string[],
    objectOf: (key: string) => T | undefined,
    update: (key: string) => Promise<void>,
  ): Promise<Pick<ReconcileResult<T>, 'waitingFor' | 'failed'> & { planNote?: string }> {
    const { primary, context, source } = this.#scope;
    const { isPlan, primaryState } = internalsOf(context);
    const outdated = new Set(keys.filter((key) => this.#held.has(key)));
    if (outdated.size === 0) {
      primaryState.rollingUpdates?.delete(source);
      return {};
    }
    const unready = new Map<string, ConditionDetails>();
    const judge = async (key: string, object: T | undefined): Promise<void> => {
      const readiness = await this.#readinessOf(object);
      if (readiness.met) unready.delete(key);
      else unready.set(key, readiness);
    };
    for (const key of keys) await judge(key, objectOf(key));
    if (isPlan) return { planNote: await this.#plan(outdated, unready, update) };

    const state = this.#state;
    const waiting = (key: string, predicate: string, { message, failed }: ConditionDetails) => ({
      waitingFor: `${outdated.size} of ${keys.length} await their update, and "${key}" ${predicate}${message ? `: ${message}` : ''}`,
      failed,
    });
    while (outdated.size > 0) {
      const key = nextInTurn(outdated, unready);
      if (key === undefined) {
        const blockers = [...unready].filter(([one]) => !outdated.has(one));
        const [blocker, readiness] = blockers.reduce((one, other) => (other[1].failed ? other : one));
        return waiting(blocker, 'is not ready', readiness);
      }
      if (!state.isCacheConfirmed) {
        const writer = new ObjectWriter(this.#scope);
        for (const one of keys) await judge(one, (await writer.read(one))?.read());
        state.isCacheConfirmed = true;
        continue;
      }
      const answer = await this.#options.beforeUpdate?.(objectOf(key) as T, primary, context);
      const consent = detailsOf('beforeUpdate', answer ?? true);
      if (!consent.met) return waiting(key, 'is held', consent);
      // If the answer to a write is lost, the cache may still show as ready what we have taken down.
      state.isCacheConfirmed = false;
      await update((this.#turn = key));
      state.isCacheConfirmed = true;
      outdated.delete(key);
      await judge(key, objectOf(key));
    }
    primaryState.rollingUpdates?.delete(source);
    return {};
  }

  /** No object becomes ready in a dry run, so a plan goes through all turns and says what the real update waits for. */
  async #plan(
    outdated: ReadonlySet<string>,
    unready: ReadonlyMap<string, ConditionDetails>,
    update: (key: string) => Promise<unknown>,
  ): Promise<string> {
    const order = [...outdated].toSorted((a, b) => Number(unready.has(b)) - Number(unready.has(a)));
    for (const key of order) await update((this.#turn = key));
    const names = order.slice(0, MAX_NAMED).map((key) => idOf(key).name);
    if (order.length > MAX_NAMED) names.push(`and ${order.length - MAX_NAMED} more`);
    const blocker = [...unready.keys()].find((key) => !outdated.has(key));
    const start = blocker === undefined ? '' : `, once ${idOf(blocker).name} is ready`;
    return `updates one object at a time${start}: ${names.join(', ')}`;
  }

  get #state(): RollingUpdateState {
    const { context, source } = this.#scope;
    const all = (internalsOf(context).primaryState.rollingUpdates ??= new Map<object, RollingUpdateState>());
    const state = all.get(source) ?? { isCacheConfirmed: false, previews: new Map() };
    all.set(source, state);
    return state;
  }

  async #readinessOf(object: T | undefined): Promise<ConditionDetails> {
    const { primary, context } = this.#scope;
    if (!object || object.metadata.deletionTimestamp)
      return { met: false, message: 'it is missing or being deleted' };
    const marked = await markKindsWithoutStatus(object, context);
    if (!this.#options.isReady) return isReady(marked);
    return detailsOf('rollingUpdate.isReady', await this.#options.isReady(marked, primary, context));
  }

  /** The step that has to wait for its turn, if the change needs one. The server is asked once for each version. */
  async #disruptionOf(
    desired: DesiredObject,
    actual: DependentEntry<T>,
    object: T,
  ): Promise<'update' | 'replace' | undefined> {
    if (this.#scope.options.createOnly) return undefined;
    const { previews } = this.#state;
    const version = `${actual.resourceVersion} ${desired.fingerprint}`;
    const known = previews.get(desired.key);
    if (known?.version === version) return known.step;
    const step = await this.#preview(desired, actual, object);
    previews.set(desired.key, { version, step });
    return step;
  }

  async #preview(
    desired: DesiredObject,
    actual: DependentEntry<T>,
    object: T,
  ): Promise<'update' | 'replace' | undefined> {
    const { options, source } = this.#scope;
    let after: T;
    try {
      after = await new ObjectWriter(this.#scope).preview(desired, actual, object);
    } catch (error) {
      if (!isRejection(error)) throw error;
      const isOnlyReported = isImmutableChange(error) && (options.onImmutableChange ?? 'report') === 'report';
      return isOnlyReported ? undefined : 'update';
    }
    // A Pod stays ready for a while after its image has changed, so only a new Pod can tell when the next may go.
    if (isPodType(source.resourceType) && imagesOf(object) !== imagesOf(after)) return 'replace';
    const changesContent = contentChangesBetween(object, after).some(({ path }) => path[0] !== 'metadata');
    return this.#holdsUpdates && changesContent ? 'update' : undefined;
  }
}

function imagesOf(pod: KubernetesObject): string {
  const { containers = [], initContainers = [] } = (pod as Pod).spec ?? {};
  return [...initContainers, ...containers].map(({ image }) => image).join();
}

/**
 * The outdated object whose turn it is. An up-to-date object that is not ready stops the update, since the new state may
 * be the cause. Only an object that has failed goes even then: the others may be unable to get ready without it.
 */
function nextInTurn(
  outdated: ReadonlySet<string>,
  unready: ReadonlyMap<string, ConditionDetails>,
): string | undefined {
  if (unready.size === 0) return outdated.values().next().value;
  const candidates = [...unready].filter(([key]) => outdated.has(key));
  const next =
    candidates.find(([, { failed }]) => failed) ??
    (candidates.length === unready.size ? candidates[0] : undefined);
  return next?.[0];
}
