import { createHmac } from 'node:crypto';
import type { Context } from '../../api/context.ts';
import type { SecondarySource } from '../../api/event-source.ts';
import { internalsOf } from '../../api/run-internals.ts';
import type { DependentResult } from '../../api/workflow.ts';
import { keyOf, type KubernetesObject } from '../../resource/object.ts';
import { PARTIAL_MARK, reductionOf } from '../../resource/partial-copy.ts';
import {
  CONTENT_VERSION_ANNOTATION,
  INPUTS_KEY_ANNOTATION,
  ROLLOUT_ANNOTATION,
} from '../../resource/stored-names.ts';
import { ConfigurationError } from '../../util/errors.ts';
import { field, isJsonObject, jsonEqual, type Path } from '../../util/json.ts';
import { KubernetesDependentSource, type DependentEntry } from './dependent-source.ts';
import { digest } from './desired-object.ts';
import { ownsField, readField, withField } from './field-paths.ts';

/** What is known of a workload's inputs. */
export interface InputDigests {
  /** The annotation for pods that start with these inputs. */
  readonly annotation: string;
  /** Present if `annotation` follows the version of some input, and so changes with more than the content. */
  readonly versioned?: {
    /** A digest of the content of the inputs, and of each Secret's key. It is never stored. */
    readonly key: string;
    /** What `annotation` was before we changed the inputs' metadata. */
    readonly earlierAnnotation: string;
  };
}

/** The digests of a workload's inputs, or the name of one that this run could not bring in order. */
export type Inputs = InputDigests | { readonly unsettled: string };

/** The values of a workload's `steersman.dev/inputs` annotation and of its `steersman.dev/inputs-check` label. */
export interface RolloutMetadata {
  readonly annotation: unknown;
  readonly check?: string | undefined;
}

const TEMPLATE_PATHS = [
  ['spec', 'template'],
  ['spec', 'jobTemplate', 'spec', 'template'],
];

/** Reads the inputs that `rollOnChange` names. */
export function readInputs<P extends KubernetesObject>(
  sources: readonly SecondarySource<KubernetesObject, P>[],
  context: Context<P>,
): Inputs {
  const present: SecondarySource<KubernetesObject, P>[] = [];
  for (const from of sources) {
    const result = internalsOf(context).runState.results.get(from);
    if (result && isUnsettled(result)) return { unsettled: result.name };
    // One that is no longer wanted is deleted only later in the run. It counts as gone, so that the pods roll once.
    if (result?.state !== 'absent' && result?.state !== 'inactive') present.push(from);
  }
  const compute = (): InputDigests =>
    digestsOf(present.flatMap((from) => context.getSecondaryResources(from)));

  const caches = present.map((from) => from.name !== undefined && context.eventSources.get(from.name));
  if (!caches.every((cache) => cache instanceof KubernetesDependentSource)) return compute();
  const entries = caches.flatMap((cache) => cache.current(context.getPrimaryResource()));
  const [first] = entries;
  if (!first) return compute();
  const versions = entries.map(({ uid, resourceVersion }) => `${uid} ${resourceVersion}`).join();
  const { extracted } = first;
  if (extracted.inputDigests?.versions !== versions)
    extracted.inputDigests = { versions, digests: compute() };
  return extracted.inputDigests.digests;
}

/**
 * The annotation for pods that start with these inputs, whatever their order. Anyone who can see a pod could test
 * guesses against a hash of a Secret's values, so its version stands in for them.
 */
export function digestOfInputs(
  inputs: readonly KubernetesObject[],
  versionOf = ({ metadata }: KubernetesObject) => metadata.resourceVersion,
): string {
  return digestByInput(inputs, (input) =>
    isDigestedByVersion(input)
      ? [input.metadata.uid, versionOf(input)]
      : ['data', 'binaryData', 'spec'].map((key) => field(input, key)),
  );
}

/** All that {@link rolloutMetadataFor} needs to know of these inputs. */
export function digestsOf(inputs: readonly KubernetesObject[]): InputDigests {
  const annotation = digestOfInputs(inputs);
  if (!inputs.some(isDigestedByVersion)) return { annotation };
  const key = digestByInput(inputs, (input) =>
    isDigestedByVersion(input) ? [secretKeyOf(input), contentOf(input)] : digestOfInputs([input]),
  );
  const earlierAnnotation = digestOfInputs(
    inputs,
    ({ metadata }) => metadata.annotations?.[CONTENT_VERSION_ANNOTATION] || metadata.resourceVersion,
  );
  return { annotation, versioned: { key, earlierAnnotation } };
}

/**
 * The annotation and label that a workload should have. It keeps its annotation while its check label fits the content of the
 * inputs. No one can test guesses against that check without each Secret's key, which is random.
 */
