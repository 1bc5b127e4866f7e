import { ConfigurationError } from '../resource/errors.ts';
import { field, isJsonObject } from '../resource/json.ts';
import { keyOf, type KubernetesObject } from '../resource/object.ts';
import { ROLLOUT_ANNOTATION } from '../resource/stamp.ts';
import { readField, withField } from './field-paths.ts';
import { digest } from './stamping.ts';

const TEMPLATE_PATHS = [
  ['spec', 'template'],
  ['spec', 'jobTemplate', 'spec', 'template'],
];

/** A copy of a workload whose pod template changes whenever the content of one of `inputs` does. */
export function withRolloutStamp<D>(desired: D, inputs: readonly KubernetesObject[]): D {
  if (!isJsonObject(desired)) return desired;
  const template = TEMPLATE_PATHS.find((path) => isJsonObject(readField(desired, path)));
  if (!template)
    throw new ConfigurationError(
      '"rollOnChange" needs a pod template at spec.template, and desired() returned none.',
    );
  const contents = Object.fromEntries(
    inputs.map((input) => [`${input.kind} ${keyOf(input.metadata)}`, contentOf(input)]),
  );
  return withField(desired, [...template, 'metadata', 'annotations', ROLLOUT_ANNOTATION], digest(contents));
}

/** Anyone who can see a pod could test guesses against a hash of a Secret's values, so its version stands in for them. */
function contentOf(input: KubernetesObject): unknown {
  const content = ['data', 'binaryData', 'spec'].map((key) => field(input, key));
  const isSecret = input.kind === 'Secret';
  return isSecret || content.every((part) => part === undefined)
    ? [input.metadata.uid, input.metadata.resourceVersion]
    : content;
}
