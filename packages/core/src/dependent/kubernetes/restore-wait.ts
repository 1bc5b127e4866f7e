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
  const { labels, annotations, finalizers, creationTimestamp = '' } = primary.metadata;
  const recorded = annotations?.[HAS_DATA_ANNOTATION];
  if (recorded === ownerValue(primary)) return undefined;

  const signs = [
    ...(recorded && ownerKeyOf(recorded) === keyOf(primary.metadata)
      ? [`annotation ${HAS_DATA_ANNOTATION}`]
      : []),
    ...(labels?.[VELERO_LABEL] ? [`label ${VELERO_LABEL}`] : []),
  ];
  const { clock, configuration } = context;
  const end = new Date(Date.parse(creationTimestamp) + PATIENCE);
  const left = end.getTime() - clock.date().getTime();
  if (signs.length > 0 && left > 0) {
    internals.runAgainBy(clock.now() + left);
    return (
      `the primary comes from a backup, so its data may still be restored, and is not created anew before ` +
      `${end.toISOString()}. To create it now, remove the primary's ${signs.join(' and ')}`
    );
  }

  // The operator may have no right to change another project's object that it does not finalize.
  const mayRecord =
    configuration.resource.origin === 'own' || finalizers?.includes(configuration.finalizerName);
  if (!mayRecord || internals.isPlan) return undefined;
  await editPrimary(context, ({ metadata }) => {
    metadata.annotations = { ...metadata.annotations, [HAS_DATA_ANNOTATION]: ownerValue(primary) };
  }).catch((error: unknown) => {
    if (![400, 403, 422].some((code) => isApiError(error, code))) throw error;
  });
  return undefined;
}
