import type { Connection } from '../client/connection.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import type { CacheEntry } from './entry.ts';
import { Informer, type InformerEnvironment, type InformerSpec } from './informer.ts';
import type { Receipt } from './receipt.ts';

/** The informers of one cluster. Whoever asks for the same objects in the same view gets the same informer. */
export class InformerPool {
  readonly environment: InformerEnvironment;
  /** By resource type id, each with the number of its users. */
  readonly #informers = new Map<string, Map<Informer, number>>();

  constructor(environment: InformerEnvironment) {
    this.environment = environment;
  }

  get connection(): Connection {
    return this.environment.connection;
  }

  /** Every running informer. */
  all(): Informer[] {
    return [...this.#informers.values()].flatMap((informers) => [...informers.keys()]);
  }

  /** The informer for `spec`, started if need be. Each call needs a {@link release}. */
  acquire<T extends KubernetesObject, S>(spec: InformerSpec<T, S>): Informer<T, S> {
    const informers = this.#informers.get(spec.type.id) ?? new Map<Informer, number>();
    this.#informers.set(spec.type.id, informers);
    const informer =
      [...informers.keys()].find((running) => isSameSpec(running.spec, spec)) ??
      new Informer<KubernetesObject, unknown>(spec, this.environment);
    informers.set(informer, (informers.get(informer) ?? 0) + 1);
    return informer as unknown as Informer<T, S>;
  }

  /** Stops the informer once its last user has let go. */
  release<T extends KubernetesObject, S>(released: Informer<T, S>): void {
    const informer = released as unknown as Informer;
    const informers = this.#informers.get(informer.spec.type.id);
    const users = (informers?.get(informer) ?? 0) - 1;
    if (users > 0) return void informers?.set(informer, users);
    informers?.delete(informer);
    informer.stop();
  }

  /** An object's entry in each cache that holds it. */
  entriesOf(type: ResourceType, key: string): CacheEntry[] {
    return [...(this.#informers.get(type.id)?.keys() ?? [])].flatMap(({ store }) => store.get(key) ?? []);
  }

  /** Makes a write's answer readable from every cache that selects the object. */
  recordWrite(object: KubernetesObject, receipt: Receipt): void {
    const informers = this.#informers.get(receipt.write.type.id);
    for (const informer of informers?.keys() ?? []) informer.recordWrite(object, receipt);
  }
}

function isSameSpec(a: InformerSpec, b: InformerSpec): boolean {
  return (
    a.namespace === b.namespace &&
    (a.labelSelector ?? '') === (b.labelSelector ?? '') &&
    (a.fieldSelector ?? '') === (b.fieldSelector ?? '') &&
    Boolean(a.metadataOnly) === Boolean(b.metadataOnly) &&
    a.view === b.view
  );
}
