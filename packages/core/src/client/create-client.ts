import { systemClock, type Clock } from '../util/clock.ts';
import { KubernetesClient, type ClientScope } from './client.ts';
import { Connection } from './transport/connection.ts';
import type { KubeConfigSource } from './auth/kube-config.ts';
import { sendWrite, type Writer } from './write.ts';

/** Options of {@link createClient}. */
export interface ClientOptions {
  /** A client-node `KubeConfig` or a file's path. By default `KUBECONFIG`, the home folder, then the pod's account. */
  kubeConfig?: KubeConfigSource;
  /** The namespace for objects that name none. By default that of the kubeconfig's context. */
  namespace?: string;
  /** The field manager of the client's writes. By default `'steersman-client'`. */
  fieldManager?: string;
  clock?: Clock;
}

/** A client with sockets of its own. */
export interface StandaloneClient extends KubernetesClient {
  /** Ends its requests and closes its sockets. */
  close(): Promise<void>;
}

/**
 * A client for use outside a reconciler, as in scripts and tests.
 *
 * @example
 * ```ts
 * import { createClient } from '@steersman/core';
 * import { Deployment } from '@steersman/core/kinds';
 *
 * const client = createClient({ namespace: 'shop' });
 * try {
 *   await client.patch(Deployment, 'web', { spec: { replicas: 3 } });
 * } finally {
 *   await client.close();
 * }
 * ```
 */
export function createClient(options: ClientOptions = {}): StandaloneClient {
  const connection = new Connection({ kubeConfig: options.kubeConfig, clock: options.clock ?? systemClock });
  const client = directClient(connection, {
    namespace: options.namespace ?? connection.namespace,
    fieldManager: options.fieldManager ?? 'steersman-client',
  });
  return Object.assign(client, { close: () => connection.close() });
}

/** A client whose writes go straight to the server, past every cache. `guard` and `signal` are those of `sendWrite`. */
export function directClient(
  connection: Connection,
  options: Pick<ClientScope, 'namespace' | 'fieldManager'> & {
    guard?: () => void;
    signal?: AbortSignal | undefined;
  },
): KubernetesClient {
  const { namespace, fieldManager, guard, signal } = options;
  const writer: Writer = (write) => sendWrite(connection, write, guard, signal);
  return new KubernetesClient({ connection, writer, namespace, fieldManager, guard });
}
