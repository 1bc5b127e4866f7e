import type { InstallationTarget, KubernetesClient } from '@steersman/core';
import { CustomResourceDefinition, Deployment, Lease, Pod } from '@steersman/core/kinds';
import {
  PAUSED_ANNOTATION,
  qualifiedName,
  SHARD_LABEL_PREFIX,
  type ScannedObject,
} from '@steersman/core/tooling';
import { CommandError } from '../errors.ts';
import { NAME_LABEL } from '../target.ts';
import { detachConversion, isConvertedBy, migrate, needsMigration, storageVersionOf } from './conversion.ts';
import { existing, type Existing, type Installation } from './installation.ts';
import type { OperatorLeases } from './leases.ts';
import type { Resources } from './resources.ts';
import { forEach, someOf, waitUntilNone, type Step } from './step.ts';

/** An operator in a cluster, as the command has found it. */
export interface Situation {
  readonly client: KubernetesClient;
  readonly target: InstallationTarget;
  readonly deployment: Deployment | undefined;
  readonly installation: Installation;
  readonly leaseName: string | undefined;
  readonly leases: OperatorLeases;
  readonly foundLeases: readonly Lease[];
  readonly resources: Resources;
  /** Whether another installation uses the same CRDs. */
  readonly isShared: boolean;
  /** How many seconds a step waits without progress. */
  readonly timeout: number;
  /** Searches the cluster anew. */
  findResources(this: void): Promise<Resources>;
}

/** What becomes of the operator's resources. */
export type Mode = 'keep-data' | 'delete-data';

const AGAIN = 'and run the command again';

/** The steps that are left to do, in the order that is safe. */
export function stepsOf(situation: Situation, mode: Mode): Step[] {
  const { client, target, installation, deployment, timeout } = situation;
  const deleteAll = (title: string, objects: readonly Existing[]): Step => ({
    title,
    subjects: titlesOf(objects),
    run: () =>
      forEach(objects, (object) => client.delete(object.type, object.metadata, { uid: object.metadata.uid })),
  });
  const deletedCrds = crdsToDelete(situation, mode);
  const converted = installation.crds.filter((crd) => isConvertedBy(crd, target));
  const unmigrated = converted.filter(needsMigration);
  return [
    ...(mode === 'delete-data' ? [deletePrimaries(situation)] : []),
    deleteAll('Delete the webhook configurations', installation.webhookConfigurations),
    {
      title: 'Store all objects in one version, while the conversion webhook still answers',
      subjects: unmigrated.map((crd) => `${crd.metadata.name}: ${storageVersionOf(crd)}`),
      run: () => Promise.all(unmigrated.map((crd) => migrate(client, crd))),
    },
    {
      title: "Delete OLM's objects, which would bring the operator back",
      subjects: titlesOf(installation.ofOlm),
      async run() {
        for (const object of installation.ofOlm) await deleteAll('', [object]).run();
      },
    },
    stopOperator(situation),
    {
      title: 'Take the conversion webhook out of the CRDs, and serve only the stored version',
      subjects: converted.map((crd) => `${crd.metadata.name}: ${storageVersionOf(crd)}`),
      run: () => Promise.all(converted.map((crd) => detachConversion(client, crd, timeout))),
    },
    ...(mode === 'keep-data' ? [removeOwnerReferences(situation)] : []),
    removeFinalizers(situation, mode),
    leaveMembers(situation, mode),
    deleteCrds(situation, deletedCrds),
    {
      title: 'Delete the Leases',
      subjects: titlesOf(situation.foundLeases.map((lease) => existing(Lease, lease))),
      run: async () =>
        deleteAll(
          '',
          (await situation.leases.list()).map((lease) => existing(Lease, lease)),
        ).run(),
    },
    deleteAll("Delete the operator's account, roles and other objects", installation.others),
    // The Deployment goes last, because a second attempt reads the operator's selectors from it.
    deleteAll('Delete the Deployment', deployment ? [existing(Deployment, deployment)] : []),
  ];
}

