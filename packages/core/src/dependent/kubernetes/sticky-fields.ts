/**
 * The fields of built-in kinds in which an object's past outlives an apply without any refusal.
 *
 * A constant default needs no entry here, since a new object would get the same one. These are the defaults that the
 * server derives from another field and then never looks at again, and the values that it carries over by itself.
 */
import { ApiError } from '../../client/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { parseQuantity } from '../../resource/quantity.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { field, type Path } from '../../util/json.ts';
import type { Content, DesiredObject } from './desired-object.ts';
import { readField, withField } from './field-paths.ts';
import { nodeAt, toFieldSetPath } from './field-set.ts';

/** An apply that is about to be sent, and the object that it will meet. */
export interface PendingApply {
  readonly type: ResourceType;
  readonly body: Content;
  readonly stored: () => KubernetesObject;
  readonly owners: { readonly ours: unknown; readonly others: readonly unknown[] };
}

const POD_SPEC_PATHS = [
  ['spec', 'template', 'spec'],
  ['spec', 'jobTemplate', 'spec', 'template', 'spec'],
  ['template', 'spec'],
];
const POLICY_TYPES = ['spec', 'policyTypes'];
const EGRESS = ['spec', 'egress'];
const CLUSTER_IP = ['spec', 'clusterIP'];
const IP_FAMILY_POLICY = ['spec', 'ipFamilyPolicy'];
const STORAGE = ['spec', 'resources', 'requests', 'storage'];

/** The defaults that would be stale after the apply. Once they are removed, the server derives them again. */
export function staleDefaults(apply: PendingApply): Path[] {
  const { type, body } = apply;
  if (type.origin !== 'builtIn') return [];
  if (type.kind === 'NetworkPolicy') return stalePolicyTypes(apply);
  if (type.kind === 'Pod') return staleServiceAccount(apply, ['spec']);
  const pod = POD_SPEC_PATHS.find((path) => readField(body, path) !== undefined);
  if (!pod) return [];
  return [
    ...staleServiceAccount(apply, pod),
    ...stalePullPolicies(apply, pod),
    ...staleCompletions(apply),
    ...staleRollingUpdate(apply),
  ];
}

/** The fields in which an object differs from a new one although we own all that we have applied. */
export function stickyDrift(apply: PendingApply, desired: DesiredObject): Path[] {
  if (isKind(apply, 'NetworkPolicy'))
    return isEnforced(desired, POLICY_TYPES) && isEnforced(desired, EGRESS) ? stalePolicyTypes(apply) : [];
  return staysHeadless(apply, desired) ? [CLUSTER_IP] : [];
}

/** The refusal that the server owes us where it would ignore a change to an immutable field. */
export function silentRefusal(apply: PendingApply, desired: DesiredObject): ApiError | undefined {
  if (!staysHeadless(apply, desired)) return undefined;
  return new ApiError({
    code: 422,
    reason: 'Invalid',
    message:
      'The Service is headless, and cannot be given an address. To keep it headless, set clusterIP to "None" in desired().',
    details: { causes: [{ field: CLUSTER_IP.join('.'), message: 'field is immutable' }] },
  });
}

/** The body without a claim's size if someone else has grown the claim beyond it, since no volume can shrink. */
export function withoutOutgrownSize(apply: PendingApply): Content {
  const { body, stored } = apply;
  if (!isKind(apply, 'PersistentVolumeClaim') || isOurs(apply, STORAGE)) return body;
  const isOutgrown = parseQuantity(readField(stored(), STORAGE)) > parseQuantity(readField(body, STORAGE));
  return isOutgrown ? withField(body, STORAGE, undefined) : body;
}

/** The body with the default in place of a dropped `ipFamilyPolicy`, whose old value the server would carry over. */
export function withDefaultIpFamilyPolicy(apply: PendingApply): Content {
  const { body, stored } = apply;
  if (!isKind(apply, 'Service') || !isDropped(apply, IP_FAMILY_POLICY)) return body;
  const spec = (key: string): unknown => readField(body, ['spec', key]);
  if (spec('type') === 'ExternalName') return body;
  const policy = spec('clusterIP') === 'None' && !spec('selector') ? 'RequireDualStack' : 'SingleStack';
  return readField(stored(), IP_FAMILY_POLICY) === policy ? body : withField(body, IP_FAMILY_POLICY, policy);
}

/** `serviceAccount` is an old alias of `serviceAccountName`, and the server fills each in from the other. */
function staleServiceAccount(apply: PendingApply, pod: Path): Path[] {
  const [name, alias] = [
    [...pod, 'serviceAccountName'],
    [...pod, 'serviceAccount'],
  ];
  const { body, stored } = apply;
  if (readField(body, name)) return [];
  const wanted = readField(body, alias);
  if (wanted) return wanted === readField(stored(), name) ? [] : [name];
  const isEmptied = readField(body, name) === '' && Boolean(readField(stored(), name));
  return isEmptied || isDropped(apply, name) || isDropped(apply, alias) ? [name, alias] : [];
}

