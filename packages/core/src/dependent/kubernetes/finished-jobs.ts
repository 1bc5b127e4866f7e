/**
 * Runs a Job with `ttlSecondsAfterFinished` once, although Kubernetes removes it when it has finished.
 *
 * 1. The Job is created with a TTL that never runs out, so it cannot vanish unseen while no operator is running.
 * 2. Once it has finished, its outcome and a digest of its spec are recorded in an annotation on the primary.
 * 3. Only then does it get its real TTL. Kubernetes counts that from the Job's end, so it is removed no later.
 * 4. While the Job is absent and its desired spec has the recorded digest, the record stands in for it. For a
 *    create-only Job it does so whatever the spec is.
 */
import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import type { WorkflowStep } from '../../api/dependent.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { isApiError, isObjectNotFound } from '../../client/errors.ts';
import { getCondition } from '../../resource/conditions.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { FINISHED_JOBS_ANNOTATION, JOB_SPEC_ANNOTATION } from '../../resource/stored-names.ts';
import { field, jsonEqual } from '../../util/json.ts';
import { isBeingDeleted, type DependentScope } from './dependent-source.ts';
import { digest, type DesiredObject } from './desired-object.ts';
import { readField, withField } from './field-paths.ts';
import { objectClientOf } from './object-client.ts';
import { ObjectResult, type ObjectReconciler } from './object-reconciler.ts';
import { editPrimary, newestPrimary } from './primary-records.ts';
import { readInputs, withRolloutAnnotation } from './rollout.ts';

const TTL = ['spec', 'ttlSecondsAfterFinished'];
const SPEC_DIGEST = ['metadata', 'annotations', JOB_SPEC_ANNOTATION];
/** The largest TTL that the server accepts, which is 68 years. */
const ENDLESS_TTL = 2 ** 31 - 1;

const recordSchema = z.object({
  /** The dependent, as `<name>@<field manager>`. */
  by: z.string(),
  /** Set if that dependent is in the managed workflow. One that `reconcile` calls may be in use although no run shows it. */
  managed: z.boolean().optional(),
  spec: z.string(),
  outcome: z.enum(['Complete', 'Failed']),
  succeeded: z.number().optional(),
  failed: z.number().optional(),
});
type JobRecord = z.output<typeof recordSchema>;
/** By the Job's key, which in a fleet is followed by ` in <member>`. */
type JobRecords = Record<string, JobRecord | undefined>;

/** Whether the kind is Kubernetes' own Job. */
export function isJobType({ group, kind }: ResourceType): boolean {
  return kind === 'Job' && group === 'batch';
}

/** Reconciles one object. Anything but a Job is simply passed on to the reconciler. */
export function reconcileObject<T extends KubernetesObject, P extends KubernetesObject>(
  reconciler: ObjectReconciler<T, P>,
  desired: DesiredObject,
  step: WorkflowStep | undefined,
): Promise<ObjectResult<T>> {
  const { isUnitRun } = internalsOf(reconciler.scope.context);
  if (!isJobType(desired.settings.type) || desired.waitingFor !== undefined || isUnitRun)
    return reconciler.reconcile(desired, step);
  if (typeof readField(desired.manifest, TTL) === 'number') return reconcileJob(reconciler, desired, step);
  // A Job that has lost its TTL stays, and so needs no record.
  return reconciler.reconcile(desired, step).then(async (result) => {
    await forgetJobs(reconciler.scope, (key) => key !== desired.key);
    return result;
  });
}

/** Drops the records of the dependent's Jobs that are no longer wanted, so that they run if they are wanted again. */
export async function forgetJobs<T extends KubernetesObject, P extends KubernetesObject>(
  scope: DependentScope<T, P>,
  isDesired: (key: string) => boolean,
): Promise<void> {
  if (!isJobType(scope.source.resourceType) || scope.primary.metadata.deletionTimestamp) return;
  if (newestPrimary(scope.context).metadata.annotations?.[FINISHED_JOBS_ANNOTATION] === undefined) return;
  await editRecords(scope.context, (records) => {
    for (const [key, record] of Object.entries(records))
      if (record?.by === authorOf(scope) && !isDesired(key.replace(/ in .*/, ''))) records[key] = undefined;
  });
}

