/**
 * Tells whether a primary was deleted with `--cascade=orphan`.
 *
 * Kubernetes shows that only until the garbage collector has taken the primary's owner reference off all objects. What
 * our own cleanup deletes has no such reference, so the primary gets a marker that has one. A marker without it shows an
 * orphaning to an operator that was down at the time.
 *
 * The marker is a PodTemplate. Nothing in Kubernetes acts on that kind, so the right to write it gives no other power.
 */
import { warnOnPrimary, type Context } from '../../api/context.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { isApiError, isNamespaceTerminating, isObjectNotFound } from '../../client/errors.ts';
import { PodTemplate } from '../../resource/kinds.ts';
import { idOf, isMarkedForDeletion, keyOf, type KubernetesObject } from '../../resource/object.ts';
import type { Permission } from '../../resource/permission.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { ORPHAN_ANNOTATION, ORPHAN_MARKER_LABEL, ORPHAN_MARKER_PREFIX } from '../../resource/stored-names.ts';
import { toError } from '../../util/errors.ts';
import { KubernetesDependentSource } from './dependent-source.ts';
import { markerIdOf } from './orphan-marker-watch.ts';
import { canRefer, ownerValue, referenceTo } from './owner.ts';
import { isPrimaryAlive } from './owner-updates.ts';
import { newestPrimary } from './primary-records.ts';
import { isOutdated } from './refusals.ts';

/** It never runs. It meets the `restricted` Pod Security Standard, so that no namespace warns about it. */
const PLACEHOLDER: PodTemplate['template'] = {
  spec: {
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [
      {
        name: 'never-run',
        image: 'never-run',
        securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
      },
    ],
  },
};

/** The rights for the markers of primaries of this type. Those of a cluster-scoped one are in the operator's namespace. */
export function orphanMarkerPermission({ scope }: ResourceType): Permission {
  const verbs = ['get', 'list', 'watch', 'create', 'patch', 'delete'];
  return { resource: PodTemplate, verbs, namespaces: scope === 'Cluster' ? 'current' : undefined };
}

/** Gives the primary its marker, if it has our finalizer. It sends no request while the marker is there. */
export async function ensureOrphanMarker<P extends KubernetesObject>(context: Context<P>): Promise<void> {
  const { primaryState, runState, isPlan, isUnitRun, member } = internalsOf(context);
  if (primaryState.orphanMarker === 'refused' || isPlan || isUnitRun || member) return;
  const primary = newestPrimary(context);
  // A controller of PodTemplates would otherwise make markers for its markers, without end.
  if (primary.metadata.name.startsWith(ORPHAN_MARKER_PREFIX)) return;
  const hasFinalizer = primary.metadata.finalizers?.includes(context.configuration.finalizerName);
  if (!hasFinalizer || isMarkedForDeletion(primary) || context.isPrimaryResourceDeleted()) return;
  await (runState.orphanMarkerWritten ??= keepMarker(context));
}

async function keepMarker<P extends KubernetesObject>(context: Context<P>): Promise<void> {
  const { primaryState, orphanMarkers } = internalsOf(context);
  const marker = markerOf(context);
  const cache = await orphanMarkers?.in(marker.namespace);
  const cached = cache?.get(keyOf(marker));
  if (primaryState.orphanMarker && (cached || !cache)) return;
  try {
    await writeMarker(context, cached?.read());
    primaryState.orphanMarker = 'written';
  } catch (error) {
    if (!isNamespaceTerminating(error)) {
      if (![400, 403, 404, 422].some((code) => isApiError(error, code))) throw error;
      const message =
        'If this primary is deleted with --cascade=orphan while the operator is down, its dependents may be deleted all ' +
        `the same. Grant "get", "list", "watch", "create", "patch" and "delete" on podtemplates. ${toError(error).message}`;
      warnOnPrimary(context, 'OrphanMarkerRefused', message);
    }
    primaryState.orphanMarker = 'refused';
  }
}

async function writeMarker<P extends KubernetesObject>(
  context: Context<P>,
  cached: KubernetesObject | undefined,
): Promise<void> {
  const { apiVersion, kind, name, uid } = referenceTo(context.getPrimaryResource());
  const id = markerIdOf(context.configuration);
  const hadOne = internalsOf(context).primaryState.orphanMarker === 'written';
  const isNew = context.triggers.some(({ reason }) => reason === 'created');
  const stored = cached ?? (isNew ? undefined : await context.client.get(PodTemplate, markerOf(context)));
  const isOwned = stored?.metadata.ownerReferences?.some((reference) => reference.apiVersion === apiVersion);
  if (isOwned && stored?.metadata.labels?.[ORPHAN_MARKER_LABEL] === id) return;
  // Putting the marker or its reference back would erase the trace of an orphaning that the cache does not show yet.
  if ((stored || hadOne) && !(await isPrimaryAlive(context))) return;
  const metadata = {
    ...markerOf(context),
    // A restored primary has a new UID, and so a new marker.
    labels: { [ORPHAN_MARKER_LABEL]: id, 'velero.io/exclude-from-backup': 'true' },
    ownerReferences: [{ apiVersion, kind, name, uid }],
  };
  await context.client.apply(PodTemplate, { metadata, template: PLACEHOLDER });
}

