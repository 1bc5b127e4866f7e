import { randomBytes } from 'node:crypto';
import {
  checkSchedule,
  isReady,
  KubernetesBulkDependentResource,
  KubernetesDependentResource,
} from '@steersman/core';
import { Job, PersistentVolumeClaim, Pod, PodDisruptionBudget, Secret, Service } from '@steersman/core/kinds';
import { DATABASE_LABEL, MEMBER_LABEL, membersOf, type Database } from './database.ts';
import { stepDown } from './failover.ts';
import { backupContainer, PORT, serverContainer } from './valkey.ts';

const labelsOf = ({ metadata }: Database) => ({ [DATABASE_LABEL]: metadata.name });
const newPassword = () => randomBytes(24).toString('hex');

/** The members log in to each other as "operator". That password stays, so old and new Pods can work together. */
export const credentials = new KubernetesDependentResource(Secret, {
  fixedAtCreation: [
    'stringData.operator',
    { field: 'stringData.password', token: ({ spec }: Database) => spec.passwordVersion },
  ],
  desired: () => ({ stringData: { operator: newPassword(), password: newPassword() } }),
});

export const claims = new KubernetesBulkDependentResource(PersistentVolumeClaim, {
  deletionPolicy: 'Retain',
  desired: (database: Database) =>
    membersOf(database).map((name) => ({
      metadata: { name, labels: labelsOf(database) },
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: database.spec.storage } } },
    })),
});

export const pods = new KubernetesBulkDependentResource(Pod, {
  onImmutableChange: 'recreate',
  rollOnChange: [credentials],
  rollingUpdate: {
    async beforeUpdate(pod, database, context) {
      const others = context
        .getSecondaryResources(Pod)
        .filter(({ metadata }) => metadata.uid !== pod.metadata.uid);
      const leads = pod.metadata.name === database.status?.leader && isReady(pod).met;
      if (leads && others.length > 0) await stepDown(pod, others, context);
    },
  },
  desired(database: Database, context) {
    // A claim that someone has deleted stays until its Pod has gone. The member then starts again, empty.
    const leaving = context
      .getSecondaryResources(claims)
      .filter(({ metadata }) => metadata.deletionTimestamp);
    const rank = (name: string) => Number(name === database.status?.leader);
    return membersOf(database)
      .filter((name) => !leaving.some(({ metadata }) => metadata.name === name))
      .toSorted((a, b) => rank(a) - rank(b))
      .map((name) => ({
        metadata: { name, labels: { ...labelsOf(database), [MEMBER_LABEL]: name } },
        spec: {
          containers: [serverContainer(database)],
          volumes: [{ name: 'data', persistentVolumeClaim: { claimName: name } }],
          topologySpreadConstraints: [
            {
              topologyKey: 'kubernetes.io/hostname',
              maxSkew: 1,
              whenUnsatisfiable: 'ScheduleAnyway',
              labelSelector: { matchLabels: labelsOf(database) },
            },
          ],
        },
      }));
  },
});

/** Sends clients and replicas to the leader. Until there is one, it selects no Pod. */
export const service = new KubernetesDependentResource(Service, {
  desired: (database: Database) => ({
    spec: { selector: { [MEMBER_LABEL]: database.status?.leader ?? '' }, ports: [{ port: PORT }] },
  }),
});

/** Makes the draining of nodes, too, take one member at a time. */
export const budget = new KubernetesDependentResource(PodDisruptionBudget, {
  desired: (database: Database) => ({
    spec: { minAvailable: database.spec.replicas - 1, selector: { matchLabels: labelsOf(database) } },
  }),
});

/** The Job for the latest scheduled time, if there has been one. It is named after that time, so it runs once. */
export const backups = new KubernetesBulkDependentResource(Job, {
  createOnly: true,
  prune: true,
  async desired(database: Database, context) {
    if (!database.spec.backup) return [];
    const { schedule: cron, timeZone, claimName } = database.spec.backup;
    const { due } = await checkSchedule(context, { cron, timeZone, lastScheduleTime: undefined });
    if (!due) return [];
    const name = `${database.metadata.name}-${due.toISOString().slice(0, 16).replace(/\D/g, '')}`;
    const spec = {
      restartPolicy: 'Never',
      containers: [backupContainer(database, `${name}.rdb`)],
      volumes: [{ name: 'backups', persistentVolumeClaim: { claimName } }],
    };
    return [{ metadata: { name }, spec: { backoffLimit: 3, template: { spec } } }];
  },
});