export function rolloutMetadataFor(
  { annotation: newAnnotation, versioned }: InputDigests,
  workload: DependentEntry<KubernetesObject> | undefined,
): RolloutMetadata {
  if (!versioned) return { annotation: newAnnotation };
  const withCheck = (annotation: string): RolloutMetadata => ({
    annotation,
    check: `1.${annotation}.${createHmac('sha256', versioned.key).update(annotation).digest('hex').slice(0, 32)}`,
  });
  const storedCheck = workload?.extracted.inputsCheck;
  if (storedCheck !== undefined) {
    const kept = withCheck(storedCheck.split('.')[1] ?? '');
    return kept.check === storedCheck ? kept : withCheck(newAnnotation);
  }
  // Release 0.1.0 wrote no check, so only the versions show that its annotation is still right.
  const isCurrent = workload && rolloutMetadataOn(workload).annotation === versioned.earlierAnnotation;
  return withCheck(isCurrent ? versioned.earlierAnnotation : newAnnotation);
}

/** The annotation and label that a stored workload has. */
export function rolloutMetadataOn(workload: DependentEntry<KubernetesObject>): RolloutMetadata {
  const object = workload.read();
  // An object that a unit test gives may have no spec.
  const path = annotationPathOf(object);
  return { annotation: path && readField(object, path), check: workload.extracted.inputsCheck };
}

/** A copy of a workload with the value in its pod template. */
export function withRolloutAnnotation<D>(desired: D, value: unknown): D {
  if (!isJsonObject(desired)) return desired;
  const path = annotationPathOf(desired);
  if (path) return withField(desired, path, value);
  throw new ConfigurationError(
    '"rollOnChange" needs a pod template at spec.template, or a Pod, and desired() returned neither.',
  );
}

function annotationPathOf(workload: object): Path | undefined {
  const isPod = Array.isArray(readField(workload, ['spec', 'containers']));
  const template = TEMPLATE_PATHS.find((path) => isJsonObject(readField(workload, path))) ?? (isPod && []);
  return template ? [...template, 'metadata', 'annotations', ROLLOUT_ANNOTATION] : undefined;
}

/** An input that was written, and only fails its ready postcondition, has its final content. */
function isUnsettled(result: DependentResult): boolean {
  if (result.state === 'waiting')
    return !result.conditions.readyPostcondition || result.resource === undefined;
  return result.state === 'failed' || result.state === 'blocked';
}

function digestByInput(
  inputs: readonly KubernetesObject[],
  valueOf: (input: KubernetesObject) => unknown,
): string {
  return digest(
    Object.fromEntries(inputs.map((input) => [`${input.kind} ${keyOf(input.metadata)}`, valueOf(input)])),
  );
}

/** Something random that only the readers of a Secret know (`inputs-key.ts`). Other kinds have nothing to hide. */
function secretKeyOf({ kind, metadata }: KubernetesObject): string | undefined {
  return kind === 'Secret' ? metadata.annotations?.[INPUTS_KEY_ANNOTATION] || metadata.uid : undefined;
}

const NOT_CONTENT = new Set(['apiVersion', 'kind', 'metadata', 'status', 'type', 'immutable', PARTIAL_MARK]);

/** A source that keeps none of an object's content cannot tell what has changed, so every version counts as new. */
function contentOf(input: KubernetesObject): unknown {
  const fields = Object.entries(input).filter(([key]) => !NOT_CONTENT.has(key));
  return fields.length === 0 && reductionOf(input)
    ? input.metadata.resourceVersion
    : Object.fromEntries(fields);
}

/** Whether an input's version stands in for its content in a pod template's annotation. */
function isDigestedByVersion(input: KubernetesObject): boolean {
  return (
    input.kind === 'Secret' || ['data', 'binaryData', 'spec'].every((key) => field(input, key) === undefined)
  );
}

/**
 * The annotation to send with a write that leaves the object's content as it is, if its kind needs one.
 *
 * Release 0.1.0 annotated pods with a digest of their Secrets' versions alone. Suppose that we change only a Secret's
 * metadata before its workloads have their check label. Its earlier version is then the one proof that those pods are
 * up to date, so the same write records that version on the Secret.
 */
export function contentVersionOf(object: KubernetesObject): Record<string, string> | undefined {
  if (!['Secret', 'ConfigMap'].includes(object.kind) || !isDigestedByVersion(object)) return undefined;
  const { annotations, resourceVersion = '' } = object.metadata;
  return { [CONTENT_VERSION_ANNOTATION]: annotations?.[CONTENT_VERSION_ANNOTATION] || resourceVersion };
}

/** Whether applying `body` changes a Secret's or a ConfigMap's data. `ours` is what our applies own of the object. */
export function changesData(body: object, object: KubernetesObject, ours: unknown): boolean {
  return ['data', 'binaryData'].some((name) => {
    const [sent, stored] = [field(body, name) ?? {}, field(object, name) ?? {}];
    return [...Object.keys(sent), ...Object.keys(stored)].some((key) =>
      field(sent, key) === undefined
        ? ownsField(ours, [name, key])
        : !jsonEqual(field(sent, key), field(stored, key)),
    );
  });
}