/** The CRDs that may go. A CRD that still has objects stays, since they would be deleted with it and get no cleanup. */
function crdsToDelete(
  { installation, resources, isShared }: Situation,
  mode: Mode,
): CustomResourceDefinition[] {
  if (mode === 'keep-data' || isShared) return [];
  const deleted = resources.deletedWithRoots;
  return installation.crds.filter(
    (crd) => !resources.hasObjectsOf((item) => isOf(crd, item) && !deleted.has(item)),
  );
}

function deletePrimaries({ client, resources, leases, timeout, findResources }: Situation): Step {
  const roots = resources.roots;
  const deleted = resources.deletedWithRoots;
  const labelOf = ({ title, holdsData, marks, fleets }: ScannedObject): string =>
    title +
    inMembers(
      fleets.filter(({ standing }) => standing !== 'stranded'),
      ', with its objects',
    ) +
    (holdsData ? ', which holds data' : '') +
    (marks?.deletionPolicy === 'Conditional' ? ', unless its deletionPolicy retains it' : '');
  const byDanger = [...deleted].toSorted((a, b) => Number(b.holdsData) - Number(a.holdsData));
  return {
    title: "Delete the primaries, and wait for the operator's cleanup and the garbage collector",
    subjects: byDanger.map(labelOf),
    async run() {
      const owed = [...deleted, ...resources.terminating].filter(({ roles }) =>
        roles.some(({ isSelected, needsCleanup }) => isSelected && needsCleanup),
      );
      const paused = owed.filter(
        ({ isOwnKind, metadata }) => isOwnKind && metadata.annotations?.[PAUSED_ANNOTATION] === 'true',
      );
      if (paused.length > 0) {
        throw new CommandError(
          `These are paused, so their cleanup would wait:${someOf(titlesOf(paused))}\n` +
            `Nothing was deleted. Remove their annotation ${PAUSED_ANNOTATION}, ${AGAIN}.`,
        );
      }
      if (owed.length > 0 && !(await leases.activeHolder())) {
        throw new CommandError(
          `No replica of the operator holds its Lease, and these need its cleanup:${someOf(titlesOf(owed))}\n` +
            `Nothing was deleted. Start the operator, ${AGAIN}; or give up the cleanup with --keep-data.`,
        );
      }
      await forEach(roots, ({ type, metadata }) => client.delete(type, metadata, { uid: metadata.uid }));
      const pending = async (): Promise<string[]> => {
        const now = await findResources();
        const left = new Set([...now.terminating, ...now.uncollected]);
        // A primary that has appeared since the user saw the list is not deleted.
        const added = now.roots.filter((root) => !root.metadata.deletionTimestamp);
        if (added.length > 0) {
          throw new CommandError(
            `These have been created meanwhile:${someOf(titlesOf(added))}\nStop what creates them, such as a GitOps tool, ${AGAIN}.`,
          );
        }
        return [...left].map(({ title, metadata: { finalizers } }) =>
          finalizers?.length ? `${title}, held by ${finalizers.join(' and ')}` : title,
        );
      };
      await waitUntilNone(
        pending,
        timeout,
        `The operator is still installed. "kubectl describe" shows why a cleanup fails. Fix the cause, ${AGAIN}; or give up the cleanup with --keep-data.`,
      );
    },
  };
}

function stopOperator({ client, target, deployment, leases, timeout }: Situation): Step {
  const { name, namespace } = target;
  const found = deployment ? [existing(Deployment, deployment)] : [];
  return {
    title: 'Scale the operator to 0, and wait until no replica is at work',
    subjects: titlesOf(found),
    async run() {
      // Under OLM, the Deployment may have gone with its owner already.
      await forEach(found, ({ metadata }) => client.patch(Deployment, metadata, { spec: { replicas: 0 } }));
      const pending = async (): Promise<string[]> => {
        const pods = await client.list(Pod, { namespace, labelSelector: `${NAME_LABEL}=${name}` });
        const running = pods.filter(
          ({ spec, status }) =>
            spec?.serviceAccountName === name && !['Failed', 'Succeeded'].includes(status?.phase ?? ''),
        );
        if (running.length > 0) return titlesOf(running.map((pod) => existing(Pod, pod)));
        const holder = await leases.activeHolder();
        return holder ? [`the replica "${holder}", which still renews its Lease`] : [];
      };
      await waitUntilNone(pending, timeout, `Stop the operator, and whatever scales it up again, ${AGAIN}.`);
    },
  };
}