/**
 * Drops the records of the managed workflow's dependents that this release no longer has. The whole workflow must have
 * run first, so that a renamed dependent has taken its records over.
 */
export async function forgetJobsOfRemovedDependents<P extends KubernetesObject>(
  context: Context<P>,
  isKnown: (dependent: string) => boolean,
): Promise<void> {
  const { annotations, deletionTimestamp } = context.getPrimaryResource().metadata;
  const { primaryState } = internalsOf(context);
  if (!annotations?.[FINISHED_JOBS_ANNOTATION] || deletionTimestamp || primaryState.areJobRecordsTidy) return;
  const suffix = `@${context.configuration.fieldManager}`;
  try {
    await editRecords(context, (records) => {
      for (const [key, record] of Object.entries(records))
        if (record?.managed && record.by.endsWith(suffix) && !isKnown(record.by.slice(0, -suffix.length)))
          records[key] = undefined;
    });
  } catch (error) {
    // Generated RBAC may have lost `patch` on the primary together with the dependent. A record that stays is harmless.
    if (!isApiError(error, 403) && !isObjectNotFound(error)) throw error;
  }
  primaryState.areJobRecordsTidy = true;
}

async function reconcileJob<T extends KubernetesObject, P extends KubernetesObject>(
  reconciler: ObjectReconciler<T, P>,
  desired: DesiredObject,
  step: WorkflowStep | undefined,
): Promise<ObjectResult<T>> {
  const { scope } = reconciler;
  const { context, source, primary, options } = scope;
  const { key } = desired;
  const entry = source.entry(key);
  const stored = entry && !isBeingDeleted(entry) ? entry.read() : undefined;
  const spec = specDigestOf(scope, desired) ?? (readField(stored, SPEC_DIGEST) as string | undefined);
  if (spec === undefined) return reconciler.reconcile(desired, step);

  const author = { by: authorOf(scope), managed: step?.isManaged || undefined };
  const recordKey = context.member ? `${key} in ${context.member.name}` : key;
  let record = recordsOn(newestPrimary(context))[recordKey];
  const isCurrent = (found: JobRecord | undefined): found is JobRecord =>
    found !== undefined && (found.spec === spec || options.createOnly === true);
  if (!stored) {
    // A new leader's cache may lack the record although its cache of Jobs already shows the removal.
    if (!isCurrent(record))
      record = recordsOn(await context.client.get(context.configuration.resource, primary))[recordKey];
    if (isCurrent(record)) {
      const removed = standIn(desired, record, options.createOnly) as T;
      // A renamed dependent takes the record over, or it would be dropped as that of a removed one.
      if (record.by !== author.by || record.managed !== author.managed)
        await editRecords(
          context,
          (records) => void (records[recordKey] &&= { ...records[recordKey], ...author }),
        );
      return new ObjectResult('unchanged', { read: () => removed });
    }
  }

  const ttl = readField(desired.manifest, TTL) as number;
  const reconcileWith = (seconds: number): Promise<ObjectResult<T>> => {
    const manifest = withField(withField(desired.manifest, SPEC_DIGEST, spec), TTL, seconds);
    return reconciler.reconcile(reconciler.toDesired(manifest), step);
  };
  const isRecorded = isCurrent(record) && outcomeOf(stored) !== undefined;
  const result = await reconcileWith(isRecorded ? ttl : ENDLESS_TTL);
  const job = result.resource;
  if (!job || result.waitingFor !== undefined) return result;

  const outcome = outcomeOf(job);
  await editRecords(context, (records) => {
    records[recordKey] = outcome && {
      ...author,
      // A create-only Job may have run with an earlier spec than is desired now.
      spec: (readField(job, SPEC_DIGEST) as string | undefined) ?? spec,
      outcome,
      succeeded: readField(job, ['status', 'succeeded']) as number | undefined,
      failed: readField(job, ['status', 'failed']) as number | undefined,
    };
  });
  if (!outcome || readField(job, TTL) !== ENDLESS_TTL || ttl === ENDLESS_TTL) return result;
  if (!options.createOnly && !options.match) return reconcileWith(ttl);
  // No apply would follow for these.
  const patched = await objectClientOf(options, context).edit(source.resourceType, job, (current) => {
    Object.assign(field(current, 'spec') as object, { ttlSecondsAfterFinished: ttl });
  });
  return new ObjectResult('updated', { read: () => patched }, { before: { read: () => job } });
}

