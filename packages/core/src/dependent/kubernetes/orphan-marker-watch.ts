/**
 * Watches a controller's orphan markers, so that one that is deleted comes back, and so that no run has to ask for one.
 *
 * It is no event source, because an operator has to start and stay ready without the right to watch PodTemplates. A
 * watch opens when the first run needs it, so a controller that writes no markers has none.
 */
import { hash } from 'node:crypto';
import { storedNameOf } from '../../api/configuration.ts';
import type { EventSourceHost } from '../../api/event-source.ts';
import type { ResolvedConfiguration } from '../../api/options.ts';
import type { OrphanMarkers } from '../../api/run-internals.ts';
import type { CacheEntry } from '../../cache/entry.ts';
import type { Informer } from '../../cache/informer.ts';
import type { StoreObserver } from '../../cache/store.ts';
import { isApiError } from '../../client/errors.ts';
import { PodTemplate } from '../../resource/kinds.ts';
import { keyOf, type KubernetesObject } from '../../resource/object.ts';
import { ORPHAN_MARKER_LABEL } from '../../resource/stored-names.ts';
import { finishesWithin } from '../../util/clock.ts';
import { toError } from '../../util/errors.ts';

/** The milliseconds for which runs wait for a first list. After that they ask the server for their markers. */
const SLOW_LIST = 5000;

/** What tells a controller's markers from those of others, in their names and as the value of their label. */
export function markerIdOf<P extends KubernetesObject>(configuration: ResolvedConfiguration<P>): string {
  return hash('sha256', storedNameOf(configuration), 'hex').slice(0, 8);
}

interface Watch {
  /** Absent once the server has refused it. */
  informer: Informer | undefined;
  readonly tried: Promise<unknown>;
}

/** The watches of one controller's markers, from its start until its stop. */
export class OrphanMarkerWatch<P extends KubernetesObject> implements OrphanMarkers {
  readonly #host: EventSourceHost<P>;
  /** By namespace. The watch of all namespaces is under `undefined`. */
  readonly #watches = new Map<string | undefined, Watch>();
  readonly #observer: StoreObserver<KubernetesObject, unknown> = {
    onChange() {},
    onEvent: ({ action, entry }) => {
      if (action === 'deleted') this.#runPrimaryOf(entry);
    },
  };

  constructor(host: EventSourceHost<P>) {
    this.#host = host;
    host.signal.addEventListener('abort', () => {
      for (const watch of this.#watches.values()) this.#close(watch);
    });
  }

  async in(namespace: string): ReturnType<OrphanMarkers['in']> {
    const scope = this.#isClusterScoped || this.#host.namespaces !== 'all' ? namespace : undefined;
    if (this.#host.signal.aborted || !this.#isWanted(scope)) return undefined;
    const watch = this.#watches.get(scope) ?? this.#open(scope);
    await watch.tried;
    return watch.informer?.isSynced ? watch.informer.store : undefined;
  }

  /** Call it when the controller's namespaces have changed. The runs of the primaries that stay open the new watches. */
  followNamespaces(): void {
    for (const [scope, watch] of this.#watches) {
      if (this.#isWanted(scope)) continue;
      const markers = [...(watch.informer?.store.values() ?? [])];
      this.#watches.delete(scope);
      this.#close(watch);
      for (const marker of markers) this.#runPrimaryOf(marker);
    }
  }

  get #isClusterScoped(): boolean {
    return this.#host.configuration.resource.scope === 'Cluster';
  }

  #isWanted(scope: string | undefined): boolean {
    const { namespaces } = this.#host;
    if (this.#isClusterScoped) return true;
    return scope === undefined ? namespaces === 'all' : namespaces !== 'all' && namespaces.includes(scope);
  }

  #open(namespace: string | undefined): Watch {
    const { runtime, configuration, clock, log } = this.#host;
    const labelSelector = `${ORPHAN_MARKER_LABEL}=${markerIdOf(configuration)}`;
    const spec = { type: PodTemplate, namespace, labelSelector, metadataOnly: true };
    const informer = runtime.pool.acquire<KubernetesObject, unknown>(spec);
    informer.store.observers.add(this.#observer);
    const synced = informer.whenSynced().catch((thrown: unknown) => {
      if (!watch.informer) return;
      const { message, cause } = toError(thrown);
      log.info(
        `Without a watch, an orphan marker that is deleted comes back only at the next start. ${message}`,
      );
      // After any other failure the informer keeps trying.
      if (isApiError(cause, 403)) this.#close(watch);
    });
    const watch: Watch = { informer, tried: finishesWithin(clock, SLOW_LIST, synced) };
    this.#watches.set(namespace, watch);
    return watch;
  }

  #close(watch: Watch): void {
    if (!watch.informer) return;
    watch.informer.store.observers.delete(this.#observer);
    this.#host.runtime.pool.release(watch.informer);
    watch.informer = undefined;
  }

  #runPrimaryOf(marker: CacheEntry): void {
    const { runtime, sourceName } = this.#host;
    const { namespace, ownerReferences = [] } = marker.read().metadata;
    for (const { name, uid } of ownerReferences) {
      const key = this.#isClusterScoped ? name : keyOf({ namespace, name });
      const primary = runtime.primaries.get(key);
      if (primary?.uid === uid && !primary.marked && runtime.partition.owns(key))
        runtime.triggerKey(key, { reason: 'secondary', source: sourceName, key: marker.key });
    }
  }
}
