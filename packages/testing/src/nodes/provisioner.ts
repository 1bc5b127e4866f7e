import { isApiError, type KubernetesClient } from '@steersman/core';
import { PersistentVolume, PersistentVolumeClaim, StorageClass } from '@steersman/core/kinds';
import { checkFields, matchesObject, OBJECT_FIELDS, type ObjectFilter } from './pod-rules.ts';
import { timestamp, withCondition } from './pod-status.ts';
import { SyncLoop } from './sync-loop.ts';

const DRIVER = 'testing.steersman.dev';
/** The volume controller sets this on a claim once a volume should be made for it. */
const PROVISIONER = 'volume.kubernetes.io/storage-provisioner';
const SELECTED_NODE = 'volume.kubernetes.io/selected-node';
const PROVISIONED_BY = 'pv.kubernetes.io/provisioned-by';

/** Stands in for the CSI driver of every StorageClass: it creates, expands and deletes PersistentVolumes. */
export class Provisioner {
  readonly #client: KubernetesClient;
  readonly #holds = new Set<{ filter: ObjectFilter }>();
  readonly #claims: SyncLoop<PersistentVolumeClaim>;
  readonly #volumes: SyncLoop<PersistentVolume>;

  constructor(client: KubernetesClient) {
    this.#client = client;
    this.#claims = new SyncLoop(client, PersistentVolumeClaim, async (claim) => {
      if (claim.status?.phase === 'Bound') await this.#expand(claim);
      else await this.#provision(claim);
      return undefined;
    });
    this.#volumes = new SyncLoop(client, PersistentVolume, async (volume) => {
      const isReleased = volume.status?.phase === 'Released' && !volume.metadata.deletionTimestamp;
      const isOurs = volume.metadata.annotations?.[PROVISIONED_BY] !== undefined;
      if (isReleased && isOurs && volume.spec?.persistentVolumeReclaimPolicy === 'Delete')
        await client.delete(PersistentVolume, volume);
      return undefined;
    });
  }

  async createDefaultClass(): Promise<void> {
    await this.#client.create(StorageClass, {
      metadata: { name: 'standard', annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } },
      provisioner: DRIVER,
      allowVolumeExpansion: true,
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#claims.run(signal), this.#volumes.run(signal)]);
  }

  /** Makes and expands no volume for the selected claims, until the returned function is called. */
  hold(filter: ObjectFilter): () => void {
    checkFields(filter, OBJECT_FIELDS, 'The filter of holdVolumes');
    const hold = { filter };
    this.#holds.add(hold);
    return () => {
      this.#holds.delete(hold);
      this.#claims.resync();
    };
  }

  #isHeld(claim: PersistentVolumeClaim): boolean {
    return [...this.#holds].some(({ filter }) => matchesObject(filter, claim));
  }

  async #provision(claim: PersistentVolumeClaim): Promise<void> {
    const { namespace, name, uid, annotations = {}, deletionTimestamp } = claim.metadata;
    const { storageClassName, volumeName, accessModes, volumeMode, resources } = claim.spec ?? {};
    const [driver, node] = [annotations[PROVISIONER], annotations[SELECTED_NODE]];
    if (!driver || !storageClassName || volumeName || deletionTimestamp || this.#isHeld(claim)) return;
    const storageClass = await this.#client.get(StorageClass, storageClassName);
    const onNode = node && { key: 'kubernetes.io/hostname', operator: 'In', values: [node] };
    const volume = {
      metadata: { name: `pvc-${uid}`, annotations: { [PROVISIONED_BY]: driver } },
      spec: {
        accessModes,
        volumeMode,
        storageClassName,
        capacity: resources?.requests,
        persistentVolumeReclaimPolicy: storageClass?.reclaimPolicy ?? 'Delete',
        claimRef: { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace, name, uid },
        csi: { driver: DRIVER, volumeHandle: `pvc-${uid}` },
        nodeAffinity: onNode
          ? { required: { nodeSelectorTerms: [{ matchExpressions: [onNode] }] } }
          : undefined,
      },
    };
    await this.#client.create(PersistentVolume, volume).catch((error: unknown) => {
      if (!isApiError(error, 409)) throw error;
    });
  }

  async #expand(claim: PersistentVolumeClaim): Promise<void> {
    const { volumeName = '', resources } = claim.spec ?? {};
    const storage = resources?.requests?.['storage'];
    const isResizing = claim.status?.conditions?.some(({ type }) => type === 'Resizing');
    if (!storage || (storage === claim.status?.capacity?.['storage'] && !isResizing)) return;
    // A volume that was made by hand may be larger than its claim. One that was made for the claim never is.
    if (volumeName !== `pvc-${claim.metadata.uid}`) return;
    const report = (change: (status: NonNullable<PersistentVolumeClaim['status']>) => unknown) =>
      this.#client.edit(PersistentVolumeClaim, claim, ({ status }) => void change(status ?? {}), {
        subresource: 'status',
      });

    const resizing = { type: 'Resizing', status: 'True' };
    await report((status) => (status.conditions = withCondition(status.conditions, resizing, timestamp())));
    if (this.#isHeld(claim)) return;
    await this.#client.patch(PersistentVolume, volumeName, { spec: { capacity: { storage } } });
    await report((status) => {
      const conditions = status.conditions?.filter(({ type }) => type !== 'Resizing');
      Object.assign(status, {
        capacity: { storage },
        conditions: conditions?.length ? conditions : undefined,
      });
    });
  }
}