function markerOf<P extends KubernetesObject>(context: Context<P>): { name: string; namespace: string } {
  const { uid, namespace = internalsOf(context).operatorNamespace } = context.getPrimaryResource().metadata;
  return { name: `${ORPHAN_MARKER_PREFIX}${markerIdOf(context.configuration)}-${uid}`, namespace };
}

/**
 * Whether the primary was deleted with `--cascade=orphan`. The answer is recorded on the primary, for a cleanup that
 * another process has to finish. A caller that has nothing to delete passes `false`, and so saves the marker's request.
 */
export async function wasDeletedWithOrphaning<P extends KubernetesObject>(
  primary: P,
  context: Context<P>,
  mayHaveMarker = true,
): Promise<boolean> {
  if (!isMarkedForDeletion(primary)) return false;
  const { runState, isUnitRun, member, wasSeenOrphaning } = internalsOf(context);
  const isKnown = wasSeenOrphaning || isRecordedOn(newestPrimary(context));
  // A fleet has asked before it comes to its members.
  const isSuspected = !isKnown && !member && haveLostTheirOwner(context, primary);
  const asksMarker = (mayHaveMarker || isSuspected) && !isUnitRun && !member;
  const byMarker = asksMarker ? await (runState.isOrphaning ??= consultMarker(context, isKnown)) : undefined;
  const isOrphaning = isKnown || (byMarker ?? isSuspected);
  if (isOrphaning) await recordOrphaning(context);
  return isOrphaning;
}

/**
 * Reads the marker, and has no answer if there is none. After an orphaning it deletes the marker too, since the garbage
 * collector no longer will.
 */
async function consultMarker<P extends KubernetesObject>(
  context: Context<P>,
  isKnown: boolean,
): Promise<boolean | undefined> {
  const { client, configuration } = context;
  if (isKnown) await recordOrphaning(context);
  const marker = await client.get(PodTemplate, markerOf(context)).catch((error: unknown) => {
    if (!isApiError(error, 403)) throw error;
  });
  if (!marker) {
    if (isKnown) return true;
    // Another replica may have deleted it, after a record that the cache does not show yet.
    return isRecordedOn(await client.get(configuration.resource, context.getPrimaryResource())) || undefined;
  }
  if (!isKnown && marker.metadata.ownerReferences?.length) return false;
  await recordOrphaning(context);
  await client.delete(PodTemplate, marker);
  return true;
}

function isRecordedOn(primary: KubernetesObject | undefined): boolean {
  const recorded = primary?.metadata.annotations?.[ORPHAN_ANNOTATION];
  return recorded !== undefined && recorded === primary?.metadata.uid;
}

async function recordOrphaning<P extends KubernetesObject>(context: Context<P>): Promise<void> {
  const primary = newestPrimary(context);
  if (isRecordedOn(primary)) return;
  const { uid = '' } = primary.metadata;
  try {
    await context.client.patch<KubernetesObject>(context.configuration.resource, primary, {
      metadata: { uid, annotations: { [ORPHAN_ANNOTATION]: uid } },
    });
  } catch (error) {
    if (!isObjectNotFound(error) && !isOutdated(error)) throw error;
  }
}

/**
 * The garbage-collected objects show an orphaning too. That only serves a primary that has no marker, because an object
 * that an earlier release retained looks the same.
 */
function haveLostTheirOwner<P extends KubernetesObject>(context: Context<P>, primary: P): boolean {
  const entries = internalsOf(context)
    .sources.flatMap((source) =>
      source instanceof KubernetesDependentSource && source.options.garbageCollected !== false
        ? (source as KubernetesDependentSource<KubernetesObject, P>).ownedBy(ownerValue(primary))
        : [],
    )
    .filter(({ key }) => canRefer(primary, idOf(key).namespace));
  // A foreground deletion also takes the reference off an object, but only off one that has another owner.
  return (
    entries.every(({ extracted }) => !extracted.ownerType) &&
    entries.some((entry) => !entry.read().metadata.ownerReferences?.length)
  );
}
