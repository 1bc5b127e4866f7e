import type { Connection } from '../client/transport/connection.ts';
import type { WireObject } from '../client/wire/wire-object.ts';
import { idOf, type KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import type { CacheEntry } from './entry.ts';
import { Informer, type InformerEnvironment, type InformerSpec } from './informer.ts';
import { OnDemandRegistry } from './on-demand-registry.ts';
import type { PendingWrite } from './pending-write.ts';
import { ReadTracker } from './read-tracker.ts';
import { RecentBlocks } from './text-block.ts';

/** Informers, each with the number of its users. */
type Users = Map<Informer, number>;

/** The informers of one cluster. Caches of the same objects with the same projection share one informer. */
export class InformerPool {
  readonly environment: InformerEnvironment;
  readonly reads: ReadTracker;
  readonly onDemand = new OnDemandRegistry();
  /** By resource type id and then by namespace, so that a write costs the same however many are watched. */
  readonly #informers = new Map<string, Map<string | undefined, Users>>();
  readonly #recentBlocks: RecentBlocks;

  /** A pool for another cluster is given the `reads` of the operator's own pool, since one mapper may read both. */
  constructor(environment: InformerEnvironment, reads = new ReadTracker()) {
    this.reads = reads;
    this.environment = environment;
    this.#recentBlocks = new RecentBlocks(environment.connection.clock);
  }

  get connection(): Connection {
    return this.environment.connection;
  }

  /** Every running informer. */
  all(): Informer[] {
    const groups = [...this.#informers.values()].flatMap((byNamespace) => [...byNamespace.values()]);
    return groups.flatMap((informers) => [...informers.keys()]);
  }

  /** The informer for `spec`, started if need be. Each call needs a {@link release}. */
  acquire<T extends KubernetesObject, S>(spec: InformerSpec<T, S>): Informer<T, S> {
    const byNamespace = this.#informers.get(spec.type.id) ?? new Map<string | undefined, Users>();
    const informers: Users = byNamespace.get(spec.namespace) ?? new Map();
    this.#informers.set(spec.type.id, byNamespace.set(spec.namespace, informers));
    const informer =
      [...informers.keys()].find((running) => isSameSpec(running.spec, spec)) ??
      new Informer<KubernetesObject, unknown>(spec, this.environment, this.#recentBlocks);
    informers.set(informer, (informers.get(informer) ?? 0) + 1);
    return informer as unknown as Informer<T, S>;
  }

  /** Stops the informer once its last user has let go. */
  release<T extends KubernetesObject, S>(released: Informer<T, S>): void {
    const informer = released as unknown as Informer;
    const byNamespace = this.#informers.get(informer.spec.type.id);
    const informers = byNamespace?.get(informer.spec.namespace);
    const users = (informers?.get(informer) ?? 0) - 1;
    if (users > 0) return void informers?.set(informer, users);
    informers?.delete(informer);
    if (informers?.size === 0) byNamespace?.delete(informer.spec.namespace);
    informer.stop();
  }

  /** An object's entry in each cache that holds it. */
  entriesOf(type: ResourceType, key: string): CacheEntry[] {
    const stores = this.#covering(type, idOf(key).namespace).map(({ store }) => store);
    return [...stores, ...this.onDemand.covering(type, key)].flatMap((cache) => cache.get(key) ?? []);
  }

  /** Makes a write's answer readable from every cache that selects the object. */
  recordWrite(object: WireObject, pendingWrite: PendingWrite): void {
    for (const informer of this.#covering(pendingWrite.write.type, object.metadata.namespace))
      informer.recordWrite(object, pendingWrite);
    for (const cache of this.onDemand.covering(pendingWrite.write.type, object.key))
      cache.recordWrite(object, pendingWrite);
  }

  #covering(type: ResourceType, namespace: string | undefined): Informer[] {
    const byNamespace = this.#informers.get(type.id);
    const ofThatOne = namespace === undefined ? undefined : byNamespace?.get(namespace);
    return [...(byNamespace?.get(undefined)?.keys() ?? []), ...(ofThatOne?.keys() ?? [])];
  }
}

function isSameSpec(a: InformerSpec, b: InformerSpec): boolean {
  return (
    (a.labelSelector ?? '') === (b.labelSelector ?? '') &&
    (a.fieldSelector ?? '') === (b.fieldSelector ?? '') &&
    Boolean(a.metadataOnly) === Boolean(b.metadataOnly) &&
    a.projection === b.projection
  );
}
