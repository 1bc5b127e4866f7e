import type {
  EventSource,
  EventSourceRetriever,
  ResourceEventSource,
  SourceOwner,
} from '../../api/event-source.ts';
import { resourceTypeSchema } from '../../api/option-schemas.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import { confirmKind } from '../../client/discovery.ts';
import type { Connection } from '../../client/transport/connection.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { ReadSource } from '../../source/reads/read-source.ts';
import { parseOptions } from '../../util/parse-options.ts';
import type { EventSourceRegistry } from '../../source/registry.ts';

/** A run's view of the controller's sources. It tells the registry which primary needs a source that starts on demand. */
export class RunSources<P extends KubernetesObject> implements EventSourceRetriever<P> {
  readonly #registry: EventSourceRegistry<P>;
  readonly #primaryKey: string;
  readonly #used: object[] = [];

  constructor(registry: EventSourceRegistry<P>, primaryKey: string) {
    this.#registry = registry;
    this.#primaryKey = primaryKey;
  }

  get(name: string): EventSource<P> | undefined {
    return this.#registry.get(name);
  }

  register<S extends EventSource<P>>(source: S): Promise<S> {
    return this.#registry.register(source);
  }

  deregister(name: string): Promise<void> {
    return this.#registry.deregister(name);
  }

  of<S extends EventSource<P>>(dependent: Required<SourceOwner<P, S>>): MaybePromise<S> {
    this.#used.push(dependent);
    return this.#registry.of(dependent, this.#primaryKey);
  }

  /** The source behind `context.get` and `context.list` for a kind. The first read registers it. */
  async forReading(type: ResourceType, connection: Connection): Promise<ReadSource> {
    parseOptions(resourceTypeSchema, type, 'The first argument of context.get() and context.list()');
    if (type.guessed) await confirmKind(connection, type);
    const known: unknown = this.#registry.get(ReadSource.nameFor(type));
    const source = known instanceof ReadSource ? known : new ReadSource(type);
    await this.#registry.register(source as unknown as EventSource<P>);
    return source;
  }

  /** After a successful run, the primary no longer needs an undeclared source that it did not use and has nothing in. */
  releaseUnused(primary: P): void {
    this.#registry.releaseUndeclared(this.#primaryKey, (owner, source) => {
      if (this.#used.includes(owner)) return false;
      try {
        return (
          (source as Partial<ResourceEventSource<unknown, P>>).getSecondaryResources?.(primary).length === 0
        );
      } catch {
        // It cannot tell yet what the primary has.
        return false;
      }
    });
  }
}
