/** Reads and writes the annotations in which dependents keep records on their primary. */
import type { Context } from '../../api/context.ts';
import { internalsOf } from '../../api/run-internals.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import {
  FINISHED_JOBS_ANNOTATION,
  HAS_DATA_ANNOTATION,
  IN_USE_FINALIZER_PREFIX,
  MANIFEST_KINDS_ANNOTATION,
  MEMBERS_ANNOTATION,
} from '../../resource/stored-names.ts';
import { withField } from './field-paths.ts';

const RECORDS = [
  HAS_DATA_ANNOTATION,
  FINISHED_JOBS_ANNOTATION,
  MANIFEST_KINDS_ANNOTATION,
  MEMBERS_ANNOTATION,
];

const isRecord = (key: string): boolean => RECORDS.includes(key) || key.startsWith(IN_USE_FINALIZER_PREFIX);

/** The primary as `desired` gets it. If our records reached a pod template, each finished Job or new member would change it. */
export function withoutRecords<P extends KubernetesObject>(primary: P): P {
  const { annotations } = primary.metadata;
  if (!annotations || !Object.keys(annotations).some(isRecord)) return primary;
  const others = Object.fromEntries(Object.entries(annotations).filter(([key]) => !isRecord(key)));
  return withField(primary, ['metadata', 'annotations'], Object.keys(others).length > 0 ? others : undefined);
}

/** Unlike the run's copy, the cache shows what this run has recorded so far. */
export function newestPrimary<P extends KubernetesObject>(context: Context<P>): P {
  const primary = context.getPrimaryResource();
  const cached = context.primaryCache.get(primary.metadata);
  return cached && cached.metadata.uid === primary.metadata.uid ? cached : primary;
}

/**
 * Changes the primary, and sends nothing if it stays as it is. The changes that come up during one write share the next,
 * because dependents and the members of a fleet run side by side, and would otherwise keep conflicting with each other.
 */
export function editPrimary<P extends KubernetesObject>(
  context: Context<P>,
  change: (primary: KubernetesObject) => void,
): Promise<void> {
  const { primaryEdits: edits, isPlan, member } = internalsOf(context);
  // One member's dry run cannot build on that of another.
  if (isPlan && member) return Promise.resolve();
  if (!edits.waiting) {
    const changes = (edits.waiting = [] as (typeof change)[]);
    const write = async (): Promise<void> => {
      edits.waiting = undefined;
      await internalsOf(context).client.edit(
        context.configuration.resource,
        newestPrimary(context),
        (primary) => {
          for (const each of changes) each(primary);
        },
      );
    };
    edits.lastWrite = edits.lastWrite.then(write, write);
  }
  edits.waiting.push(change);
  return edits.lastWrite;
}
