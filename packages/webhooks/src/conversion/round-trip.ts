import type { KubernetesObject, Manifest, ResourceType } from '@steersman/core';
import { changesBetween, jsonCopy, parseObject, toError, valueAt } from '@steersman/core/extension';
import type { Conversion } from './conversion.ts';

/**
 * For tests: takes each sample to every other version and back, with no cluster. At each stop the object is checked,
 * defaulted and stripped of unknown fields by that version's schemas.
 *
 * @throws Error that names the versions and fields, if a sample comes back changed or is invalid on the way, or if
 * a conversion function fails on the empty object that a server-side apply sends.
 */
export function assertRoundTrip<Input extends KubernetesObject>(
  conversion: Pick<Conversion, 'versions' | 'convert'>,
  type: ResourceType<KubernetesObject, Input>,
  samples: readonly Manifest<NoInfer<Input>>[],
): void {
  const others = conversion.versions.filter(({ id }) => id !== type.id);
  if (samples.length === 0 || others.length === 0)
    throw new Error('assertRoundTrip() needs a sample, and a conversion with a spoke.');
  const { apiVersion, kind } = type;
  for (const [index, sample] of samples.entries()) {
    const metadata = { name: `sample-${index}`, ...sample.metadata };
    const start = asStored(type, { ...sample, apiVersion, kind, metadata });
    for (const other of others) {
      const back = asStored(
        type,
        conversion.convert(asStored(other, conversion.convert(start, other)), type),
      );
      const changes = changesBetween(start, back).map(
        ({ path, value }) =>
          `  ${path.join('.')}: ${JSON.stringify(valueAt(start, path))} became ${JSON.stringify(value)}`,
      );
      if (changes.length > 0) {
        const way = `${type.version} to ${other.version} and back`;
        throw new Error(
          `${kind} "${metadata.name}" is changed by the conversion from ${way}:\n${changes.join('\n')}`,
        );
      }
    }
  }
  try {
    for (const other of others) conversion.convert({ apiVersion, kind, metadata: { name: 'empty' } }, other);
  } catch (cause) {
    throw new Error(
      `${toError(cause).message}\nA server-side apply converts such objects, whose required fields are '', 0 or [].`,
      { cause },
    );
  }
}

function asStored(type: ResourceType, given: KubernetesObject): KubernetesObject {
  const { object, problem } = parseObject(type, jsonCopy(given));
  if (problem)
    throw new Error(`${type.kind} "${given.metadata.name}" is invalid in ${type.version}: ${problem}`);
  return object;
}
