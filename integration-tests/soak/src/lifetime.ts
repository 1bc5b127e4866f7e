import type { KubernetesClient, KubernetesObject, ResourceType } from '@steersman/core';
import { ConfigMap, Deployment, PodDisruptionBudget, Secret, ServiceAccount } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import type { Rig } from './rig.ts';
import { FIRST_UID, firstUidOf, Tenant } from './tenant.ts';
import { HOME, range } from './user.ts';

/** How many Tenants each restore and each takeover concerns. */
const BATCH = 10;
/** These Tenants' numbers lie far from all others, so that the user deletes none of them. */
const [FIRST_RESTORED, FIRST_TAKEN_OVER] = [2_000_000_000, 3_000_000_000];
const DEPENDENT_KINDS: ResourceType[] = [ConfigMap, Secret, Deployment, ServiceAccount, PodDisruptionBudget];
const PATIENCE = { timeout: '3m' } as const;

/** What happens to an operator over the years: restores, takeovers and new releases. Each resolves to true once done. */
export class Lifetime {
  /** By the Tenant's name, what its first backup held. */
  readonly restored = new Map<string, { volume: string; password: string }>();
  /** By the Tenant's name, the UID of the Deployment that the predecessor made. */
  readonly takenOver = new Map<string, string>();
  readonly #rig: Rig;
  readonly #client: KubernetesClient;

  constructor(rig: Rig) {
    this.#rig = rig;
    this.#client = rig.cluster.client.inNamespace(HOME);
  }

  /** Creates the Tenants that will be restored. */
  async prepare(): Promise<void> {
    for (const name of namesFrom(FIRST_RESTORED))
      await this.#client.create(Tenant, { metadata: { name }, spec: { size: 1, exposed: true } });
  }

  /**
   * While no operator runs, loses some Tenants with all their objects, and restores them as Velero would: with new
   * UIDs, and without status or owner references. The service keeps their volumes.
   */
  async restore(): Promise<boolean> {
    const { launch, replicas } = this.#rig;
    const names = namesFrom(FIRST_RESTORED);
    for (const name of names) {
      const volume = await waitFor(
        async () => (await this.#client.get(Tenant, name))?.status?.volume,
        PATIENCE,
      );
      const password = await waitFor(
        async () => (await this.#client.get(Secret, name))?.data?.password,
        PATIENCE,
      );
      if (!this.restored.has(name)) this.restored.set(name, { volume, password });
    }
    const restoring = (async () => {
      for (const { current } of replicas) current.end('SIGKILL');
      await Promise.all(replicas.map(({ current }) => current.program.ended));
      for (const name of names) await this.#loseAndRestore(name);
    })();
    launch.mayStart = restoring.catch(() => {});
    await restoring;
    return true;
  }

  /** Adds Tenants whose Deployments another operator has made, as one that is built on JOSDK would. */
  async takeOver(): Promise<boolean> {
    const client = this.#client;
    const predecessor = { fieldManager: 'predecessor' };
    for (const name of namesFrom(FIRST_TAKEN_OVER + this.takenOver.size)) {
      const containers = [{ name: 'server', image: 'server:old', env: [{ name: 'LEGACY', value: '1' }] }];
      const template = { metadata: { labels: { name } }, spec: { containers } };
      const spec = { selector: { matchLabels: { name } }, template };
      const server = await client.create(Deployment, { metadata: { name }, spec }, predecessor);
      await client.patch(
        Deployment,
        name,
        { metadata: { annotations: { reviewed: 'yes' } } },
        { fieldManager: 'kubectl' },
      );
      const { apiVersion, kind, metadata } = await client.create(Tenant, {
        metadata: { name },
        spec: { size: 1, exposed: false },
      });
      const ownerReferences = [{ apiVersion, kind, name, uid: metadata.uid }];
      await client.patch(Deployment, name, { metadata: { ownerReferences } }, predecessor);
      this.takenOver.set(name, server.metadata.uid ?? '');
    }
    return true;
  }

  /** Rolls the replicas to the other release one by one, so that with shards both releases work side by side. */
  async changeRelease(): Promise<boolean> {
    const { launch, replicas } = this.#rig;
    launch.release = launch.release === 'blue' ? 'green' : 'blue';
    for (const replica of replicas) {
      const old = replica.current;
      // A process that is still starting has no handler for the signal yet.
      old.end(old.hasStarted ? 'SIGTERM' : 'SIGKILL');
      await waitFor(() => replica.current !== old && replica.current.hasStarted, PATIENCE);
    }
    return true;
  }

  async #loseAndRestore(name: string): Promise<void> {
    const client = this.#client;
    const backup: [ResourceType, KubernetesObject][] = [];
    for (const type of DEPENDENT_KINDS) {
      const objects = await client.list(type, { labelSelector: 'steersman.dev/managed-by' });
      for (const object of objects) if (object.metadata.name.startsWith(name)) backup.push([type, object]);
    }
    const tenant = (await client.get(Tenant, name)) as Tenant;
    tenant.metadata.annotations = { ...tenant.metadata.annotations, [FIRST_UID]: firstUidOf(tenant) };
    backup.push([Tenant, tenant]);
    for (const [type, object] of backup) {
      await client.patch(type, object, [{ op: 'add', path: '/metadata/finalizers', value: [] }]);
      await client.delete(type, object);
    }
    for (const [type, object] of backup) {
      const { name: objectName, labels, annotations, finalizers } = object.metadata;
      const copy = {
        ...object,
        status: undefined,
        metadata: { name: objectName, labels, annotations, finalizers },
      };
      await client.create(type, copy, { fieldManager: 'velero' });
    }
  }
}

function namesFrom(first: number): string[] {
  return range(first, BATCH).map((number) => `tenant-${number}`);
}
