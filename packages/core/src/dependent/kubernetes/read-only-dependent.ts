import type { Context } from '../../api/context.ts';
import type { DependentResource, ReconcileResult } from '../../api/dependent.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { InformerEventSource, type InformerEventSourceOptions } from '../../source/informer-event-source.ts';

/** Options of a read-only dependent: those of the informer that finds its objects. */
export type ReadOnlyDependentOptions<T extends KubernetesObject, P extends KubernetesObject> = Omit<
  InformerEventSourceOptions<T, P, never>,
  'indexers'
>;

/** What the single and the bulk read-only dependent share. */
abstract class ReadOnlyDependent<T extends KubernetesObject, P extends KubernetesObject> {
  readonly name: string;
  readonly resourceType: ResourceType<T>;
  readonly #options: ReadOnlyDependentOptions<T, P>;

  constructor(type: ResourceType<T>, options: ReadOnlyDependentOptions<NoInfer<T>, P> = {}) {
    this.name = options.name ?? type.kind;
    this.resourceType = type;
    this.#options = options;
  }

  createEventSource(): InformerEventSource<T, P> {
    return new InformerEventSource<T, P>(this.resourceType, { ...this.#options, name: this.name });
  }
}

/**
 * An object that somebody else writes, as a step of a workflow. Its resource is `undefined` while it does not
 * exist; `readyPostcondition: isReady` makes the rest wait for it.
 */
export class ReadOnlyDependentResource<T extends KubernetesObject, P extends KubernetesObject>
  extends ReadOnlyDependent<T, P>
  implements DependentResource<T | undefined, P>
{
  async reconcile(_: P, context: Context<P>): Promise<ReconcileResult<T | undefined>> {
    return {
      operation: 'unchanged',
      resource: context.getSecondaryResource(await context.eventSources.of(this)),
    };
  }
}

/** Any number of objects that somebody else writes, as a step of a workflow. */
export class ReadOnlyBulkDependentResource<T extends KubernetesObject, P extends KubernetesObject>
  extends ReadOnlyDependent<T, P>
  implements DependentResource<T[], P>
{
  async reconcile(primary: P, context: Context<P>): Promise<ReconcileResult<T[]>> {
    return {
      operation: 'unchanged',
      resource: (await context.eventSources.of(this)).getSecondaryResources(primary),
    };
  }
}
