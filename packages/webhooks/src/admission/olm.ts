import { ConfigurationError, type KubernetesObject } from '@steersman/core';
import { changesBetween } from '@steersman/core/extension';
import {
  CHANGED_WITH_FINALIZERS,
  namespaceRuleOf,
  sparedIn,
  type Configuration,
  type Home,
} from './configurations.ts';
import type { Hook } from './hook.ts';
import type { Incoming } from './review.ts';

// OLM writes the webhook configurations itself, and gives them neither our `namespaceSelector` nor `matchConditions`.
// So the API server sends requests that it would otherwise hold back, and the operator has to sort them out.

/** A configuration without the fields that OLM would drop. {@link exemptionsOf} stands in for them. */
export function withoutConditions(configuration: Configuration): Configuration {
  const webhooks = configuration.webhooks?.map(
    ({ namespaceSelector: _selector, matchConditions: _conditions, ...rest }) => rest,
  );
  return { ...configuration, webhooks };
}

/** @throws ConfigurationError if the hook would do harm without those fields. */
export function checkFitForOlm(hook: Hook, home: Home): void {
  const { role, type, namespaceSelector, failurePolicy } = hook;
  const refuse = (problem: string): never => {
    throw new ConfigurationError(`${role}(${type.kind}) cannot go into an OLM bundle: ${problem}.`);
  };
  if (namespaceSelector) refuse('OLM drops its "namespaceSelector". Use "namespaces" or "objectSelector"');
  if (type.origin !== 'own' && failurePolicy === 'Fail' && effectiveRuleOf(hook, home)) {
    refuse(
      `OLM lets no webhook spare a namespace, so while the operator is down, this one would refuse each ${type.kind} ` +
        `in every namespace, kube-system too. Set "failurePolicy" to 'Ignore'. Or set "namespaces" ` +
        `to 'all', with an "objectSelector" that leaves out what the cluster and the operator need`,
    );
  }
}

/** Tells the requests that the hook's own configuration would have kept from an operator in `namespace`. */
export function exemptionsOf(hook: Hook, namespace: string): (request: Incoming) => boolean {
  const rule = effectiveRuleOf(hook, { namespace, spared: sparedIn(namespace) });
  return (request) => {
    const { object, oldObject } = request;
    const place = hook.type.scope === 'Cluster' ? (object ?? oldObject)?.metadata.name : request.namespace;
    if (rule && rule.values.includes(place ?? '') !== (rule.operator === 'In')) return true;
    return !hook.includeFinalizerRemoval && !!object && !!oldObject && removesFinalizers(object, oldObject);
  };
}

/** The API server applies a `namespaceSelector` to no cluster-scoped kind but Namespace. */
function effectiveRuleOf(hook: Hook, home: Home): ReturnType<typeof namespaceRuleOf> {
  const { scope, id } = hook.type;
  return scope === 'Cluster' && id !== 'namespaces.v1' ? undefined : namespaceRuleOf(hook, home);
}

/** The same test as the CEL expression `UNLESS_FINALIZER_REMOVAL` makes. */
function removesFinalizers(object: KubernetesObject, oldObject: KubernetesObject): boolean {
  const [now, before] = [object.metadata.finalizers ?? [], oldObject.metadata.finalizers ?? []];
  if (oldObject.metadata.deletionGracePeriodSeconds === 0 && before.length > 0 && now.length === 0)
    return true;
  return (
    now.every((finalizer) => before.includes(finalizer)) &&
    changesBetween(oldObject, object).every(
      ({ path: [first, second = ''] }) => first === 'metadata' && CHANGED_WITH_FINALIZERS.includes(second),
    )
  );
}
