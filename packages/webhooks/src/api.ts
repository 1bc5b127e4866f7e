import type { Clock, KubeConfigSource, KubernetesClient, Logger } from '@steersman/core';
import { Connection, directClient } from '@steersman/core/internal';

/** Access to the API server. */
export interface Api {
  readonly connection: Connection;
  readonly client: KubernetesClient;
  readonly clock: Clock;
}

/** Opens a connection of its own, since the webhooks go on answering after the operator's has closed. */
export function connect(options: {
  kubeConfig?: KubeConfigSource | undefined;
  clock: Clock;
  log?: Logger | undefined;
}): Api {
  const { kubeConfig, clock, log } = options;
  const connection = new Connection({ kubeConfig, clock, log });
  const client = directClient(connection, {
    namespace: connection.namespace,
    fieldManager: 'steersman-webhooks',
  });
  return { connection, client, clock };
}
