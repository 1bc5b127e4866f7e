import { Informer } from '../cache/informer.ts';
import type { KubeConfigSource } from '../client/auth/kube-config.ts';
import type { KubernetesClient } from '../client/client.ts';
import { directClient } from '../client/create-client.ts';
import { listAll } from '../client/reads.ts';
import { Connection } from '../client/transport/connection.ts';
import { idOf, keyOf, type ResourceID } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { systemClock, type Clock } from '../util/clock.ts';
import { toError } from '../util/errors.ts';
import type { Logger } from '../util/logger.ts';

const WATCH_IDLE_TIMEOUT = 120_000;
const SILENT: Logger = { debug() {}, info() {}, warn() {}, error() {}, child: () => SILENT };

/** Where and how to connect. An `ExtensionHost` has all three fields. */
export interface ConnectOptions {
  readonly kubeConfig?: KubeConfigSource | undefined;
  readonly clock?: Clock | undefined;
  readonly log?: Logger | undefined;
}

/** A connection to the API server that stays open until its owner closes it, also while the operator stops. */
export interface ClusterConnection {
  /** It uses no cache, and writes whether or not this replica leads. */
  readonly client: KubernetesClient;
  /** The namespace of the kubeconfig's context, which is the client's default. */
  readonly namespace: string;
  readonly clock: Clock;
  /**
   * Calls `listener` once the watch has begun, and whenever the object is created, changed or deleted. The watch
   * reconnects by itself, and ends when the returned function is called or the connection is closed.
   */
  onChange(type: ResourceType, object: ResourceID, listener: () => void): () => void;
  /** The name and namespace of every object of a type, in all namespaces. It fetches only metadata, page by page. */
  listIds(type: ResourceType, signal?: AbortSignal): Promise<ResourceID[]>;
  /** Ends the watches and requests, and closes the sockets. */
  close(): Promise<void>;
}

/**
 * Opens a connection of the extension's own. `fieldManager` names its writes in `managedFields`.
 *
 * @example
 * ```ts
 * import { connect } from '@steersman/core/extension';
 * import { ConfigMap } from '@steersman/core/kinds';
 *
 * const cluster = connect('settings-watcher');
 * cluster.onChange(ConfigMap, { namespace: 'shop', name: 'settings' }, () => console.log('Changed'));
 * process.once('SIGTERM', () => void cluster.close());
 * ```
 */
export function connect(fieldManager: string, options: ConnectOptions = {}): ClusterConnection {
  const { kubeConfig, clock = systemClock, log = SILENT } = options;
  const connection = new Connection({ kubeConfig, clock, log });
  const watches = new Set<() => void>();
  return {
    client: directClient(connection, { namespace: connection.namespace, fieldManager }),
    namespace: connection.namespace,
    clock,

    onChange(type, { name, namespace }, listener) {
      const informer = new Informer(
        { type, namespace, fieldSelector: `metadata.name=${name}`, metadataOnly: true },
        { connection, log, watchIdleTimeout: WATCH_IDLE_TIMEOUT },
      );
      // An error that escaped into the informer would break the watch.
      const notify = (): void => {
        try {
          if (watches.has(stop)) listener();
        } catch (error) {
          log.error({ err: toError(error) }, `The listener for ${type.kind} "${name}" failed`);
        }
      };
      const stop = (): void => {
        if (watches.delete(stop)) informer.stop();
      };
      watches.add(stop);
      informer.store.observers.add({ onChange: notify, onEvent: notify });
      // Without this call, the listener would miss an object that was deleted before the first list.
      informer.whenSynced().then(notify, (error: unknown) => {
        if (watches.has(stop)) log.warn(toError(error).message);
      });
      return stop;
    },

    async listIds(type, signal) {
      const collection = { type, metadataOnly: true };
      const listing = await listAll(connection, collection, ({ metadata }) => keyOf(metadata), signal);
      return listing.items.map((key) => idOf(key));
    },

    close() {
      for (const stop of watches) stop();
      return connection.close();
    },
  };
}
