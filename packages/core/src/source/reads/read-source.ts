import type { ObjectRead, ReadOptions } from '../../api/context.ts';
import type { EventSource, EventSourceHost, RunHooks } from '../../api/event-source.ts';
import type { NamespaceSet } from '../../cache/resource-cache.ts';
import type { Target } from '../../client/request-options.ts';
import { DNS_LABEL, idOf, keyOf, type KubernetesObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { jsonEqual } from '../../util/json.ts';
import { parseOptions } from '../../util/parse-options.ts';
import { untilAborted } from '../../util/until-aborted.ts';
import { parseReference } from '../mappers.ts';
import { listOptionsSchemas, toLabelQuery } from './label-query.ts';
import { Prefetcher } from './prefetcher.ts';
import { ReadSets } from './read-sets.ts';
import { ReadWatch, type Subscription } from './read-watch.ts';
import { namespacesToRead, targetOf, type WatchTarget } from './watch-target.ts';

/** The run that reads. */
export interface Reader {
  readonly key: string;
  readonly signal: AbortSignal;
}

const NAMESPACE = new RegExp(`^${DNS_LABEL}$`);

/**
 * Answers `context.get` and `context.list` for one kind, and triggers each primary when something that it has read
 * changes. A controller registers it at the first such read.
 */
export class ReadSource implements EventSource, RunHooks<KubernetesObject> {
  readonly name: string;
  /** It is not called `resourceType`, because `getSecondaryResources` must not look here. */
  readonly readType: ResourceType;
  readonly #watches = new Map<string, ReadWatch>();
  readonly #reads = new ReadSets<Subscription>((primaryKey, subscription) =>
    subscription.watch.removeReader(subscription, primaryKey),
  );
  /** The primaries that have read all of the controller's namespaces, and so depend on which those are. */
  readonly #readersOfAll = new Set<string>();
  readonly #readsOfAll = new ReadSets<'all'>((primaryKey) => this.#readersOfAll.delete(primaryKey));
  #host: EventSourceHost | undefined;
  #prefetcher: Prefetcher | undefined;
  #namespaces: NamespaceSet = 'all';

  constructor(type: ResourceType) {
    this.name = ReadSource.nameFor(type);
    this.readType = type;
  }

  /** The name under which the source for a kind is registered. */
  static nameFor(type: ResourceType): string {
    return `read:${type.id}`;
  }

  get failure(): Error | undefined {
    return [...this.#watches.values()].find(({ failure }) => failure)?.failure;
  }

  start(host: EventSourceHost): void {
    this.#host = host;
    this.#namespaces = host.namespaces;
    this.#prefetcher = new Prefetcher(() => host.runtime.runCounts());
    host.runtime.runHooks.add(this);
    host.signal.addEventListener('abort', () => {
      this.#host = undefined;
      host.runtime.runHooks.delete(this);
      for (const watch of this.#watches.values()) watch.close();
      this.#watches.clear();
    });
  }

  changeNamespaces(namespaces: NamespaceSet): void {
    if (jsonEqual(namespaces, this.#namespaces)) return;
    // The readers' next runs move to watches of single namespaces, for which the rights will remain.
    if (this.#namespaces === 'all') this.#watches.get('/')?.triggerReaders();
    this.#namespaces = namespaces;
    for (const key of this.#readersOfAll)
      this.#host?.runtime.triggerKey(key, { reason: 'secondary', source: this.name }, true);
  }

  async get(reader: Reader, target: Target | undefined): Promise<KubernetesObject | undefined> {
    const host = this.#hostFor(reader);
    if (target === undefined) return undefined;
    const {
      name,
      namespace: given,
      uid,
    } = parseReference(target, 'context.get() takes a name, { name, namespace }, or an object.');
    const namespace = this.#namespaceOf(reader, given);
    // The names come from users' objects. As a key, the name "other/x" would reach into another namespace.
    if (!name || name.includes('/') || !canExist(namespace)) return undefined;
    const watch = this.#watchFor({ namespace, name }, host);
    const [object] = await this.#read(reader, watch.subscriptionTo(keyOf({ namespace, name })));
    return uid === undefined || object?.metadata.uid === uid ? object : undefined;
  }

  async list(reader: Reader, options: ReadOptions): Promise<KubernetesObject[]> {
    const host = this.#hostFor(reader);
    const subject = `context.list(${this.readType.kind})`;
    const { namespace, allNamespaces, labelSelector } =
      typeof options.labelSelector === 'object'
        ? parseOptions(listOptionsSchemas.object, options, subject)
        : parseOptions(listOptionsSchemas.text, options, subject);
    const labels = toLabelQuery(labelSelector);
    let namespaces: readonly (string | undefined)[];
    if (allNamespaces && this.readType.scope === 'Namespaced') {
      if (this.#readsOfAll.add(reader.key, 'all')) this.#readersOfAll.add(reader.key);
      const all = namespacesToRead(this.readType, host);
      namespaces = all === 'all' ? [undefined] : all.toSorted();
    } else namespaces = [this.#namespaceOf(reader, namespace)].filter(canExist);
    const lists = namespaces.map((each) =>
      this.#read(
        reader,
        this.#watchFor({ namespace: each }, host).subscriptionFor({ namespace: each, labels }),
      ),
    );
    return (await Promise.all(lists)).flat();
  }

  /** What the primary depends on. */
  readsOf(primaryKey: string): ObjectRead[] {
    return this.#reads.of(primaryKey).map((subscription) => subscription.describe());
  }

  afterRun(primaryKey: string, hasSucceeded: boolean): void {
    this.#reads.endRun(primaryKey, hasSucceeded);
    this.#readsOfAll.endRun(primaryKey, hasSucceeded);
    this.#prefetcher?.noteRunEnded();
  }

  forget(primaryKey: string): void {
    this.#reads.forget(primaryKey);
    this.#readsOfAll.forget(primaryKey);
  }

  /** The subscription comes before the read, so that no change can fall between the two. */
  #read(reader: Reader, subscription: Subscription): Promise<KubernetesObject[]> {
    this.#reads.add(reader.key, subscription);
    subscription.readers.add(reader.key);
    const { watch } = subscription;
    return watch.read(subscription, (work) => {
      this.#prefetcher?.noteMiss(watch.cache);
      return untilAborted(work, reader.signal);
    });
  }

  #watchFor(read: WatchTarget, host: EventSourceHost): ReadWatch {
    const target = targetOf(this.readType, read, host);
    const id = `${target.namespace ?? ''}/${target.name ?? ''}`;
    const known = this.#watches.get(id);
    if (known) return known;
    const watch: ReadWatch = new ReadWatch(this.readType, target, host, () => {
      this.#watches.delete(id);
      watch.close();
    });
    this.#watches.set(id, watch);
    return watch;
  }

  #namespaceOf(reader: Reader, given: string | undefined): string | undefined {
    const { scope, kind } = this.readType;
    if (scope === 'Cluster') return undefined;
    const namespace = given || idOf(reader.key).namespace;
    if (namespace !== undefined) return namespace;
    throw new TypeError(
      `A ${kind} is namespaced, and the primary is cluster-scoped, so there is no default namespace. Name the namespace.`,
    );
  }

  #hostFor({ key }: Reader): EventSourceHost {
    if (this.#host?.runtime.isRunning(key)) return this.#host;
    throw new Error(
      'This run has ended, so its context cannot read any more. Await each read within the run.',
    );
  }
}

function canExist(namespace: string | undefined): boolean {
  return namespace === undefined || NAMESPACE.test(namespace);
}
