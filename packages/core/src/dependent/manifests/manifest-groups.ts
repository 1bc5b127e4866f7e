/** Checks what `desired` has returned, and sorts it by kind. It needs no server. */
import type { KubernetesObject, UntypedObject } from '../../resource/object.ts';
import { TerminalError } from '../../util/errors.ts';
import { field, isJsonObject } from '../../util/json.ts';
import { withField } from '../kubernetes/field-paths.ts';
import { builtInKind } from './built-in-kinds.ts';
import { stageOf, versionedKindOf, type KindName } from './kind-order.ts';

/** The manifests of one kind and version, in the order given. */
export interface ManifestGroup extends KindName {
  readonly manifests: UntypedObject[];
}

/** Why the value is not a whole object, and the path at which to look. */
export function problemOf(value: unknown): { path: string[]; problem: string } | undefined {
  if (!isJsonObject(value)) return { path: [], problem: 'is not a Kubernetes object' };
  const rules: [path: string[], given: unknown, pattern: RegExp][] = [
    [['apiVersion'], value['apiVersion'], /^([a-z\d][a-z\d.-]*\/)?[a-z\d-]+$/],
    [['kind'], value['kind'], /^[a-z][a-z\d-]*$/i],
    [['metadata', 'name'], field(value['metadata'], 'name'), /./],
    [['metadata', 'namespace'], field(value['metadata'], 'namespace') ?? '', /^/],
  ];
  for (const [path, given, pattern] of rules) {
    const name = path.join('.');
    if (given === undefined || given === null) return { path, problem: `has no ${name}` };
    if (typeof given !== 'string')
      return { path, problem: `has a ${name} that is not a string. In YAML, put it in quotes` };
    if (!pattern.test(given)) return { path, problem: `has the invalid ${name} ${JSON.stringify(given)}` };
  }
  return undefined;
}

/** The groups, in the order in which they are applied. */
export function groupManifests(returned: unknown): ManifestGroup[] {
  // Taking anything else for an empty list would delete every object.
  if (!Array.isArray(returned))
    throw new TerminalError(
      'desired() must return a list of objects, even if it is empty. parseManifests() makes one of YAML.',
    );
  const groups = new Map<string, ManifestGroup>();
  for (const [index, value] of returned.entries()) {
    const { problem } = problemOf(value) ?? {};
    if (problem) throw new TerminalError(`Object ${index + 1} of desired() ${problem}. Nothing was changed.`);
    const manifest = value as UntypedObject;
    if (isOtherHook(manifest)) continue;
    const { apiVersion, kind } = manifest;
    const group = groups.get(versionedKindOf(manifest)) ?? { apiVersion, kind, manifests: [] };
    groups.set(versionedKindOf(manifest), group);
    group.manifests.push(withoutPlaceholders(manifest));
  }
  const stage = (group: KindName): number => stageOf(group, builtInKind(group) !== undefined);
  return [...groups.values()].toSorted((a, b) => stage(a) - stage(b));
}

/** `helm template` prints a chart's tests too, and the Jobs that uninstall it. Those must not run at an installation. */
function isOtherHook({ metadata }: UntypedObject): boolean {
  const hooks: unknown = metadata.annotations?.['helm.sh/hook'];
  return typeof hooks === 'string' && !/install|upgrade/i.test(hooks);
}

/** Charts mark with this what must survive an upgrade or an uninstallation. */
export function hasKeepPolicy({ metadata }: Partial<KubernetesObject>): boolean {
  return /^\s*keep\s*$/i.test(metadata?.annotations?.['helm.sh/resource-policy'] ?? '');
}

/** Removes the empty values that files hold where they mean none. */
function withoutPlaceholders(manifest: UntypedObject): UntypedObject {
  if (manifest.metadata.namespace === '') return withField(manifest, ['metadata', 'namespace'], undefined);
  // Kubernetes fills in the rules of such a role, and would undo each of our repairs.
  if (manifest.kind === 'ClusterRole' && manifest['aggregationRule'])
    return withField(manifest, ['rules'], undefined);
  return manifest;
}
