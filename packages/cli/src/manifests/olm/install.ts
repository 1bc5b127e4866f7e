import type { InstallationTarget } from '@steersman/core';
import type { Deployment } from '@steersman/core/kinds';
import { SECURE_METRICS_RULES, type Description, type Rule } from '@steersman/core/tooling';
import type { Loaded } from '../../entry.ts';
import { CommandError } from '../../errors.ts';
import { progress } from '../../terminal.ts';
import { leaseNameOf } from '../deployment.ts';
import { TARGET_VARIABLES } from './conventions.ts';
import { isConverted } from './webhooks.ts';

/** These stand for an OperatorGroup's namespaces. There are two, since one namespace may need fewer rights. */
const TARGETS = ['<target>', '<another target>'];
const NAMESPACES_VARIABLE = /^STEERSMAN_(CONTROLLER_.+_)?NAMESPACES$/;

/** The fields `installModes` and `install` of the ClusterServiceVersion. */
export function installOf(
  loaded: Loaded,
  description: Description,
  deployment: Deployment,
  target: InstallationTarget,
): object {
  const spec = structuredClone(deployment.spec);
  const env = spec?.template.spec?.containers[0]?.env ?? [];
  const fixed = env.find(({ name }) => NAMESPACES_VARIABLE.test(name));
  if (fixed)
    throw new CommandError(
      `Under OLM, the OperatorGroup chooses the namespaces. Leave ${fixed.name} out of --env.`,
    );
  const { all, some } = modesOf(loaded, description);
  if (some) env.push(...TARGET_VARIABLES);
  const modes = { OwnNamespace: some, SingleNamespace: some, MultiNamespace: some, AllNamespaces: all };
  const deployments = [{ name: target.name, label: deployment.metadata.labels, spec }];
  return {
    installModes: Object.entries(modes).map(([type, supported]) => ({ type, supported })),
    install: { strategy: 'deployment', spec: { ...permissionsOf(loaded, description, target), deployments } },
  };
}

/** Whether the operator can serve all namespaces, and whether it can keep to some. */
function modesOf({ operator }: Loaded, description: Description): { all: boolean; some: boolean } {
  const controllers = operator.getRegisteredControllers().map(({ configuration }) => configuration);
  // For all namespaces OLM names none, and the code's own choice would then hold.
  const narrowed = controllers.find(({ namespaces }) => namespaces !== 'all');
  // Two installations would both work on each cluster-scoped primary, and a CRD has only one conversion webhook.
  const shared =
    controllers.find(({ resource }) => resource.scope === 'Cluster')?.resource.kind ??
    description.customResourceDefinitions.find(isConverted)?.spec.names.kind;
  if (narrowed && shared) {
    throw new CommandError(
      `No install mode of OLM fits. The kind ${shared} is cluster-scoped or converted, which takes AllNamespaces, ` +
        `but the controller "${narrowed.name}" has the option "namespaces". Remove it, or use "namespaceSelector".`,
    );
  }
  return { all: !narrowed, some: !shared };
}

/** OLM grants `permissions` in the operator's namespace and in each target, and `clusterPermissions` everywhere. */
function permissionsOf(
  { operator, core }: Loaded,
  description: Description,
  target: InstallationTarget,
): object {
  const access = core.accessOf(operator, target, leaseNameOf(description, target), TARGETS);
  const watched = access.namespaces.find(([name]) => name === TARGETS[0])?.[1] ?? [];
  const named = access.namespaces.filter(([name]) => !TARGETS.includes(name));
  // Every operator has Leases and Events, so only the manual mentions those.
  const warn = (rules: readonly Rule[], needed: string, granted: string): void => {
    const resources = rules
      .flatMap((rule) => rule.resources)
      .filter((each) => !['leases', 'events'].includes(each));
    if (resources.length === 0) return;
    const list = [...new Set(resources)].join(', ');
    progress(
      `warning: The operator needs rights on ${list} only in ${needed}, but OLM grants them in ${granted}.`,
    );
  };
  warn(access.current, 'its own namespace', 'each namespace that it serves');
  for (const [name, rules] of named) warn(rules, name, 'all namespaces');

  const granting = (rules: readonly Rule[]) => {
    const distinct = [...new Map(rules.map((rule) => [JSON.stringify(rule), rule])).values()];
    return [{ serviceAccountName: target.name, rules: distinct }];
  };
  const everywhere = [
    ...access.cluster,
    ...named.flatMap(([, rules]) => rules),
    ...(description.secureMetricsPort === undefined ? [] : SECURE_METRICS_RULES),
  ];
  return {
    // OLM makes the account only if it is named here, so this entry stays even without rules.
    permissions: granting([...watched, ...access.current]),
    clusterPermissions: everywhere.length > 0 ? granting(everywhere) : undefined,
  };
}
