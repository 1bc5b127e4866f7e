import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import type { DeleteResult, DependentResource, ReconcileResult } from '../../api/dependent.ts';
import type { EventSource, ResourceEventSource } from '../../api/event-source.ts';
import { callback, namespacesSchema, resourceTypeSchema } from '../../api/option-schemas.ts';
import type { Namespaces } from '../../api/options.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import type { Reference } from '../../source/mappers.ts';
import { parseOptions } from '../../util/parse-options.ts';
import { dependentName } from '../kubernetes/options.ts';
import { ReferencedSource } from './referenced-source.ts';

/** Options of a {@link ReferencedDependentResource}. */
export interface ReferencedDependentOptions<P extends KubernetesObject> {
  /** Unique within the controller. The kind by default. */
  name?: string;
  /** The object that the primary needs. A name alone stands for one in the primary's namespace. */
  reference(primary: P): Reference | undefined;
  /** Where the objects may be. By default in the namespaces that the controller watches. */
  namespaces?: Namespaces;
}

const optionsSchema = z.strictObject({
  name: dependentName.optional(),
  reference: callback,
  namespaces: namespacesSchema.optional(),
});

/**
 * An object that a primary refers to and cannot be cleaned up without, such as a Secret with credentials. What depends on
 * it waits until it exists. A finalizer then keeps it, even through the deletion of its namespace, until the last primary
 * that refers to it has been cleaned up.
 *
 * @example
 * ```ts
 * import { ReferencedDependentResource } from '@steersman/core';
 * import { Secret, type Service } from '@steersman/core/kinds';
 *
 * const credentials = new ReferencedDependentResource(Secret, {
 *   name: 'credentials',
 *   reference: ({ metadata }: Service) => metadata.annotations?.['example.com/dns-credentials'],
 * });
 * ```
 */
export class ReferencedDependentResource<
  T extends KubernetesObject,
  P extends KubernetesObject,
> implements DependentResource<T, P> {
  readonly name: string;
  readonly resourceType: ResourceType<T>;
  readonly #options: ReferencedDependentOptions<P>;

  constructor(type: ResourceType<T>, options: ReferencedDependentOptions<P>) {
    parseOptions(resourceTypeSchema, type, 'The first argument of ReferencedDependentResource');
    parseOptions(optionsSchema, options, `ReferencedDependentResource for ${type.kind}`);
    this.name = options.name ?? type.kind;
    this.resourceType = type;
    this.#options = options;
  }

  createEventSource(): ResourceEventSource<T, P> {
    const { name, resourceType } = this;
    const references = (primary: P) => this.#options.reference(primary);
    return new ReferencedSource(resourceType, { name, references, namespaces: this.#options.namespaces });
  }

  /** It has nothing to delete, so it is no reason for a finalizer on the primary. */
  needsFinalizer(): boolean {
    return false;
  }

  /** Reads the object and keeps it. A `cleanup` of your own can call this too. */
  async reconcile(primary: P, context: Context<P>): Promise<ReconcileResult<T>> {
    const source = (await context.eventSources.of(this)) as ReferencedSource<T, P>;
    const [key] = source.keysOf(primary);
    if (key === undefined) return { operation: 'unchanged', waitingFor: this.#describeNoReference(primary) };
    return { operation: 'unchanged', ...(await source.hold(key, primary)) };
  }

  /** @internal The object for work outside a run, such as a poll. `sources` are those of the controller. */
  async keptObjectOf(
    primary: P,
    sources: readonly EventSource<P>[],
  ): Promise<{ resource?: T; waitingFor?: string }> {
    const source = sources.find(({ name }) => name === this.name) as ReferencedSource<T, P>;
    const [key] = source.keysOf(primary);
    if (key === undefined) return { waitingFor: this.#describeNoReference(primary) };
    const resource = await source.read(key);
    return resource ? { resource } : { waitingFor: `${source.describe(key)} does not exist` };
  }

  #describeNoReference(primary: P): string {
    return `the ${primary.kind} names no ${this.resourceType.kind}`;
  }

  /** Gives the object to the reconciler's `cleanup`, as this dependent's result. A missing one holds nothing up. */
  async cleanup(primary: P, context: Context<P>): Promise<DeleteResult<T>> {
    const source = (await context.eventSources.of(this)) as ReferencedSource<T, P>;
    const [key] = source.keysOf(primary);
    return { operation: 'unchanged', resource: key === undefined ? undefined : await source.read(key) };
  }
}
