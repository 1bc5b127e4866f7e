import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import type { DeleteResult, DependentResource, ReconcileResult } from '../../api/dependent.ts';
import { callback, namespacesSchema, resourceTypeSchema } from '../../api/option-schemas.ts';
import type { Namespaces } from '../../api/options.ts';
import { keyOf, type KubernetesObject } from '../../resource/object.ts';
import { parseObject } from '../../resource/parse.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { OWNER_ANNOTATION } from '../../resource/stored-names.ts';
import { InformerEventSource } from '../../source/informer-event-source.ts';
import type { References } from '../../source/mappers.ts';
import { parseOptions } from '../../util/parse-options.ts';
import { dependentName } from '../kubernetes/options.ts';
import { ownerValue } from '../kubernetes/owner.ts';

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
    const primariesOf = (referrer: T) => this.#options.reference(parseObject(this.#type, referrer).object);
    return new InformerEventSource<T, P>(this.#type, {
      name: this.name,
      namespaces: this.#options.namespaces,
      secondaryToPrimaryMapper: primariesOf,
      // Only a referrer that goes or turns elsewhere can let a deletion go on.
      onAddFilter: () => false,
      onUpdateFilter: (now, before) =>
        JSON.stringify([now.metadata.ownerReferences, primariesOf(now)]) !==
        JSON.stringify([before.metadata.ownerReferences, primariesOf(before)]),
    });
  }

  reconcile(): ReconcileResult<void> {
    return { operation: 'unchanged' };
  }

  async cleanup<P extends KubernetesObject>(primary: P, context: Context<P>): Promise<DeleteResult<void>> {
    const source = await context.eventSources.of<InformerEventSource<T, P>>(this);
    // A failing watch may be hiding a referrer.
    if (source.failure) throw source.failure;
    const { uid, namespace } = primary.metadata;
    // What the primary owns goes only with it or after it, so waiting for that would never end.
    const isOwn = ({ metadata }: T): boolean =>
      metadata.uid === uid ||
      metadata.annotations?.[OWNER_ANNOTATION] === ownerValue(primary) ||
      Boolean(metadata.ownerReferences?.some((owner) => owner.uid === uid));
    const names = source
      .getSecondaryResources(primary)
      .filter((referrer) => !isOwn(referrer))
      .map(({ metadata }) => `"${metadata.namespace === namespace ? metadata.name : keyOf(metadata)}"`)
      .toSorted();
    if (names.length === 0) return { operation: 'unchanged' };
    const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '';
    const waitingFor = `it is still in use by ${this.#type.kind} ${names.slice(0, MAX_NAMED).join(', ')}${more}`;
    return { operation: 'unchanged', waitingFor };
  }
}
