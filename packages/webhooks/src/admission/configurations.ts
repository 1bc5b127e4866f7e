import { MutatingWebhookConfiguration, ValidatingWebhookConfiguration } from '@steersman/core/kinds';
import type { ResourceType } from '@steersman/core';
import { jsonCopy } from '@steersman/core/extension';
import { scaledPath, type Hook } from './hook.ts';

/** One entry of a webhook configuration. */
export type WebhookEntry = NonNullable<ValidatingWebhookConfiguration['webhooks']>[number];

/** Either kind of webhook configuration. */
export type Configuration = MutatingWebhookConfiguration | ValidatingWebhookConfiguration;

/** Where the API server finds a path of ours. */
export type Address = (path: string) => WebhookEntry['clientConfig'];

/** The kind of configuration for each role of a hook. */
export const CONFIGURATION_TYPES: Readonly<Record<Hook['role'], ResourceType<Configuration, Configuration>>> =
  { mutate: MutatingWebhookConfiguration, validate: ValidatingWebhookConfiguration };

/** Where the operator is, as far as its configurations say. */
export interface Placement {
  readonly name: string;
  readonly namespace: string;
  /** The namespaces that a hook on a built-in kind leaves alone unless it names them. */
  readonly spared: readonly string[];
  readonly address: Address;
}

/** The part of a {@link Placement} that decides which namespaces a hook sees. */
export type Home = Pick<Placement, 'namespace' | 'spared'>;

/** The namespaces to spare for an operator that is deployed in `namespace`. */
export function sparedIn(namespace: string): string[] {
  return ['kube-system', namespace];
}

/** The fields of `metadata` that may differ when an update only removes finalizers. */
export const CHANGED_WITH_FINALIZERS = ['finalizers', 'managedFields', 'resourceVersion', 'generation'];

/** CEL: both maps have the same entries, apart from those under some keys. */
const sameBut = (path: string, keys: string[]): string => {
  const [now, before, ignored] = [`object${path}`, `oldObject${path}`, JSON.stringify(keys)];
  return (
    `${now}.all(k, k in ${ignored} || (k in ${before} && ${now}[k] == ${before}[k])) && ` +
    `${before}.all(k, k in ${ignored} || k in ${now})`
  );
};

const finalizersOf = (object: string): string =>
  `(has(${object}.metadata.finalizers) ? ${object}.metadata.finalizers : [])`;

/** The object is deleted instead of stored, so whatever else the update changes is of no account. */
const RELEASES_OBJECT =
  `has(oldObject.metadata.deletionGracePeriodSeconds) && oldObject.metadata.deletionGracePeriodSeconds == 0 && ` +
  `size(${finalizersOf('oldObject')}) > 0 && size(${finalizersOf('object')}) == 0`;

const ONLY_REMOVES_FINALIZERS = [
  sameBut('', ['metadata']),
  sameBut('.metadata', CHANGED_WITH_FINALIZERS),
  `${finalizersOf('object')}.all(f, f in ${finalizersOf('oldObject')})`,
].join(' && ');

/**
 * The API server decides this, so it holds while the operator is down. Any other change in the same update is still
 * judged, or dropping a finalizer would be a way around every webhook. `olm.ts` makes the same test in JavaScript.
 */
const UNLESS_FINALIZER_REMOVAL = {
  name: 'more-than-finalizer-removal',
  expression: `request.operation != 'UPDATE' || !((${RELEASES_OBJECT}) || (${ONLY_REMOVES_FINALIZERS}))`,
};

/** The configurations for these hooks: one for each role that occurs. */
export function configurationsFor(
  hooks: readonly Hook[],
  placement: Placement,
): { type: ResourceType<Configuration, Configuration>; object: Configuration }[] {
  return Object.entries(CONFIGURATION_TYPES).flatMap(([role, type]) => {
    const webhooks = hooks.filter((hook) => hook.role === role).map((hook) => entryFor(hook, placement));
    const { apiVersion, kind } = type;
    const object = jsonCopy({ apiVersion, kind, metadata: { name: placement.name }, webhooks });
    return webhooks.length > 0 ? [{ type, object: object as Configuration }] : [];
  });
}

function entryFor(hook: Hook, placement: Placement): WebhookEntry & Pick<Hook, 'reinvocationPolicy'> {
  const { group, version, plural, scope } = hook.type;
  const resources = [plural];
  if (hook.includeStatus) resources.push(`${plural}/status`);
  if (scaledPath(hook)) resources.push(`${plural}/scale`);
  return {
    name: hook.name,
    clientConfig: placement.address(hook.path),
    rules: [{ apiGroups: [group], apiVersions: [version], resources, operations: hook.operations, scope }],
    // A write in another version is converted to the handler's.
    matchPolicy: 'Equivalent',
    matchConditions: hook.includeFinalizerRemoval ? undefined : [UNLESS_FINALIZER_REMOVAL],
    namespaceSelector: namespaceSelectorFor(hook, placement),
    objectSelector: hook.objectSelector,
    failurePolicy: hook.failurePolicy,
    // Later than our own timeout, which refuses whatever the failure policy is.
    timeoutSeconds: Math.ceil(hook.timeout / 1000) + 1,
    reinvocationPolicy: hook.reinvocationPolicy,
    sideEffects: 'NoneOnDryRun',
    admissionReviewVersions: ['v1'],
  };
}

/** The groups of Kubernetes' own namespaced kinds. An `untypedResource` may name one, so `origin` does not tell. */
const BUILT_IN_GROUP = /^(?:[^.]*|(?:[^.]+|rbac\.authorization)\.k8s\.io)$/;

/**
 * A webhook that is down must not refuse what it takes to bring it back: its own pods, Secret and Lease, and the
 * cluster's components, which may use other projects' kinds. None of these needs a kind that the operator defines.
 */
function sparedNamespaces({ origin, group }: ResourceType, { spared }: Home): readonly string[] {
  if (origin === 'own') return [];
  return BUILT_IN_GROUP.test(group) ? spared : ['kube-system'];
}

/** The namespaces that a hook is limited to, or leaves alone, by their names. */
export function namespaceRuleOf(
  { type, namespaces }: Hook,
  home: Home,
): { operator: 'In' | 'NotIn'; values: string[] } | undefined {
  if (namespaces === 'all') return undefined;
  const names = namespaces === 'current' ? [home.namespace] : (namespaces ?? sparedNamespaces(type, home));
  return names.length > 0
    ? { operator: namespaces ? 'In' : 'NotIn', values: [...new Set(names)] }
    : undefined;
}

function namespaceSelectorFor(hook: Hook, placement: Placement): WebhookEntry['namespaceSelector'] {
  const { namespaceSelector } = hook;
  const rule = namespaceRuleOf(hook, placement);
  if (!rule) return namespaceSelector;
  const byName = { key: 'kubernetes.io/metadata.name', ...rule };
  return { ...namespaceSelector, matchExpressions: [byName, ...(namespaceSelector?.matchExpressions ?? [])] };
}
