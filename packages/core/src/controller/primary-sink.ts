import type { Partition } from '../api/partition.ts';
import type { CacheEntry } from '../cache/entry.ts';
import type { EventProcessor } from './queue/event-processor.ts';
import { Priority } from './queue/fair-queue.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { PrimarySink } from '../source/primary-source.ts';

/** Passes on the events of those primaries that this replica works on. */
export function sinkInto<P extends KubernetesObject>(
  processor: EventProcessor<CacheEntry<P>>,
  partition: Partition,
): PrimarySink<P> {
  return {
    changed: ({ key, uid, unobserved, marked }, trigger) => {
      if (!partition.owns(key)) return;
      const atStartup = unobserved || marked ? Priority.unobserved : Priority.backlog;
      processor.primaryChanged(key, uid, trigger, trigger.reason === 'startup' ? atStartup : Priority.change);
    },
    deleted: (entry, isUnknown, onDone) => {
      if (partition.owns(entry.key)) processor.primaryDeleted(entry.key, entry.uid, entry, isUnknown, onDone);
      else onDone?.();
    },
    forget: ({ key, uid }) => processor.forget(key, uid),
  };
}
