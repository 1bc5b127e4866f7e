// The client's refusals of writes that would lose data.
import { isDeeperThan, MAX_DEPTH, TOO_DEEP } from '../resource/depth-limit.ts';
import { keyOf, type KubernetesObject } from '../resource/object.ts';
import { checkIsNoPartialCopyOf, checkIsWhole, reductionOf } from '../resource/partial-copy.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { TerminalError } from '../util/errors.ts';
import { roundedIntegersIn } from './json-patch.ts';
import type { JsonPatchOperation, Write } from './write.ts';

/** The options of all writes together, because one object may serve several calls. */
const WRITE_OPTIONS = new Set<string>([
  'subresource',
  'fieldManager',
  'dryRun',
  'always',
  'force',
  'strategic',
  'propagation',
  'uid',
  'resourceVersion',
  'gracePeriodSeconds',
]);

/** If it were ignored, `dryrun` would write, and `propagationPolicy` would delete what was meant to be orphaned. */
export function checkOptionNames(options: object): void {
  const unknown = Object.keys(options).find((name) => !WRITE_OPTIONS.has(name));
  if (unknown === undefined) return;
  throw new TerminalError(
    `The client has no option "${unknown}", and has written nothing. Writes and deletes know these: ${[...WRITE_OPTIONS].join(', ')}.`,
  );
}

/** An update stores the whole object, so it has to be a whole and exact copy of one version. */
export function checkMayReplace(type: ResourceType, object: KubernetesObject): void {
  if (!object.metadata.resourceVersion) {
    throw new TerminalError(
      `update() needs metadata.resourceVersion, or it could undo another writer's change to ${type.kind} ` +
        `"${object.metadata.name}". Pass an object that you have read, or use edit(), patch() or apply().`,
    );
  }
  checkIsWhole('update()', object);
  if (isDeeperThan(object, MAX_DEPTH))
    throw new TerminalError(`update() cannot send ${type.kind} "${object.metadata.name}": ${TOO_DEEP}`);
  if (roundedIntegersIn(object).length > 0) {
    throw new TerminalError(
      `${type.kind} "${object.metadata.name}" holds an integer beyond 2^53, which update() would store rounded. ` +
        `Use edit() or patch().`,
    );
  }
}

/** An apply drops what its manager applied before and now omits, and a patch can replace the whole object. */
export function checkErasesNothing({ verb, type, namespace, name = '', body }: Write): void {
  const key = keyOf({ namespace, name });
  if (verb === 'apply') checkIsNoPartialCopyOf('apply()', body, type.kind, key);
  else if (verb === 'mergePatch' || verb === 'strategicPatch') checkMayMerge('patch()', body, type, key);
  else if (verb === 'jsonPatch') {
    for (const operation of body as JsonPatchOperation[])
      if (operation.path === '' && 'value' in operation) checkIsWhole('patch()', operation.value);
  }
}

/** A merge keeps the fields that a copy lacks, but not the parts that were taken out of its lists and values. */
export function checkMayMerge(action: string, content: unknown, type: ResourceType, key: string): void {
  if (reductionOf(content) !== 'metadataOnly') checkIsNoPartialCopyOf(action, content, type.kind, key);
}
