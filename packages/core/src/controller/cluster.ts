import type { RecordedEvent } from '../api/context.ts';
import type { MemberAccess } from '../api/event-source.ts';
import type { Inventory } from '../api/inventory.ts';
import type { ResolvedConfiguration } from '../api/options.ts';
import type { InformerPool } from '../cache/informer-pool.ts';
import type { KubeConfigSource } from '../client/auth/kube-config.ts';
import type { KubernetesClient } from '../client/client.ts';
import type { Connection } from '../client/transport/connection.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { Logger } from '../util/logger.ts';

/** Takes the Kubernetes Events of one controller. */
export interface Recorder {
  /** Returns at once, and never throws. */
  record(regarding: KubernetesObject, event: RecordedEvent): void;
  /** Resolves once the Events that were recorded so far have been dealt with. */
  flushed(): Promise<void>;
}

/**
 * Everything through which a controller reaches Kubernetes. An operator gives its controllers the live cluster,
 * `steersman plan` gives them one in which every write is a dry run, and a unit test gives them one in memory.
 */
export interface Cluster {
  /** The shared informers, and the connection that carries every request. */
  readonly pool: InformerPool;
  /** Whether this is the cluster of `steersman plan`, in which every write is a dry run. */
  readonly isPlan?: boolean;
  /** Throws unless this process may write: on behalf of that primary, if one is given. */
  readonly assertMayWrite: (primaryKey?: string) => void;
  createRecorder(controller: Pick<ResolvedConfiguration, 'name' | 'fieldManager'>, log: Logger): Recorder;
  /**
   * Opens a connection for an event source that has a kubeconfig of its own. Without this method, such a source
   * reads from this cluster too.
   */
  readonly connectTo?: (kubeConfig: KubeConfigSource, log: Logger) => Connection;
  /** Without it, a fleet works in this cluster, and needs no kubeconfigs. */
  readonly members?: MemberAccess | undefined;
  /** Where a controller records the kinds of its dependents. Absent if the operator has no Lease. */
  readonly inventoryOf?: ((controller: string) => Inventory) | undefined;
  /** Replaces each client before the user's code gets it. A unit test puts its stubs in this way. */
  readonly wrapClient?: (client: KubernetesClient) => KubernetesClient;
}
