import { createHmac } from 'node:crypto';
import type { Context } from '../../api/context.ts';
import type { SecondarySource } from '../../api/event-source.ts';
import type { DependentResult } from '../../api/workflow.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { ConfigurationError } from '../../util/errors.ts';
import { field, isJsonObject, type Path } from '../../util/json.ts';
import { keyOf, type KubernetesObject } from '../../resource/object.ts';
import { PARTIAL_MARK, reductionOf } from '../../resource/partial-copy.ts';
import { CONTENT_VERSION_ANNOTATION, ROLLOUT_ANNOTATION } from '../../resource/stored-names.ts';
import { isStampedByVersion } from './content-version.ts';
import type { ManagedEntry } from './facts.ts';
import { readField, withField } from './field-paths.ts';
import { ManagedSource } from './managed-source.ts';
import { digest } from './stamping.ts';

/** What is known of a workload's inputs. */
export interface InputDigests {
  /** The annotation for pods that start with these inputs. */
  readonly stamp: string;
  /** Present if `stamp` follows the version of some input, and so changes with more than the content. */
  readonly versioned?: {
    /** Stands for the content and the UIDs of the inputs. It is never stored. */
    readonly key: string;
    /** What `stamp` was before we changed the inputs' metadata. */
    readonly earlierStamp: string;
  };
}

/** The digests of a workload's inputs, or the name of one that this run could not bring in order. */
export type Inputs = InputDigests | { readonly unsettled: string };

/** The values of a workload's `steersman.dev/inputs` annotation and of its `steersman.dev/inputs-check` label. */
export interface RolloutMarks {
  readonly stamp: unknown;
  readonly check?: string | undefined;
}

const TEMPLATE_PATHS = [
  ['spec', 'template'],
  ['spec', 'jobTemplate', 'spec', 'template'],
];

/** By the first input's cache entry, which never changes. `versions` names all the inputs that were digested. */
const knownDigests = new WeakMap<object, { readonly versions: string; readonly digests: InputDigests }>();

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
  if (!caches.every((cache) => cache instanceof ManagedSource)) return compute();
  const entries = caches.flatMap((cache) => cache.current(context.getPrimaryResource()));
  const [first] = entries;
  if (!first) return compute();
  const versions = entries.map(({ uid, resourceVersion }) => `${uid} ${resourceVersion}`).join();
  let known = knownDigests.get(first);
  if (known?.versions !== versions) knownDigests.set(first, (known = { versions, digests: compute() }));
  return known.digests;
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
    isStampedByVersion(input)
      ? [input.metadata.uid, versionOf(input)]
      : ['data', 'binaryData', 'spec'].map((key) => field(input, key)),
  );
}

/** All that {@link marksFor} needs to know of these inputs. */
export function digestsOf(inputs: readonly KubernetesObject[]): InputDigests {
  const stamp = digestOfInputs(inputs);
  if (!inputs.some(isStampedByVersion)) return { stamp };
  const key = digestByInput(inputs, (input) =>
    isStampedByVersion(input) ? [input.metadata.uid, contentOf(input)] : digestOfInputs([input]),
  );
  const earlierStamp = digestOfInputs(
    inputs,
    ({ metadata }) => metadata.annotations?.[CONTENT_VERSION_ANNOTATION] || metadata.resourceVersion,
  );
  return { stamp, versioned: { key, earlierStamp } };
}

/**
 * The marks that a workload should have. It keeps its annotation for as long as its check fits the content of the
 * inputs. No one can test guesses against that check without each Secret's UID, which is random.
 */
export function marksFor(
  { stamp: newStamp, versioned }: InputDigests,
  workload: ManagedEntry<KubernetesObject> | undefined,
): RolloutMarks {
  if (!versioned) return { stamp: newStamp };
  const marksOf = (stamp: string): RolloutMarks => ({
    stamp,
    check: `1.${stamp}.${createHmac('sha256', versioned.key).update(stamp).digest('hex').slice(0, 32)}`,
  });
  const storedCheck = workload?.summary.inputsCheck;
  if (storedCheck !== undefined) {
    const kept = marksOf(storedCheck.split('.')[1] ?? '');
    return kept.check === storedCheck ? kept : marksOf(newStamp);
  }
  // Release 0.1.0 wrote no check, so only the versions show that its annotation is still right.
  const isCurrent = workload && marksOn(workload).stamp === versioned.earlierStamp;
  return marksOf(isCurrent ? versioned.earlierStamp : newStamp);
}

/** The marks that a stored workload has. */
export function marksOn(workload: ManagedEntry<KubernetesObject>): RolloutMarks {
  const object = workload.read();
  return { stamp: readField(object, stampPathOf(object)), check: workload.summary.inputsCheck };
}

/** A copy of a workload with the value in its pod template. */
export function withRolloutStamp<D>(desired: D, value: unknown): D {
  return isJsonObject(desired) ? withField(desired, stampPathOf(desired), value) : desired;
}

function stampPathOf(workload: object): Path {
  const template = TEMPLATE_PATHS.find((path) => isJsonObject(readField(workload, path)));
  if (template) return [...template, 'metadata', 'annotations', ROLLOUT_ANNOTATION];
  throw new ConfigurationError(
    '"rollOnChange" needs a pod template at spec.template, and desired() returned none.',
  );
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

const NOT_CONTENT = new Set(['apiVersion', 'kind', 'metadata', 'status', 'type', 'immutable', PARTIAL_MARK]);

/** A source that keeps none of an object's content cannot tell what has changed, so every version counts as new. */
function contentOf(input: KubernetesObject): unknown {
  const fields = Object.entries(input).filter(([key]) => !NOT_CONTENT.has(key));
  return fields.length === 0 && reductionOf(input)
    ? input.metadata.resourceVersion
    : Object.fromEntries(fields);
}
