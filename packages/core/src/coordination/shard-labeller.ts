import type { EventSource, EventSourceHost } from '../api/event-source.ts';
import { ResourceCache, type NamespaceSet } from '../cache/resource-cache.ts';
import { isObjectNotFound } from '../client/errors.ts';
import { EventProcessor } from '../controller/queue/event-processor.ts';
import type { Outcome } from '../controller/queue/run.ts';
import { toError } from '../util/errors.ts';
import { idOf, type KubernetesObject } from '../resource/object.ts';
import type { Permission } from '../resource/permission.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { RECONNECT_BACKOFF } from '../util/backoff.ts';
import type { ShardMap } from './shard-map.ts';

/** The replica that has this shard labels the new primaries for all. */
const LABELLING_SHARD = 0;
const UNLABELLED = { reason: 'created' } as const;

/** Gives each primary of a controller the label of its shard, by which that shard's replica comes to see it. */
export class ShardLabeller<P extends KubernetesObject> implements EventSource<P> {
  readonly name = 'shard-labeller';
  readonly permissions: readonly Permission[];
  readonly #shards: ShardMap;
  #unassigned: ResourceCache<P> | undefined;

  constructor(shards: ShardMap, resource: ResourceType) {
    this.permissions = [{ resource, verbs: ['patch'] }];
    this.#shards = shards;
  }

  get failure(): Error | undefined {
    return this.#unassigned?.failure;
  }

  async start(host: EventSourceHost<P>): Promise<void> {
    const shards = this.#shards;
    const { resource: type, labelSelector, fieldSelector, concurrency } = host.configuration;
    const retry = { ...RECONNECT_BACKOFF, maxAttempts: Infinity };
    const processor = new EventProcessor({
      configuration: { concurrency, retry, maxReconciliationInterval: Infinity, timeout: Infinity },
      clock: host.clock,
      dispatch: ({ key }) => this.#label(host, key),
    });
    // A manifest copied from another primary brings that one's label along, and so shows up at the wrong replica.
    const isMislabelled = (key: string): boolean =>
      !shards.watched.has(shards.shardOf(key)) &&
      shards.isWatched(host.runtime.primaries.get(key)?.read().metadata.labels?.[shards.label]);
    const note = ({ key, uid }: { key: string; uid: string }, isRemoval: boolean): void => {
      if (!isRemoval) return processor.primaryChanged(key, uid, UNLABELLED);
      // The two watches report in any order, so a primary is dropped only if neither of them still needs it labelled.
      if (!unassigned.get(key) && !isMislabelled(key)) processor.forget(key, uid);
    };
    const unassigned: ResourceCache<P> = (this.#unassigned = new ResourceCache<P>(
      host.runtime.pool,
      { type, labelSelector, fieldSelector, metadataOnly: true },
      {
        onEvent: ({ action, entry }) => note(entry, action === 'deleted'),
        onRelease: (entry) => note(entry, true),
      },
      host.configuration,
    ));
    host.onPrimaryChange((change) => {
      if (change.isRemoval || isMislabelled(change.key)) note(change, change.isRemoval);
    });
    host.signal.addEventListener('abort', () => {
      processor.stop();
      unassigned.close();
    });
    processor.resume();
    await this.changeNamespaces(host.namespaces);
  }

  async changeNamespaces(namespaces: NamespaceSet): Promise<void> {
    const shards = this.#shards;
    if (shards.watched.has(LABELLING_SHARD))
      await this.#unassigned?.watch(namespaces, shards.unassignedSelector);
    else this.#unassigned?.close();
  }

  async #label({ client, configuration, log }: EventSourceHost<P>, key: string): Promise<Outcome> {
    const labels = { [this.#shards.label]: this.#shards.valueFor(key) };
    try {
      await client.patch<KubernetesObject>(
        configuration.resource,
        idOf(key),
        { metadata: { labels } },
        { always: true },
      );
    } catch (thrown) {
      const error = toError(thrown);
      if (isObjectNotFound(error)) return { kind: 'succeeded' };
      // A replica that has lost its shards may not write, and that has been reported already.
      log[this.#shards.active.size > 0 ? 'error' : 'debug'](
        { err: error, resource: key },
        'A primary cannot be labelled with its shard, so no replica sees it yet',
      );
      return { kind: 'failed', error, isTerminal: false };
    }
    return { kind: 'succeeded' };
  }
}
