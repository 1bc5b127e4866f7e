import { randomBytes } from 'node:crypto';
import { DeleteControl, InformerEventSource, UpdateControl, type Context } from '@steersman/core';
import { ConfigMap, PersistentVolumeClaim, Secret } from '@steersman/core/kinds';
import type { ExploreOptions, FaultType, FindingType } from '@steersman/testing';
import { App, Cloud, operatorOf, ownedBy } from './app.fixture.ts';

/** A small operator with one bug, and the same operator without it. */
export interface Specimen {
  bug: string;
  /** The faults that each show the bug. Empty if a clean run does. */
  faults: FaultType[];
  type: FindingType;
  message: RegExp;
  options: (hasBug: boolean) => Omit<ExploreOptions<App>, 'cluster' | 'resource'>;
}

const one = [{ size: 1 }];
const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };

const applySize = (app: App, { client }: Context<App>, name = 'config') =>
  client.apply(ConfigMap, { metadata: ownedBy(app, name), data: { size: String(app.spec.size) } });

function withStatus(app: App, status: App['status']) {
  app.status = { ...app.status, ...status } as App['status'];
  return UpdateControl.patchStatus(app);
}

function cleanUp(cloud: Cloud) {
  return (app: App) => {
    cloud.delete(({ namespace }) => namespace === app.metadata.namespace);
    return DeleteControl.defaultDelete();
  };
}

