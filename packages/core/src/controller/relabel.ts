import type { EventSource, EventSourceContext } from '../api/event-source.ts';
import type { Partition } from '../api/partition.ts';
import { isObjectNotFound } from '../client/errors.ts';
import { contentVersionOf } from '../dependent/kubernetes/rollout.ts';
import { objectSourceOf } from '../dependent/object-source.ts';
import { isOutdated } from '../dependent/kubernetes/refusals.ts';
import { asAccount } from '../dependent/kubernetes/object-client.ts';
import { ownerValue } from '../dependent/kubernetes/owner.ts';
import type { Run } from './queue/run.ts';
import { toError } from '../util/errors.ts';
import { idOf, type KubernetesObject } from '../resource/object.ts';
import { parseObject } from '../resource/parse.ts';
import { OWNER_SHARD_LABEL_PREFIX } from '../resource/stored-names.ts';

type Labels = Readonly<Record<string, string>>;

/**
 * After a run, corrects the shard label of each object that is stored for its primary. An ordinary dependent has got
 * its label with the run's own write. This reaches the rest: state objects, objects that are created only once, kept
 * though no longer desired, or behind a dependent that is not ready. With a wrong label, every replica caches them.
 *
 * It never rejects, and sends nothing if the labels are right.
 */
export async function relabelStoredObjects<P extends KubernetesObject>(
  run: Run<unknown>,
  sources: readonly EventSource<P>[],
  partition: Partition,
  { client: operator, log, primaryCache, configuration }: EventSourceContext<P>,
): Promise<void> {
  const owner = ownerValue({ metadata: { ...idOf(run.key), uid: run.uid } } as KubernetesObject);
  const wanted = partition.labelsFor(run.key);
  for (const declared of sources) {
    const source = objectSourceOf<P>(declared);
    if (!source) continue;
    for (const entry of source.ownedBy(owner)) {
      const { key, uid, marked, extracted } = entry;
      const labels = labelPatch(extracted.labels, wanted);
      if (!labels || marked || extracted.deletion) continue;
      if (run.abortReason || !partition.owns(run.key)) return;
      // A new label must not restart the pods that use a Secret. The annotation is true only of this very version.
      const annotations = source === declared ? contentVersionOf(entry.read()) : undefined;
      const metadata = { uid, labels, annotations, resourceVersion: annotations && entry.resourceVersion };
      try {
        const primary = primaryCache.get(idOf(run.key));
        if (!primary) return;
        const client = asAccount(
          operator,
          source.options,
          parseObject(configuration.resource, primary).object,
        );
        await client.patch<KubernetesObject>(source.resourceType, idOf(key), { metadata });
      } catch (error) {
        if (isObjectNotFound(error) || isOutdated(error)) continue;
        const message = `${source.describe(key)} keeps an outdated shard label until its primary's next run`;
        log.warn({ err: toError(error), resource: run.key }, message);
        break;
      }
    }
  }
}

/** The merge patch that leaves exactly the wanted shard label, or nothing if it is there already. */
function labelPatch(actual: Labels, wanted: Labels | undefined): Record<string, string | null> | undefined {
  let patch: Record<string, string | null> | undefined;
  for (const label in actual) {
    if (label.startsWith(OWNER_SHARD_LABEL_PREFIX) && !wanted?.[label]) (patch ??= {})[label] = null;
  }
  for (const label in wanted)
    if (actual[label] !== wanted[label]) (patch ??= {})[label] = wanted[label] ?? null;
  return patch;
}
