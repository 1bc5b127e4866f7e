import { systemClock, type Clock } from '../time/clock.ts';
import { KubernetesClient } from './client.ts';
import { Connection } from './connection.ts';
import type { KubeConfigSource } from './kube-config.ts';
import { sendWrite } from './write.ts';

/** Options of {@link createClient}. */
export interface ClientOptions {
  /** A client-node `KubeConfig` or a file's path. By default `KUBECONFIG`, the home folder, then the pod's account. */
  kubeConfig?: KubeConfigSource;
  /** For objects that name none. By default the kubeconfig context's. */
  namespace?: string;
  /** `'steersman-client'` by default. */
  fieldManager?: string;
  clock?: Clock;
}

/** A client with sockets of its own. */
export interface StandaloneClient extends KubernetesClient {
  /** Ends its requests and closes its sockets. */
  close(): Promise<void>;
}

/** A client for use outside a reconciler, as in scripts and tests. */
export function createClient(options: ClientOptions = {}): StandaloneClient {
  const connection = new Connection({ kubeConfig: options.kubeConfig, clock: options.clock ?? systemClock });
  const client = new KubernetesClient({
    connection,
    writer: (write) => sendWrite(connection, write),
    namespace: options.namespace ?? connection.namespace,
    fieldManager: options.fieldManager ?? 'steersman-client',
  });
  return Object.assign(client, { close: () => connection.close() });
}