/** What decides whether the Job runs again. It is unknown while an input of `rollOnChange` is not ready. */
function specDigestOf<T extends KubernetesObject, P extends KubernetesObject>(
  { options, context }: DependentScope<T, P>,
  { enforced }: DesiredObject,
): string | undefined {
  const job = withField(enforced, TTL, undefined);
  if (!options.rollOnChange) return digest([field(job, 'spec')]);
  const inputs = readInputs(options.rollOnChange, context);
  if ('unsettled' in inputs) return undefined;
  // The pod template's annotation follows a Secret's version, and only an existing Job can keep an earlier one.
  const content = inputs.versioned?.key ?? inputs.annotation;
  return digest([field(withRolloutAnnotation(job, content), 'spec')]);
}

function outcomeOf(job: KubernetesObject | undefined): JobRecord['outcome'] | undefined {
  return recordSchema.shape.outcome.options.find((type) => job && getCondition(job, type)?.status === 'True');
}

/** The removed Job as conditions and the workflow's result see it. */
function standIn(
  desired: DesiredObject,
  { outcome, succeeded, failed }: JobRecord,
  isCreateOnly = false,
): KubernetesObject {
  const message =
    outcome === 'Failed'
      ? `the Job has been removed since. To run it again, ${isCreateOnly ? '' : 'change its spec, or '}remove "${desired.key}" ` +
        `from the annotation ${FINISHED_JOBS_ANNOTATION}`
      : undefined;
  const status = { succeeded, failed, conditions: [{ type: outcome, status: 'True', message }] };
  return withField(desired.toObject(), ['status'], status);
}

function authorOf<T extends KubernetesObject, P extends KubernetesObject>({
  source,
  context,
}: DependentScope<T, P>): string {
  return `${source.name}@${context.configuration.fieldManager}`;
}

function recordsOn(primary: KubernetesObject | undefined): JobRecords {
  const text = primary?.metadata.annotations?.[FINISHED_JOBS_ANNOTATION];
  try {
    return text ? z.record(z.string(), recordSchema).parse(JSON.parse(text)) : {};
  } catch (cause) {
    // Taking it for empty would run every Job again.
    throw new Error(
      `The annotation ${FINISHED_JOBS_ANNOTATION} is damaged. Correct it, or remove it to run the Jobs again.`,
      { cause },
    );
  }
}

/** Sends nothing if the records stay as they are. */
async function editRecords<P extends KubernetesObject>(
  context: Context<P>,
  change: (records: JobRecords) => void,
): Promise<void> {
  await editPrimary(context, (primary) => {
    const records = recordsOn(primary);
    change(records);
    const text = JSON.stringify(records);
    if (jsonEqual(JSON.parse(text), recordsOn(primary))) return;
    const annotations = (primary.metadata.annotations ??= {});
    if (text === '{}') delete annotations[FINISHED_JOBS_ANNOTATION];
    else annotations[FINISHED_JOBS_ANNOTATION] = text;
  });
}