/** The owner references go before the finalizers, since a primary that is being deleted goes with its last finalizer. */
function removeOwnerReferences({ client, resources, findResources }: Situation): Step {
  const ownedIn = (found: Resources): ScannedObject[] =>
    found.items.filter((item) => found.ownReferencesOf(item).length > 0);
  return {
    title: 'Remove owner references, so that these outlive their primaries and the CRDs',
    subjects: titlesOf(ownedIn(resources)),
    run: async () =>
      forEach(ownedIn(await findResources()), (item) =>
        editMetadata(client, item, (metadata) => {
          const ours = resources.ownReferencesOf({ metadata });
          metadata.ownerReferences = metadata.ownerReferences?.filter(
            (reference) => !ours.includes(reference),
          );
        }),
      ),
  };
}

function removeFinalizers({ client, resources, leaseName, findResources }: Situation, mode: Mode): Step {
  const shardLabel = `${SHARD_LABEL_PREFIX}${leaseName}`;
  const heldIn = ({ items }: Resources): ScannedObject[] =>
    items.filter(({ finalizers, metadata }) => finalizers.length > 0 || metadata.labels?.[shardLabel]);
  const deleted = mode === 'delete-data' ? resources.deletedWithRoots : new Set();
  return {
    title: "Remove the operator's finalizers and shard labels. No cleanup is run for these",
    subjects: heldIn(resources)
      .filter((item) => !deleted.has(item))
      .map(
        ({ title, metadata }) =>
          title + (metadata.deletionTimestamp ? ', which is being deleted and then goes' : ''),
      ),
    run: async () =>
      forEach(heldIn(await findResources()), (item) =>
        editMetadata(client, item, (metadata) => {
          metadata.finalizers = metadata.finalizers?.filter(
            (finalizer) => !item.finalizers.includes(finalizer),
          );
          delete metadata.labels?.[shardLabel];
        }),
      ),
  };
}

/** It has nothing to do, because only a running fleet reaches its members. It is there to be shown. */
function leaveMembers({ resources }: Situation, mode: Mode): Step {
  const deleted = mode === 'delete-data' ? resources.deletedWithRoots : new Set();
  return {
    title: 'Leave the objects of these in other clusters, where nothing updates or deletes them any more',
    subjects: resources.items.flatMap((item) => {
      const left = item.fleets.filter(({ standing }) => standing === 'stranded' || !deleted.has(item));
      return left.length > 0 ? inMembers(left, item.title) : [];
    }),
    run: () => Promise.resolve(),
  };
}

/** The text followed by the members of these fleets, or nothing if there are none. */
function inMembers(fleets: ScannedObject['fleets'], text: string): string {
  const members = new Set(fleets.flatMap((fleet) => fleet.members));
  return members.size > 0 ? `${text} in the members ${[...members].join(', ')}` : '';
}

function deleteCrds({ client, findResources }: Situation, crds: readonly CustomResourceDefinition[]): Step {
  return {
    title: 'Delete the CRDs, if they have no objects left',
    subjects: crds.map(({ metadata }) => metadata.name),
    async run() {
      if (crds.length === 0) return;
      const resources = await findResources();
      for (const crd of crds)
        if (!resources.hasObjectsOf((item) => isOf(crd, item)))
          await client.delete(CustomResourceDefinition, crd);
    },
  };
}

/** Edits the object's current metadata. It never touches a successor of the same name. */
function editMetadata(
  client: KubernetesClient,
  { type, metadata }: ScannedObject,
  change: (metadata: {
    -readonly [K in keyof ScannedObject['metadata']]: ScannedObject['metadata'][K];
  }) => void,
): Promise<unknown> {
  return client.edit(type, { apiVersion: type.apiVersion, kind: type.kind, metadata }, (object) =>
    change(object.metadata as ScannedObject['metadata']),
  );
}

function isOf(crd: CustomResourceDefinition, { type }: ScannedObject): boolean {
  return qualifiedName(type) === crd.metadata.name;
}

function titlesOf(objects: readonly { readonly title: string }[]): string[] {
  return objects.map(({ title }) => title);
}
