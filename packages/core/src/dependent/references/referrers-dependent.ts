import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import type { DeleteResult, DependentResource, ReconcileResult } from '../../api/dependent.ts';
import { callback, namespacesSchema, resourceTypeSchema } from '../../api/option-schemas.ts';
import type { Namespaces } from '../../api/options.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { keyOf, type KubernetesObject, type ObjectMeta } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { OWNER_ANNOTATION } from '../../resource/stored-names.ts';
import type { InformerEventSource } from '../../source/informer-event-source.ts';
import type { References } from '../../source/mappers.ts';
import { parseOptions } from '../../util/parse-options.ts';
import { dependentName } from '../kubernetes/options.ts';
import { ownerValue } from '../kubernetes/owner.ts';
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
/** The milliseconds after which a referrer that only the server has shown is looked for again. */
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
    const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '';
    const waitingFor = `it is still in use by ${this.#type.kind} ${names.slice(0, MAX_NAMED).join(', ')}${more}`;
    return { operation: 'unchanged', waitingFor };
  }

  async #referrersOf<P extends KubernetesObject>(primary: P, context: Context<P>): Promise<ObjectMeta[]> {
    const source = (await context.eventSources.of<InformerEventSource<T, P>>(this)) as ReferrersSource<T, P>;
    // A failing watch may be hiding a referrer.
    if (source.failure) throw source.failure;
    const { uid } = primary.metadata;
    // What the primary owns goes only with it or after it, so waiting for that would never end.
    const counts = (metadata: ObjectMeta): boolean =>
      metadata.uid !== uid &&
      metadata.annotations?.[OWNER_ANNOTATION] !== ownerValue(primary) &&
      !metadata.ownerReferences?.some((owner) => owner.uid === uid);
    const cached = source
      .getSecondaryResources(primary)
      .map(({ metadata }) => metadata)
      .filter(counts);
    const run = internalsOf(context);
    if (cached.length > 0 || run.primaryState.absentReferrers?.has(this.name)) return cached;
    // The watch may be behind. One list is enough, because whoever comes after it finds the primary marked for deletion.
    const live = (await source.liveReferrersOf(primary)).filter(counts);
    if (live.length === 0) (run.primaryState.absentReferrers ??= new Set()).add(this.name);
    // A watch that is followed by a new list may never show these, nor their end.
    else run.runAgainBy(context.clock.now() + UNWATCHED_POLL);
    return live;
  }
}
