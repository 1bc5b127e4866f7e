/**
 * Releases the objects that an earlier release has kept for its primaries, and that no source of this one watches.
 *
 * A `ReferencedSource` takes its finalizer off the objects of its own kind. Once a release has dropped the last such
 * source of a kind, only the inventory on the operator's Leases, or else on the primaries, leads back to that kind.
 */
import type { EventSource, EventSourceHost } from '../../api/event-source.ts';
import { inventoryEntriesOf, parseInventoryEntry, type Inventory } from '../../api/inventory.ts';
import type { NamespaceSet } from '../../cache/resource-cache.ts';
import { discoverVersions } from '../../client/discovery.ts';
import { isApiError } from '../../client/errors.ts';
import { listAll } from '../../client/reads.ts';
import { idOf, type KubernetesObject } from '../../resource/object.ts';
import { qualifiedName, type ResourceType } from '../../resource/resource-type.ts';
import { resolveNamespaces } from '../../source/cache-source.ts';
import { isReferencedSource } from '../object-source.ts';
import {
  clientOf,
  hasPeerWithOtherReferences,
  inUseFinalizerOf,
  referenceInventoryOf,
  unlessNotFound,
} from './in-use-finalizer.ts';
import { ReleaseQueue } from './release-queue.ts';
import { PrimaryInventory } from './primary-inventory.ts';
import type { Context } from '../../api/context.ts';

/** The inventory's entries for the references among these sources. `current` is the operator's own namespace. */
export function referenceEntriesOf<P extends KubernetesObject>(
  sources: readonly EventSource<P>[],
  current: () => string,
): string[] {
  return sources.flatMap((source) => {
    if (!isReferencedSource(source)) return [];
    const { resourceType, namespaces } = source;
    return inventoryEntriesOf(resourceType, namespaces === 'current' ? [current()] : namespaces);
  });
}

/** Whether one of the entries takes in an object. `watched` stands for the entries that name no namespace. */
export function coversObject(
  entries: readonly string[],
  watched: NamespaceSet,
  type: ResourceType,
  namespace: string | undefined,
): boolean {
  return entries.some((entry) => {
    const { kind, namespaces = watched } = parseInventoryEntry(entry);
    return (
      kind === qualifiedName(type) && (namespaces === 'all' || !namespace || namespaces.includes(namespace))
    );
  });
}

/** Records the kinds that one controller's primaries refer to, and releases those of earlier releases. */
export class FormerReferences<P extends KubernetesObject> {
  readonly #host: EventSourceHost<P>;
  readonly #inventory: Inventory;
  readonly #isShared: () => boolean;
  readonly #queue: ReleaseQueue;

  /** `isShared` tells whether another controller uses the same finalizer, and so the same inventory. */
  constructor(host: EventSourceHost<P>, onLeases: Inventory | undefined, isShared: () => boolean) {
    const inventory =
      onLeases ??
      new PrimaryInventory(inUseFinalizerOf(host.configuration), (key) => host.trigger(idOf(key)));
    this.#isShared = isShared;
    this.#host = host;
    this.#inventory = inventory;
    this.#queue = new ReleaseQueue(host, (entries) => this.#release(entries));
    const { runtime, configuration } = host;
    const references = runtime
      .sources()
      .flatMap((source) => this.#entriesOf([source]).map((entry) => `${source.name}@${entry}`));
    if (references.length === 0) return;
    inventory.add(this.#current);
    runtime.inventoryOf?.(referenceInventoryOf(configuration)).add(references);
  }

  /** Starts the work in the background. It sends no request unless a kind or a namespace has been dropped. */
  release(): void {
    const current = this.#current;
    const former = this.#inventory.read()?.filter((entry) => !current.includes(entry)) ?? [];
    if (former.length > 0 && !this.#isShared()) for (const entry of former) this.#queue.add(entry);
  }

  /** Call it at the start of each run. With a Lease it does nothing. */
  noteRun(context: Context<P>): Promise<void> | undefined {
    return this.#inventory instanceof PrimaryInventory
      ? this.#inventory.exchange(context, () => this.release())
      : undefined;
  }

  get #current(): string[] {
    return this.#entriesOf(this.#host.runtime.sources());
  }

  #entriesOf(sources: readonly EventSource<P>[]): string[] {
    return referenceEntriesOf(sources, () => this.#host.runtime.pool.connection.namespace);
  }

  get #watched(): NamespaceSet {
    return resolveNamespaces(this.#host.configuration.namespaces, this.#host.runtime.pool);
  }

  /** Returns the entries to try again later. */
  async #release(entries: readonly string[]): Promise<string[]> {
    const { runtime, signal } = this.#host;
    runtime.guard();
    if (hasPeerWithOtherReferences(this.#host)) return [...entries];
    const { types, staleGroups } = await discoverVersions(runtime.pool.connection, ['list'], signal);
    const left: string[] = [];
    for (const entry of entries) {
      const { kind, namespaces = this.#watched } = parseInventoryEntry(entry);
      const type = types.find((served) => qualifiedName(served) === kind);
      try {
        const isDone = type
          ? await this.#releaseAll(type, namespaces)
          : !staleGroups.some((group) => kind.endsWith(`.${group}`));
        if (isDone) this.#inventory.remove([entry]);
        else left.push(entry);
      } catch (error) {
        // Discovery lags behind a CRD that is going.
        if (isApiError(error, 404)) left.push(entry);
        else if (isApiError(error, 403)) this.#reportForbidden(kind, error);
        else throw error;
      }
    }
    return left;
  }

  /** Returns false if it has stopped, because a replica that may need the objects has started meanwhile. */
  async #releaseAll(type: ResourceType, namespaces: NamespaceSet): Promise<boolean> {
    const host = this.#host;
    const finalizer = inUseFinalizerOf(host.configuration);
    for (const namespace of namespaces === 'all' || type.scope === 'Cluster' ? [undefined] : namespaces) {
      const { items } = await listAll(
        host.runtime.pool.connection,
        { type, namespace, metadataOnly: true, isProbe: true },
        ({ metadata }) => (metadata.finalizers?.includes(finalizer) ? metadata : undefined),
        host.signal,
      );
      for (const metadata of items) {
        if (!metadata || coversObject(this.#current, this.#watched, type, metadata.namespace)) continue;
        if (hasPeerWithOtherReferences(host)) return false;
        await clientOf(host)
          .edit<KubernetesObject>(
            type,
            { apiVersion: type.apiVersion, kind: type.kind, metadata },
            (object) => {
              object.metadata.finalizers = object.metadata.finalizers?.filter((other) => other !== finalizer);
            },
          )
          .catch(unlessNotFound);
      }
    }
    return true;
  }

  /** Nothing tells which primaries had referred to the objects, so the Event goes to any one. */
  #reportForbidden(kind: string, error: Error): void {
    const { configuration, log, runtime } = this.#host;
    const message =
      `An earlier release has put the finalizer "${inUseFinalizerOf(configuration)}" on ${kind}. The operator may not ` +
      `remove it, so their deletion would hang. Grant "get", "list" and "patch" on them for one release. ${error.message}`;
    log.warn(message);
    const [primary] = runtime.primaries.values();
    if (primary)
      runtime.recordEvent(primary.key, { type: 'Warning', reason: 'FinalizerNotReleased', message });
  }
}
