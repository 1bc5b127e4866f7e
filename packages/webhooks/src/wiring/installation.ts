import {
  ConfigurationError,
  type Installation,
  type InstallationTarget,
  type Permission,
} from '@steersman/core';
import { qualifiedName } from '@steersman/core/extension';
import { CustomResourceDefinition, Secret, type Service } from '@steersman/core/kinds';
import {
  CONFIGURATION_TYPES,
  configurationsFor,
  sparedIn,
  type Address,
} from '../admission/configurations.ts';
import { scaledPath } from '../admission/hook.ts';
import { checkFitForOlm, withoutConditions } from '../admission/olm.ts';
import type { Watched } from '../certificates/source.ts';
import { definitionOf, storageVersionOf, type Plan } from '../plan.ts';

/** A Deployment's name and namespace. */
export type Deployed = Pick<InstallationTarget, 'name' | 'namespace'>;

const PORT_NAME = 'webhooks';

/** The names of what belongs to a deployed operator's webhooks. They are in clusters, so they must never change. */
export function namesOf({ name, namespace }: Deployed) {
  const service = `${name}-webhooks`;
  if (!/^[a-z][-a-z\d]{0,62}$/.test(service)) {
    throw new ConfigurationError(
      `"${service}" cannot be a Service's name. Give the operator one of at most 54 lower-case letters, digits ` +
        `and "-" that begins with a letter.`,
    );
  }
  return {
    service,
    secret: `${service}-tls`,
    host: `${service}.${namespace}.svc`,
    // Configurations are in no namespace, and two namespaces may each hold an operator of this name.
    configuration: `${name}.${namespace}`,
  };
}

/** The objects that hold a `caBundle` for the operator. */
export function bundleHoldersOf({ hooks, kinds }: Plan, deployed: Deployed): Watched[] {
  const roles = [...new Set(hooks.map(({ role }) => role))];
  return [
    ...roles.map((role) => ({ type: CONFIGURATION_TYPES[role], name: namesOf(deployed).configuration })),
    ...kinds.map(({ conversion }) => ({
      type: CustomResourceDefinition,
      name: qualifiedName(conversion.hub),
    })),
  ];
}

/**
 * What the webhooks need in a cluster. It has no `caBundle`, so applying it again keeps the one that the operator
 * wrote.
 */
export function installationOf(plan: Plan, target: InstallationTarget): Installation {
  const { namespace, podLabels } = target;
  const { port } = plan.settings;
  const names = namesOf(target);
  const address: Address = (path) => ({ service: { name: names.service, namespace, port, path } });
  const service: Service = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: names.service, namespace },
    spec: { selector: { ...podLabels }, ports: [{ name: PORT_NAME, port, targetPort: PORT_NAME }] },
  };
  const placement = { name: names.configuration, namespace, spared: sparedIn(namespace), address };
  const configurations = configurationsFor(plan.hooks, placement);
  // `kubectl apply` deletes nothing, so only an empty configuration ends the last hook that an earlier release had in it.
  const empty = Object.values(CONFIGURATION_TYPES)
    .filter((type) => !configurations.some((each) => each.type === type))
    .map(({ apiVersion, kind }) => ({ apiVersion, kind, metadata: { name: names.configuration } }));
  const { isUnderOlm } = plan.settings;
  if (isUnderOlm) for (const hook of plan.hooks) checkFitForOlm(hook, placement);
  const filled = configurations.map(({ object }) => object);
  return {
    objects: isUnderOlm ? filled.map(withoutConditions) : [service, ...filled, ...empty],
    customResourceDefinitions: plan.kinds.map(({ conversion }) => definitionOf(conversion, address)),
    permissions: permissionsOf(plan, target),
    ports: [{ name: PORT_NAME, containerPort: port }],
  };
}

function permissionsOf(plan: Plan, target: Deployed): Permission[] {
  const { certificate, permissions } = plan.settings;
  const keep = ['get', 'list', 'watch', 'patch'];
  const needed: Permission[] = [...permissions];
  if (certificate.folder === undefined)
    needed.push({ resource: Secret, verbs: [...keep, 'create'], names: [namesOf(target).secret] });
  for (const { type, name } of certificate.injectCaBundle ? bundleHoldersOf(plan, target) : [])
    needed.push({ resource: type, verbs: keep, names: [name], namespaces: 'all' });
  for (const hook of plan.hooks.filter(scaledPath))
    needed.push({ resource: hook.type, verbs: ['get'], namespaces: hook.namespaces ?? 'all' });
  for (const { conversion } of plan.kinds.filter(({ migration }) => migration)) {
    const names = [qualifiedName(conversion.hub)];
    needed.push(
      { resource: storageVersionOf(conversion), verbs: ['list', 'patch'], namespaces: 'all' },
      { resource: CustomResourceDefinition, verbs: ['get', 'patch'], names, namespaces: 'all' },
      {
        resource: CustomResourceDefinition,
        subresource: 'status',
        verbs: ['patch'],
        names,
        namespaces: 'all',
      },
    );
  }
  return needed;
}
