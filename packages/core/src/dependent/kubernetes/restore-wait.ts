/**
 * Keeps a restored primary from making a new password, volume or external resource while the old one may still be on its
 * way. Backup tools restore objects one by one, and skip those that exist by then.
 */
import type { Context } from '../../api/context.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { isApiError } from '../../client/errors.ts';
import { keyOf, type KubernetesObject } from '../../resource/object.ts';
import { HAS_DATA_ANNOTATION } from '../../resource/stored-names.ts';
import { ownerKeyOf, ownerValue } from './owner.ts';
import { editPrimary, newestPrimary } from './primary-records.ts';

/** How long after its creation a restored primary waits. Nothing tells whether the backup has the object at all. */
const PATIENCE = 10 * 60_000;
/** Velero puts this label on all that it restores, and so also on a primary that lacks our annotation. */
const VELERO_LABEL = 'velero.io/restore-name';

/**
 * Call it before creating something that holds data. It returns why that has to wait, if it has to. Otherwise it records
 * on the primary that it has data, under its UID. A copy of that record under another UID is the sign of a restore.
 */
export async function waitForRestoredData<P extends KubernetesObject>(
  context: Context<P>,
): Promise<string | undefined> {
  const internals = internalsOf(context);
  if (internals.isUnitRun || internals.member) return undefined;
  const primary = newestPrimary(context);
  const { annotations, creationTimestamp = '' } = primary.metadata;
  if (annotations?.[HAS_DATA_ANNOTATION] === ownerValue(primary)) return undefined;

  const signs = signsOn(primary);
  const { clock } = context;
  const end = new Date(Date.parse(creationTimestamp) + PATIENCE);
  const left = end.getTime() - clock.date().getTime();
  if (signs.length > 0 && left > 0) {
    internals.runAgainBy(clock.now() + left);
    return (
      `the primary comes from a backup, so its data may still be restored, and is not created anew before ` +
      `${end.toISOString()}. To create it now, remove the primary's ${signs.join(' and ')}`
    );
  }

  await writeRecord(context, primary);
  return undefined;
}

/**
 * Call it when something that holds data exists already. A primary that has taken its data over, or that an earlier
 * release has served, never creates it, but needs the record as much. The signs of a restore stay as they are.
 */
export async function noteExistingData<P extends KubernetesObject>(context: Context<P>): Promise<void> {
  const { primaryState, isUnitRun, member } = internalsOf(context);
  if (
    primaryState.isExistingDataNoted ||
    isUnitRun ||
    member ||
    !mayRecord(context, context.getPrimaryResource())
  )
    return;
  const primary = newestPrimary(context);
  if (signsOn(primary).length === 0 && !context.isPrimaryResourceDeleted())
    await writeRecord(context, primary);
  primaryState.isExistingDataNoted = true;
}

/** What marks a primary as restored, unless the record is under its present UID. */
function signsOn({ metadata }: KubernetesObject): string[] {
  const recorded = metadata.annotations?.[HAS_DATA_ANNOTATION];
  return [
    ...(recorded && ownerKeyOf(recorded) === keyOf(metadata) ? [`annotation ${HAS_DATA_ANNOTATION}`] : []),
    ...(metadata.labels?.[VELERO_LABEL] ? [`label ${VELERO_LABEL}`] : []),
  ];
}

/** The operator may have no right to change another project's object that it does not finalize. */
function mayRecord<P extends KubernetesObject>({ configuration }: Context<P>, { metadata }: P): boolean {
  return (
    configuration.resource.origin === 'own' ||
    (metadata.finalizers?.includes(configuration.finalizerName) ?? false)
  );
}

async function writeRecord<P extends KubernetesObject>(context: Context<P>, primary: P): Promise<void> {
  if (!mayRecord(context, primary) || internalsOf(context).isPlan) return;
  await editPrimary(context, ({ metadata }) => {
    metadata.annotations = { ...metadata.annotations, [HAS_DATA_ANNOTATION]: ownerValue(primary) };
  }).catch((error: unknown) => {
    if (![400, 403, 422].some((code) => isApiError(error, code))) throw error;
  });
}
