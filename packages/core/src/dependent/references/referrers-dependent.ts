import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import type { DeleteResult, DependentResource, ReconcileResult } from '../../api/dependent.ts';
import { callback, namespacesSchema, resourceTypeSchema } from '../../api/option-schemas.ts';
import type { Namespaces } from '../../api/options.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { keyOf, type KubernetesObject, type ObjectMeta } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import type { InformerEventSource } from '../../source/informer-event-source.ts';
import type { References } from '../../source/mappers.ts';
import { parseOptions } from '../../util/parse-options.ts';
import { listSome } from '../../util/text.ts';
import { dependentName } from '../kubernetes/options.ts';
import { cycleThrough } from './reference-cycle.ts';
import { ReferrersSource } from './referrers-source.ts';

/** Options of a {@link ReferrersDependentResource}. */
export interface ReferrersDependentOptions<T extends KubernetesObject> {
  /** Unique within the controller. The kind's plural by default. */
  name?: string;
  /** The primaries that an object refers to. A name alone stands for one in the object's namespace. */
  reference(referrer: T): References;
  /** Where the objects may be. By default in the namespaces that the controller watches. */
  namespaces?: Namespaces;
}

const optionsSchema = z.strictObject({
  name: dependentName.optional(),
  reference: callback,
  namespaces: namespacesSchema.optional(),
});

/** How many referrers a message names. */
const MAX_NAMED = 5;
/** The milliseconds after which a primary looks again, if no event would tell it that its wait is over. */
const UNWATCHED_POLL = 5000;

/**
 * Makes a primary's deletion wait for the objects that refer to it. While there are any, no other dependent is deleted,
 * the reconciler's `cleanup` is not called, and `Ready` names them.
 *
 * @example
 * ```ts
 * import { Operator, ReferrersDependentResource } from '@steersman/core';
 * import { Pod, ServiceAccount } from '@steersman/core/kinds';
 *
 * const pods = new ReferrersDependentResource(Pod, { reference: (pod) => pod.spec?.serviceAccountName });
 *
 * new Operator().register(
 *   { reconcile() {} },
 *   { resource: ServiceAccount, name: 'account-protection', workflow: { dependents: [pods] } },
 * );
 * ```
 */
export class ReferrersDependentResource<T extends KubernetesObject> implements DependentResource<void> {
  readonly name: string;
  /** @internal */
  readonly precedesCleanup = true;
  readonly #type: ResourceType<T>;
  readonly #options: ReferrersDependentOptions<T>;

  constructor(type: ResourceType<T>, options: ReferrersDependentOptions<NoInfer<T>>) {
    parseOptions(resourceTypeSchema, type, 'The first argument of ReferrersDependentResource');
    parseOptions(optionsSchema, options, `ReferrersDependentResource for ${type.kind}`);
    this.name = options.name ?? type.plural;
    this.#type = type;
    this.#options = options;
  }

  createEventSource<P extends KubernetesObject>(): InformerEventSource<T, P> {
    const reference = (referrer: T): References => this.#options.reference(referrer);
    return new ReferrersSource(this.#type, {
      name: this.name,
      reference,
      namespaces: this.#options.namespaces,
    });
  }

  reconcile(): ReconcileResult<void> {
    return { operation: 'unchanged' };
  }

  async cleanup<P extends KubernetesObject>(primary: P, context: Context<P>): Promise<DeleteResult<void>> {
    const { namespace } = primary.metadata;
    const names = (await this.#referrersOf(primary, context))
      .map((metadata) => `"${metadata.namespace === namespace ? metadata.name : keyOf(metadata)}"`)
      .toSorted();
    if (names.length === 0) return { operation: 'unchanged' };
    const waitingFor = `it is still in use by ${this.#type.kind} ${listSome(names, MAX_NAMED, String)}`;
    return { operation: 'unchanged', waitingFor };
  }

  async #referrersOf<P extends KubernetesObject>(primary: P, context: Context<P>): Promise<ObjectMeta[]> {
    const source = (await context.eventSources.of<InformerEventSource<T, P>>(this)) as ReferrersSource<T, P>;
    const run = internalsOf(context);
    const referrers = source.referrersTo(primary);
    const mayBeCycle = referrers.some(
      (one) => one.deletionTimestamp && source.guardsOf(this.#type, one).length > 0,
    );
    // A change further along the references does not run this primary.
    if (mayBeCycle) run.runAgainBy(context.clock.now() + UNWATCHED_POLL);
    const cycle = mayBeCycle
      ? cycleThrough(source, context.configuration.resource, primary.metadata)
      : undefined;
    const counts = ({ uid }: ObjectMeta): boolean => !cycle?.has(uid);
    const cached = referrers.filter(counts);
    if (cached.length > 0 || run.primaryState.absentReferrers?.has(this.name)) return cached;
    // The watch may be behind. One list is enough, because whoever comes after it finds the primary marked for deletion.
    const live = (await source.liveReferrersOf(primary)).filter(counts);
    if (live.length === 0) (run.primaryState.absentReferrers ??= new Set()).add(this.name);
    // A watch that is followed by a new list may never show these, nor their end.
    else run.runAgainBy(context.clock.now() + UNWATCHED_POLL);
    return live;
  }
}