export const zoo: Specimen[] = [
  {
    bug: 'takes its first object as proof that the second exists',
    faults: ['crashAfterWrite'],
    type: 'differsFromCleanRun',
    message:
      /killed after it created ConfigMap first and before it created Secret second.*Secret second is missing/,
    options: (hasBug) => ({
      specs: one,
      operator: operatorOf(() => ({
        async reconcile(app, context) {
          if (hasBug && (await context.client.get(ConfigMap, 'first'))) return;
          await applySize(app, context, 'first');
          await context.client.apply(Secret, { metadata: ownedBy(app, 'second'), stringData: { a: 'b' } });
        },
      })),
    }),
  },
  {
    bug: 'undoes an external create in a catch block, which a crash skips',
    faults: ['crashBeforeWrite'],
    type: 'differsFromCleanRun',
    message: /killed .*before it wrote the status of App example.*"observe" returns differs/,
    options(hasBug) {
      const cloud = new Cloud();
      return {
        specs: one,
        observe: cloud.observe,
        operator: operatorOf(() => ({
          async reconcile(app, { client }) {
            if (app.status?.id) return;
            const { namespace, uid } = app.metadata;
            const { id } = cloud.create({ namespace }, hasBug ? undefined : uid);
            try {
              await client.patch(App, app, { status: { id } }, { subresource: 'status' });
            } catch (error) {
              if (hasBug) cloud.delete((server) => server.id === id);
              throw error;
            }
          },
          cleanup: cleanUp(cloud),
        })),
      };
    },
  },
  {
    bug: 'repeats a create with a generated name',
    faults: ['lostAnswer'],
    type: 'differsFromCleanRun',
    message: /request to create a ConfigMap was carried out, but the answer was lost.*a ConfigMap too many/,
    options: (hasBug) => ({
      specs: one,
      operator: operatorOf(() => ({
        async reconcile(app, { client }) {
          if (app.status?.id) return UpdateControl.noUpdate();
          const labels = { app: app.metadata.uid };
          const [found] = hasBug ? [] : await client.list(ConfigMap, { labelSelector: `app=${labels.app}` });
          const metadata = { ...ownedBy(app), generateName: 'run-', labels };
          return withStatus(app, {
            id: (found ?? (await client.create(ConfigMap, { metadata }))).metadata.name,
          });
        },
      })),
    }),
  },
  {
    bug: 'takes every failed create for "already exists"',
    faults: ['refusedWrite'],
    type: 'differsFromCleanRun',
    message: /refused the operator's request to create ConfigMap config.*ConfigMap config is missing/,
    options: (hasBug) => ({
      specs: one,
      operator: operatorOf(() => ({
        async reconcile(app, { client }) {
          await client.create(ConfigMap, { metadata: ownedBy(app, 'config') }).catch((error) => {
            if (!hasBug && error.code !== 409) throw error;
          });
        },
      })),
    }),
  },
  {
    bug: 'remembers in memory what it has to remove',
    faults: ['downtime'],
    type: 'differsFromCleanRun',
    message: /down during step 2.*ConfigMap shard-1 should not exist/,
    options: (hasBug) => ({
      specs: [{ size: 2 }, { size: 1 }],
      operator: operatorOf(() => {
        let previous = 0;
        return {
          async reconcile(app, { client }) {
            for (let n = 0; n < Math.max(app.spec.size, hasBug ? previous : 2); n++) {
              if (n < app.spec.size) await client.apply(ConfigMap, { metadata: ownedBy(app, `shard-${n}`) });
              else await client.delete(ConfigMap, `shard-${n}`);
            }
            previous = app.spec.size;
          },
        };
      }),
    }),
  },
  {
    bug: 'cleans up on the delete event, with no finalizer',
    faults: ['downtime'],
    type: 'differsFromCleanRun',
    message: /down during step 2.*"observe" returns differs/,
    options(hasBug) {
      const cloud = new Cloud();
      const reconcile = (app: App, context: Context<App>) => {
        if (context.isPrimaryResourceDeleted()) cleanUp(cloud)(app);
        else cloud.create({ namespace: app.metadata.namespace }, app.metadata.uid);
      };
      const operator = hasBug
        ? operatorOf(() => ({ reconcile }), { triggerReconcilerOnAllEvents: true })
        : operatorOf(() => ({ reconcile, cleanup: cleanUp(cloud) }));
      return { specs: one, observe: cloud.observe, operator };
    },
  },
  {
    bug: 'scales down by one for each edit that it sees',
    faults: ['missedEdits'],
    type: 'differsFromCleanRun',
    message: /saw steps 2 to 3 as one change.*ConfigMap shard-1 should not exist/,
    options: (hasBug) => ({
      specs: [{ size: 2 }, { size: 1 }, { size: 0 }],
      operator: operatorOf(() => ({
        async reconcile(app, { client }) {
          const { size } = app.spec;
          for (let n = 0; n < size; n++)
            await client.apply(ConfigMap, { metadata: ownedBy(app, `shard-${n}`) });
          for (let n = size; n <= (hasBug ? size : 1); n++) await client.delete(ConfigMap, `shard-${n}`);
        },
      })),
    }),
  },
  {
    bug: 'caches by name what belongs to a UID',
    faults: ['recreatedPrimary'],
    type: 'differsFromCleanRun',
    message: /deleted and at once created again.*ConfigMap config is missing/,
    options: (hasBug) => ({
      specs: one,
      operator: operatorOf(() => {
        const applied = new Map<string, unknown>();
        return {
          async reconcile(app, context) {
            const key = hasBug ? app.metadata.name : app.metadata.uid;
            if (applied.get(key) !== app.metadata.generation) await applySize(app, context);
            applied.set(key, app.metadata.generation);
          },
        };
      }),
    }),
  },
  {
    bug: 'gives up for good on what its cache does not show yet',
    faults: ['laggingWatch', 'serverBehind'],
    type: 'differsFromCleanRun',
    message: /caught up.*App\/example.status.phase: expected "Bound", found "Failed"/s,
    options: (hasBug) => ({
      specs: one,
      operator: operatorOf(() => {
        let looks = 0;
        return {
          prepareEventSources: () => [new InformerEventSource(PersistentVolumeClaim)],
          async reconcile(app, context) {
            if (hasBug && app.status?.phase === 'Failed') return UpdateControl.noUpdate();
            const volume = context.getSecondaryResource(PersistentVolumeClaim);
            if (volume?.status?.phase === 'Bound') return withStatus(app, { phase: 'Bound' });
            if (!volume)
              await context.client.apply(PersistentVolumeClaim, {
                metadata: ownedBy(app, 'data'),
                spec: claim,
              });
            if (context.triggers.some(({ reason }) => reason === 'reschedule')) looks++;
            return withStatus(app, { phase: looks > 2 ? 'Failed' : 'Pending' }).rescheduleAfter('2s');
          },
        };
      }),
    }),
  },
  {
    bug: 'skips every run whose generation it has seen',
    faults: ['editedObject', 'deletedObject'],
    type: 'differsFromCleanRun',
    message: /someone (edited|deleted) ConfigMap config.*ConfigMap config (differs|is missing)/,
    options: (hasBug) => ({
      specs: one,
      operator: operatorOf(() => ({
        prepareEventSources: () => [new InformerEventSource(ConfigMap)],
        async reconcile(app, context) {
          if (!hasBug || app.status?.observedGeneration !== app.metadata.generation)
            await applySize(app, context);
        },
      })),
    }),
  },
  {
    bug: 'stores another password than the one that it has set',
    faults: ['crashBeforeWrite'],
    type: 'differsFromCleanRun',
    message: /Secret\/login.data.password and observed.*password hold different values/,
    options(hasBug) {
      const cloud = new Cloud();
      return {
        specs: one,
        observe: cloud.observe,
        operator: operatorOf(() => ({
          async reconcile(app, { client }) {
            if (await client.get(Secret, 'login')) return;
            const password = randomBytes(12).toString('hex');
            const server = cloud.create({ namespace: app.metadata.namespace, password }, app.metadata.uid);
            if (!hasBug) server.password = password;
            await client.create(Secret, { metadata: ownedBy(app, 'login'), stringData: { password } });
          },
          cleanup: cleanUp(cloud),
        })),
      };
    },
  },
  {
    bug: 'generates its password again in each process',
    faults: ['downtime'],
    type: 'dataLost',
    message: /Secret\/login.data.password was generated anew/,
    options: (hasBug) => ({
      specs: [{ size: 1 }, { size: 2 }],
      operator: operatorOf(() => {
        const password = randomBytes(12).toString('hex');
        return {
          async reconcile(app, { client }) {
            if (!hasBug && (await client.get(Secret, 'login'))) return;
            await client.apply(Secret, { metadata: ownedBy(app, 'login'), stringData: { password } });
          },
        };
      }),
    }),
  },
  {
    bug: 'wipes a volume that its status does not mention',
    faults: ['crashAfterWrite'],
    type: 'dataLost',
    message: /PersistentVolumeClaim data, which holds data, was deleted and made again/,
    options: (hasBug) => ({
      specs: one,
      operator: operatorOf(() => ({
        async reconcile(app, { client }) {
          if (hasBug && !app.status?.id) await client.delete(PersistentVolumeClaim, 'data');
          await client.apply(PersistentVolumeClaim, { metadata: ownedBy(app, 'data'), spec: claim });
          return withStatus(app, { id: 'data' });
        },
      })),
    }),
  },
  {
    bug: 'creates its object and never updates it',
    faults: [],
    type: 'differsFromFresh',
    message: /same spec created at once.*ConfigMap\/config.data.size: expected "2", found "1"/s,
    options: (hasBug) => ({
      specs: [{ size: 1 }, { size: 2 }],
      operator: operatorOf(() => ({
        async reconcile(app, context) {
          if (!hasBug || !(await context.client.get(ConfigMap, 'config'))) await applySize(app, context);
        },
      })),
    }),
  },
  {
    bug: 'never removes an optional field, which only a generated spec has',
    faults: [],
    type: 'differsFromFresh',
    message: /ConfigMap\/config.data.note: expected nothing/,
    options: (hasBug) => ({
      operator: operatorOf(() => ({
        async reconcile(app, context) {
          await applySize(app, context);
          const note = hasBug ? app.spec.note : (app.spec.note ?? null);
          await context.client.patch(ConfigMap, 'config', { data: { note } });
        },
      })),
    }),
  },
  {
    bug: 'forgets the owner reference',
    faults: [],
    type: 'leftBehind',
    message: /ConfigMap config is left behind/,
    options: (hasBug) => ({
      specs: one,
      operator: operatorOf(() => ({
        async reconcile(app, { client }) {
          await client.apply(ConfigMap, { metadata: hasBug ? { name: 'config' } : ownedBy(app, 'config') });
        },
      })),
    }),
  },
  {
    bug: 'waits in cleanup for an object that is collected only afterwards',
    faults: [],
    type: 'neverDeleted',
    message:
      /App example never finishes deleting: it keeps the finalizer apps.explore.steersman.dev\/finalizer/,
    options: (hasBug) => ({
      specs: one,
      operator: operatorOf(() => ({
        async reconcile(app, context) {
          await applySize(app, context);
        },
        async cleanup(_, { client }) {
          if (!hasBug) await client.delete(ConfigMap, 'config');
          const isGone = !(await client.get(ConfigMap, 'config'));
          return isGone
            ? DeleteControl.defaultDelete()
            : DeleteControl.noFinalizerRemoval().rescheduleAfter('5s');
        },
      })),
    }),
  },
  {
    bug: 'appends to the spec in every run',
    faults: [],
    type: 'neverSettles',
    message: /never settles: the operator writes .*its App over and over/,
    options: (hasBug) => ({
      specs: one,
      operator: operatorOf(() => ({
        reconcile(app) {
          if (hasBug || !app.spec.note) app.spec.note = `${app.spec.note ?? ''} managed`;
          return UpdateControl.patchResource(app);
        },
      })),
    }),
  },
  {
    bug: 'throws on a boundary value',
    faults: [],
    type: 'neverSettles',
    message: /retried for ever.*"size":0.*Reduce of empty array/s,
    options: (hasBug) => ({
      operator: operatorOf(() => ({
        reconcile(app) {
          const shards = Array.from({ length: app.spec.size }, () => 1);
          return withStatus(app, { size: (hasBug ? shards : [0, ...shards]).reduce((a, b) => a + b) });
        },
      })),
    }),
  },
];
