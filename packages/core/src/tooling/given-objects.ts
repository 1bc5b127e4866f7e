import type { InformerPool } from '../cache/informer-pool.ts';
import { ReadTracker } from '../cache/read-tracker.ts';
import { entryOf, type Informer, type InformerSpec } from '../cache/informer.ts';
import { parseSelectors } from '../cache/selectors.ts';
import { Store } from '../cache/store.ts';
import { WireObject } from '../client/wire/wire-object.ts';
import { keyOf, type KubernetesObject, type ResourceID } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';

type FilledInformer = Pick<Informer, 'spec' | 'store' | 'selects' | 'isSynced' | 'whenSynced'>;

/** Fills caches from a list of objects instead of from a cluster. */
export class GivenObjects {
  readonly pool: InformerPool;
  readonly #objects: KubernetesObject[] = [];
  readonly #informers: FilledInformer[] = [];

  /** `namespace` is what the option `'current'` stands for. */
  constructor(namespace: string) {
    const acquire = (spec: InformerSpec): FilledInformer => this.#acquire(spec);
    this.pool = {
      connection: { namespace },
      environment: {},
      acquire,
      release: () => {},
      reads: new ReadTracker(),
    } as unknown as InformerPool;
  }

  find(type: ResourceType, id: ResourceID): KubernetesObject | undefined {
    return this.#objects.findLast((object) => isOfType(object, type) && keyOf(object.metadata) === keyOf(id));
  }

  /** Makes the object readable from every cache that selects it. */
  add(object: KubernetesObject): KubernetesObject {
    const resourceVersion = String(this.#objects.length + 2);
    const stored = { ...object, metadata: { ...object.metadata, resourceVersion } };
    this.#objects.push(stored);
    for (const informer of this.#informers) offer(informer, stored);
    return stored;
  }

  #acquire(spec: InformerSpec): FilledInformer {
    const informer: FilledInformer = {
      spec,
      store: new Store(
        (object) => entryOf(spec, object),
        (thrown) => {
          throw thrown;
        },
      ),
      selects: parseSelectors(spec),
      isSynced: true,
      whenSynced: async () => {},
    };
    informer.store.replace([], '1');
    for (const object of this.#objects) offer(informer, object);
    this.#informers.push(informer);
    return informer;
  }
}

function isOfType({ apiVersion, kind }: KubernetesObject, type: ResourceType): boolean {
  return apiVersion === type.apiVersion && kind === type.kind;
}

function offer(informer: FilledInformer, object: KubernetesObject): void {
  const { type, namespace = object.metadata.namespace } = informer.spec;
  if (isOfType(object, type) && namespace === object.metadata.namespace && informer.selects(object))
    informer.store.observe(WireObject.of(object), false);
}