/** The default `imagePullPolicy` follows the image's tag. */
function stalePullPolicies(apply: PendingApply, pod: Path): Path[] {
  const { body, stored } = apply;
  return ['containers', 'initContainers'].flatMap((list) => {
    const containers = readField(body, [...pod, list]);
    return (Array.isArray(containers) ? containers : []).flatMap((container: unknown) => {
      const path = [...pod, list, String(field(container, 'name'))];
      const [image, before] = [field(container, 'image'), readField(stored(), path)];
      if (typeof image !== 'string' || field(container, 'imagePullPolicy') || !before) return [];
      const policy = field(before, 'imagePullPolicy');
      if (policy === pullPolicyOf(image)) return [];
      // After someone else has set the image, the stored one no longer tells where the policy came from.
      const policyPath = [...path, 'imagePullPolicy'];
      const isDefault =
        policy === pullPolicyOf(String(field(before, 'image'))) ||
        (!isOurs(apply, [...path, 'image']) && !isTheirs(apply, policyPath));
      return isDefault ? [policyPath] : [];
    });
  });
}

function pullPolicyOf(image: string): string {
  const [name = '', digest] = image.split('@');
  const tag = /:([^:/]+)$/.exec(name)?.[1] ?? (digest ? undefined : 'latest');
  return tag === 'latest' ? 'Always' : 'IfNotPresent';
}

/** Other workloads refuse the settings of a rolling update under another strategy. A DaemonSet keeps them. */
function staleRollingUpdate(apply: PendingApply): Path[] {
  const isOnDelete = readField(apply.body, ['spec', 'updateStrategy', 'type']) === 'OnDelete';
  return isOnDelete && isKind(apply, 'DaemonSet') ? [['spec', 'updateStrategy', 'rollingUpdate']] : [];
}

/** A Job gets `completions: 1` only if it has no `parallelism` either. */
function staleCompletions(apply: PendingApply): Path[] {
  const [completions, parallelism] = [
    ['spec', 'completions'],
    ['spec', 'parallelism'],
  ];
  if (!isKind(apply, 'Job') || readField(apply.body, completions) !== undefined) return [];
  const isAdded = readField(apply.body, parallelism) !== undefined && !isOurs(apply, parallelism);
  return isAdded && !isTheirs(apply, completions) ? [completions] : [];
}

/** The default `policyTypes` include Egress only if there are egress rules. Without it, such rules are not enforced. */
function stalePolicyTypes(apply: PendingApply): Path[] {
  const { body, stored } = apply;
  if (readField(body, POLICY_TYPES) !== undefined) return [];
  const [rules, types] = [readField(body, EGRESS), readField(stored(), POLICY_TYPES)];
  const coversEgress = Array.isArray(types) && types.includes('Egress');
  if (Array.isArray(rules) && rules.length > 0) return coversEgress ? [] : [POLICY_TYPES];
  const endsWithoutRules =
    rules !== undefined || isDropped(apply, EGRESS) || readField(stored(), EGRESS) === undefined;
  return coversEgress && endsWithoutRules && !isTheirs(apply, POLICY_TYPES) ? [POLICY_TYPES] : [];
}

/** The server keeps a Service's `clusterIP` when an update leaves it out, even if that is "None". */
function staysHeadless(apply: PendingApply, desired: DesiredObject): boolean {
  if (!isKind(apply, 'Service') || !isEnforced(desired, CLUSTER_IP)) return false;
  const spec = (key: string): unknown => readField(apply.body, ['spec', key]);
  if (spec('clusterIP') || spec('clusterIPs') || spec('type') === 'ExternalName') return false;
  return readField(apply.stored(), CLUSTER_IP) === 'None';
}

function isKind({ type }: PendingApply, kind: string): boolean {
  return type.kind === kind && type.origin === 'builtIn';
}

function isEnforced({ settings }: DesiredObject, path: Path): boolean {
  return ![...settings.ceded, ...settings.fixed].some((left) => left.every((key, at) => key === path[at]));
}

function isOurs({ owners, body }: PendingApply, path: Path): boolean {
  return nodeAt(owners.ours, toFieldSetPath(body, path)) !== undefined;
}

function isTheirs({ owners, body }: PendingApply, path: Path): boolean {
  return owners.others.some((fields) => nodeAt(fields, toFieldSetPath(body, path)) !== undefined);
}

/** Whether the apply gives up a field that only we have set. */
function isDropped(apply: PendingApply, path: Path): boolean {
  return readField(apply.body, path) === undefined && isOurs(apply, path) && !isTheirs(apply, path);
}
