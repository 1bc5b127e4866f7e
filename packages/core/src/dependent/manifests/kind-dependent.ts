import type { Context } from '../../api/context.ts';
import type { DeleteResult, WorkflowStep } from '../../api/dependent.ts';
import type { EventSourceContext } from '../../api/event-source.ts';
import { keyOf, type KubernetesObject, type UntypedObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { TerminalError, toError } from '../../util/errors.ts';
import { ObjectDeleter } from '../kubernetes/deletion.ts';
import { wasDeletedWithOrphaning } from '../kubernetes/orphaning.ts';
import type { DependentEntry, DependentScope } from '../kubernetes/dependent-source.ts';
import type { DesiredObject } from '../kubernetes/desired-object.ts';
import { forgetJobs, reconcileObject } from '../kubernetes/finished-jobs.ts';
import { holdsData } from '../kubernetes/holds-data.ts';
import { hasLostItsAccount } from '../kubernetes/object-client.ts';
import { ObjectReconciler, type ObjectResult } from '../kubernetes/object-reconciler.ts';
import { attemptAll } from '../kubernetes/object-writer.ts';
import type { KubernetesObjectOptions } from '../kubernetes/options.ts';
import { ownerValue, pruneMarkFor } from '../kubernetes/owner.ts';
import { livesIn } from './kind-order.ts';
import { KindSource } from './kind-source.ts';
import { hasKeepPolicy } from './manifest-groups.ts';
import type { ManifestsDependentOptions } from './options.ts';
import { SharedObjects } from './shared-objects.ts';
import { withoutRecreationIfRetained } from '../kubernetes/retention.ts';

interface Scope<P extends KubernetesObject> extends DependentScope<UntypedObject, P> {
  /** Whether deleting this Namespace or CRD would delete an object in it that a chart keeps. */
  readonly containsKept: (container: Partial<KubernetesObject>) => boolean;
}
type Entry = DependentEntry<UntypedObject>;

/** What a renamed dependent would have taken over, had it run before the primary was deleted. */
export interface Inheritance {
  readonly formerNames: readonly string[];
  /** The desired objects that a chart keeps. The caches show none that still have a former name. */
  readonly kept: readonly KubernetesObject[];
}

/** What removing some objects of one kind has come to. */
export type Removal = DeleteResult<UntypedObject[]>;

/**
 * A manifests dependent's objects of one kind, in one controller. Its source is one of the controller's own, so
 * whatever the framework does for the objects of other dependents, as after a restore or a change of shards, reaches these.
 */
export class KindDependent<P extends KubernetesObject> {
  /** The name of its source in the controller. The objects are marked with that of the manifests dependent. */
  readonly name: string;
  readonly resourceType: ResourceType<UntypedObject>;
  readonly source: KindSource<P>;
  readonly #options: KubernetesObjectOptions<UntypedObject, P>;
  readonly #holdsData: boolean;
  readonly #keptObjectsOf: (primary: P) => KubernetesObject[];

  /** `keptObjectsOf` gives a primary's objects of all kinds that a chart keeps. */
  constructor(
    type: ResourceType<UntypedObject>,
    options: ManifestsDependentOptions<P>,
    context: EventSourceContext<P>,
    keptObjectsOf: (primary: P) => KubernetesObject[],
  ) {
    this.#keptObjectsOf = keptObjectsOf;
    // That option is meant for a chart's Jobs and selectors. It must not replace a volume that stands beside them.
    const onImmutableChange = holdsData(type, {}) ? 'report' : options.onImmutableChange;
    this.name = `${options.name}/${type.id}`;
    this.resourceType = type;
    this.#options = { ...options, onImmutableChange, garbageCollected: false };
    this.#holdsData = holdsData(type, options);
    this.source = new KindSource(type, options.name, this.#options, context);
  }

  createEventSource(): KindSource<P> {
    return this.source;
  }

  /** Make it just before the manifests are completed by {@link toDesired}. */
  reconcilerFor(primary: P, context: Context<P>, step?: WorkflowStep): ObjectReconciler<UntypedObject, P> {
    return new ObjectReconciler(this.#scopeOf(primary, context, step));
  }

  /** Completes the manifests, and drops exact repetitions. */
  toDesired(
    reconciler: ObjectReconciler<UntypedObject, P>,
    manifests: readonly UntypedObject[],
  ): DesiredObject[] {
    const byKey = new Map<string, DesiredObject>();
    for (const manifest of manifests) {
      let desired: DesiredObject;
      try {
        desired = reconciler.toDesired(manifest);
      } catch (cause) {
        const subject = this.source.describe(manifest.metadata.name);
        throw new TerminalError(`${subject}: ${toError(cause).message}`, { cause });
      }
      if ((byKey.get(desired.key) ?? desired).fingerprint !== desired.fingerprint)
        throw repetitionError(this.source.describe(desired.key));
      byKey.set(desired.key, desired);
    }
    return [...byKey.values()];
  }

  /** Creates, updates or shares one object. */
  apply(
    reconciler: ObjectReconciler<UntypedObject, P>,
    desired: DesiredObject,
    step: WorkflowStep | undefined,
  ): Promise<ObjectResult<UntypedObject>> {
    if (!this.source.isShareable) return reconcileObject(reconciler, desired, step);
    const shared = new SharedObjects(reconciler.scope);
    return shared.reconcile(desired, async () => {
      const result = await reconcileObject(reconciler, desired, step);
      // A sharer that has become the owner has now applied as the owner what it had applied as a sharer.
      const inherited = this.source
        .sharedWith(reconciler.scope.primary)
        .find(({ key }) => key === desired.key);
      if (inherited && result.waitingFor === undefined && !reconciler.view.missed.has(desired.key))
        await shared.stopSharing(inherited);
      return result;
    });
  }

  /** Deletes the objects that are no longer desired, unless they hold data. */
  prune(primary: P, context: Context<P>, isDesired: (key: string) => boolean): Promise<Removal> {
    return this.#remove(this.#scopeOf(primary, context), isDesired, this.#holdsData);
  }

  /** Deletes all the objects, because the dependent is no longer wanted. */
  delete(primary: P, context: Context<P>): Promise<Removal> {
    return this.#remove(this.#scopeOf(primary, context), () => false, false);
  }

  /** Deletes the objects because the primary is going. `manifests` name those that the cache may have missed. */
  async cleanUp(
    primary: P,
    context: Context<P>,
    manifests: readonly UntypedObject[],
    { formerNames, kept }: Inheritance,
  ): Promise<Removal> {
    const scope = this.#scopeOf(primary, context, undefined, kept);
    const inherited = formerNames
      .flatMap((name) => this.source.sharedWith(primary, name))
      .filter(({ key }) => manifests.some(({ metadata }) => metadata.name === key));
    // Taken at the same moment, since the owner may give an object its new name at any time.
    const shared = [...this.source.sharedWith(primary), ...inherited];
    try {
      const isOrphaning = await wasDeletedWithOrphaning(primary, context);
      const waiting = await this.#stopSharing(scope, () => isOrphaning, shared, formerNames);
      if (waiting) return waiting;
    } catch (error) {
      if (!(await hasLostItsAccount(error, scope.options, context, this.source.name ?? ''))) throw error;
    }
    const keys = manifests.flatMap(({ metadata: { name, namespace } }) => {
      if (this.resourceType.scope === 'Cluster') return name;
      const home = namespace ?? primary.metadata.namespace;
      return home === undefined ? [] : keyOf({ name, namespace: home });
    });
    return new ObjectDeleter(scope).cleanup(new Set(keys));
  }

  #scopeOf(
    primary: P,
    context: Context<P>,
    step?: WorkflowStep,
    alsoKept: readonly KubernetesObject[] = [],
  ): Scope<P> {
    const { source } = this;
    // Whatever prunes the objects of a removed dependent knows nothing of their sharers.
    const isPrunable = step?.isManaged && !this.#holdsData && !source.isShareable;
    let kept: KubernetesObject[] | undefined;
    const containsKept = (container: Partial<KubernetesObject>): boolean =>
      source.isShareable &&
      (kept ??= [...this.#keptObjectsOf(primary), ...alsoKept]).some((one) => livesIn(one, container));
    const scope: Scope<P> = {
      options: withoutRecreationIfRetained(this.#options, primary),
      source,
      primary,
      owner: ownerValue(primary),
      pruneMark: isPrunable ? pruneMarkFor(context.configuration, this.resourceType) : undefined,
      context,
      isKept: (object) => hasKeepPolicy(object) || containsKept(object),
      containsKept,
    };
    return source.isShareable
      ? { ...scope, remove: (entry) => new SharedObjects(scope).release(entry) }
      : scope;
  }

  async #remove(
    scope: Scope<P>,
    isDesired: (key: string) => boolean,
    keepsSurplus: boolean,
  ): Promise<Removal> {
    const deleter = new ObjectDeleter(scope);
    const surplus = deleter.setAsideSurplus(isDesired);
    const waiting = keepsSurplus ? undefined : await this.#stopSharing(scope, isDesired);
    const removal = await deleter.deleteSome(keepsSurplus ? [] : surplus);
    await forgetJobs(scope, isDesired);
    return waiting ?? removal;
  }

  /** It has something to wait for only if it became the last owner meanwhile, and so has deleted an object. */
  async #stopSharing(
    scope: Scope<P>,
    stays: (key: string) => boolean,
    shared = this.source.sharedWith(scope.primary),
    formerNames: readonly string[] = [],
  ): Promise<Removal | undefined> {
    const entries = shared
      .filter(({ key, extracted }) => !stays(key) && extracted.owner !== scope.owner)
      .filter((entry) => !scope.containsKept(entry.read()));
    let waitingFor: string | undefined;
    const release = (entry: Entry) => async (): Promise<void> => {
      if (!(await new SharedObjects(scope, formerNames).release(entry)))
        waitingFor = `"${entry.key}" is still being deleted`;
    };
    await attemptAll(scope.context.signal, entries.map(release));
    return waitingFor === undefined ? undefined : { operation: 'deleted', waitingFor };
  }
}

/** The error for two manifests that name one object and disagree. */
export function repetitionError(subject: string): TerminalError {
  return new TerminalError(
    `desired() returned ${subject} twice, with different content. Remove one of them.`,
  );
}
