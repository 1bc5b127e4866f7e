import type { Context } from '../api/context.ts';
import type { SecondarySource } from '../api/event-source.ts';
import type { DependentResult } from '../api/workflow.ts';
import { ConfigurationError } from '../resource/errors.ts';
import { field, isJsonObject, type Path } from '../resource/json.ts';
import { keyOf, type KubernetesObject } from '../resource/object.ts';
import { ROLLOUT_ANNOTATION } from '../resource/stamp.ts';
import { readField, withField } from './field-paths.ts';
import { ManagedSource } from './managed-source.ts';
import { digest } from './stamping.ts';

/** What stands for the content of a workload's inputs, or the name of one that this run could not bring in order. */
export type Inputs = { readonly digest: string } | { readonly unsettled: string };

const TEMPLATE_PATHS = [
  ['spec', 'template'],
  ['spec', 'jobTemplate', 'spec', 'template'],
];

/** By the first input's cache entry, which never changes. `versions` names all the inputs that were digested. */
const knownDigests = new WeakMap<object, { readonly versions: string; readonly digest: string }>();

/** Reads the inputs that `rollOnChange` names. */
export function readInputs<P extends KubernetesObject>(
  sources: readonly SecondarySource<KubernetesObject, P>[],
  context: Context<P>,
): Inputs {
  const present: SecondarySource<KubernetesObject, P>[] = [];
  for (const from of sources) {
    const result = context.workflow.results.get(from);
    if (result && isUnsettled(result)) return { unsettled: result.name };
    // One that is no longer wanted is deleted only later in the run. It counts as gone, so that the pods roll once.
    if (result?.state !== 'absent' && result?.state !== 'inactive') present.push(from);
  }
  const compute = (): string =>
    digestOfInputs(present.flatMap((from) => context.getSecondaryResources(from)));

  const caches = present.map((from) => from.name !== undefined && context.eventSources.get(from.name));
  if (!caches.every((cache) => cache instanceof ManagedSource)) return { digest: compute() };
  const entries = caches.flatMap((cache) => cache.current(context.getPrimaryResource()));
  const [first] = entries;
  if (!first) return { digest: compute() };
  const versions = entries.map(({ uid, resourceVersion }) => `${uid} ${resourceVersion}`).join();
  let known = knownDigests.get(first);
  if (known?.versions !== versions) knownDigests.set(first, (known = { versions, digest: compute() }));
  return known;
}

/** Stands for the content of these objects, whatever their order. Pods roll if it changes, so it must stay as it is. */
export function digestOfInputs(inputs: readonly KubernetesObject[]): string {
  return digest(
    Object.fromEntries(inputs.map((input) => [`${input.kind} ${keyOf(input.metadata)}`, contentOf(input)])),
  );
}

/** A copy of a workload with the value in its pod template. */
export function withRolloutStamp<D>(desired: D, value: unknown): D {
  return isJsonObject(desired) ? withField(desired, stampPathOf(desired), value) : desired;
}

/** The value in a stored workload's pod template. */
export function rolloutStampOf(workload: KubernetesObject): unknown {
  return readField(workload, stampPathOf(workload));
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

/** Anyone who can see a pod could test guesses against a hash of a Secret's values, so its version stands in for them. */
function contentOf(input: KubernetesObject): unknown {
  const content = ['data', 'binaryData', 'spec'].map((key) => field(input, key));
  const isSecret = input.kind === 'Secret';
  return isSecret || content.every((part) => part === undefined)
    ? [input.metadata.uid, input.metadata.resourceVersion]
    : content;
}
