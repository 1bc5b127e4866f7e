import {
  type InstallationTarget,
  type KubernetesClient,
  type KubernetesObject,
  type ResourceType,
} from '@steersman/core';
import {
  ClusterRole,
  ClusterRoleBinding,
  ConfigMap,
  CustomResourceDefinition,
  Deployment,
  Role,
  RoleBinding,
  Secret,
  Service,
  ServiceAccount,
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from '@steersman/core/kinds';
import { keyOf, type Description } from '@steersman/core/tooling';
import { metricsRoleNamesOf } from '../manifests/metrics.ts';
import {
  admissionMarkerOf,
  CSV_KIND,
  OLM_GROUP,
  withTargetNamespaces,
} from '../manifests/olm/conventions.ts';
import { sharedRoleNameOf } from '../manifests/rbac.ts';
import { stateProtectionNamesOf } from '../manifests/state-protection.ts';
import { NAME_LABEL } from '../target.ts';
import { WEBHOOK_CONFIGURATIONS, webhookConfigurationNameOf } from '../manifests/earlier-releases.ts';

/** An object that exists, with the type through which it is reached. */
export interface Existing {
  readonly type: ResourceType;
  readonly metadata: KubernetesObject['metadata'];
  readonly title: string;
}

/** Those of the operator's installation objects that exist in the cluster. */
export interface Installation {
  /** These go before the pods, because they would refuse requests once no pod answers. */
  readonly webhookConfigurations: readonly Existing[];
  /** The operator's account and roles, and the objects that its extensions have added. */
  readonly others: readonly Existing[];
  readonly crds: readonly CustomResourceDefinition[];
  /** What OLM keeps for the operator, in the order in which it has to go. */
  readonly ofOlm: readonly Existing[];
}

/** Objects of these kinds stay even if an extension has added them, because others may have stored data in them since. */
const NEVER_DELETED = ['Namespace', 'PersistentVolume', 'PersistentVolumeClaim', 'CustomResourceDefinition'];

/** Pairs an object's metadata with its type and a title for messages. */
export function existing(type: ResourceType, { metadata }: KubernetesObject): Existing {
  return { type, metadata, title: `${type.kind} ${keyOf(metadata)}` };
}

/**
 * Finds the installed objects by their names, which no release changes. So it also finds what an earlier release has
 * left, such as a role in a namespace that is no longer watched. `served` are the cluster's kinds.
 */
export async function findInstallation(
  client: KubernetesClient,
  target: InstallationTarget,
  description: Description,
  served: readonly ResourceType[],
  deployment: Deployment | undefined,
): Promise<Installation> {
  const { name, namespace } = target;
  const state = stateProtectionNamesOf(target);
  const sharedNames = [sharedRoleNameOf(target), state.role, ...Object.values(metricsRoleNamesOf(target))];
  const one = async (type: ResourceType, objectName: string, place = namespace): Promise<Existing[]> => {
    const object = await client.get(type, { name: objectName, namespace: place });
    return object ? [existing(type, object)] : [];
  };
  const everywhere = async (type: ResourceType): Promise<Existing[]> => {
    const objects = await client.list(type, { allNamespaces: true, labelSelector: `${NAME_LABEL}=${name}` });
    const isOurs = ({ metadata }: KubernetesObject): boolean =>
      sharedNames.includes(metadata.name) || (metadata.name === name && metadata.namespace === namespace);
    return objects.filter(isOurs).map((object) => existing(type, object));
  };
  const ofExtensions = description.objects.flatMap(({ apiVersion, kind, metadata }) => {
    const groupOf = (version: string): string => version.replace(/\/?[^/]+$/, '');
    const type = served.find((each) => each.kind === kind && each.group === groupOf(apiVersion));
    return type && !NEVER_DELETED.includes(kind) ? [one(type, metadata.name, metadata.namespace)] : [];
  });
  const found = await Promise.all([
    ...WEBHOOK_CONFIGURATIONS.map((type) => one(type, webhookConfigurationNameOf(target))),
    one(Service, `${name}-webhooks`),
    // A Secret of this name that the webhooks did not make is somebody else's.
    one(Secret, `${name}-webhooks-tls`).then((secrets) =>
      secrets.filter(({ metadata }) => metadata.annotations?.['webhooks.steersman.dev/format']),
    ),
    one(ConfigMap, admissionMarkerOf(name)).then((markers) =>
      markers.filter(({ metadata }) => metadata.labels?.[NAME_LABEL] === name),
    ),
    ...ofExtensions,
    ...[ValidatingAdmissionPolicyBinding, ValidatingAdmissionPolicy].map((type) => one(type, state.policy)),
    ...[ClusterRoleBinding, ClusterRole, RoleBinding, Role, ServiceAccount].map(everywhere),
  ]);
  const objects = [...new Map(found.flat().map((object) => [object.metadata.uid, object])).values()];
  const isConfiguration = ({ type }: Existing): boolean =>
    WEBHOOK_CONFIGURATIONS.some(({ id }) => id === type.id);
  const crds = await Promise.all(
    description.customResourceDefinitions.map(({ metadata }) =>
      client.get(CustomResourceDefinition, metadata.name),
    ),
  );
  return {
    webhookConfigurations: objects.filter(isConfiguration),
    others: objects.filter((object) => !isConfiguration(object)),
    crds: crds.filter((crd) => crd !== undefined),
    ofOlm: await findOlmObjects(client, target, served, deployment),
  };
}

/**
 * A ClusterServiceVersion would bring the Deployment and the webhook configurations back, and a Subscription the
 * ClusterServiceVersion. So they go in the opposite order.
 */
async function findOlmObjects(
  client: KubernetesClient,
  { name, namespace }: InstallationTarget,
  served: readonly ResourceType[],
  deployment: Deployment | undefined,
): Promise<Existing[]> {
  const owners = (deployment?.metadata.ownerReferences ?? []).filter(({ kind }) => kind === CSV_KIND);
  if (owners.length === 0) return [];
  const names = owners.map((owner) => owner.name);
  const ofKind = async (kind: string, isOurs: (object: KubernetesObject) => boolean): Promise<Existing[]> => {
    const type = served.find((each) => each.group === OLM_GROUP && each.kind === kind);
    return type
      ? (await client.list(type, { namespace })).filter(isOurs).map((one) => existing(type, one))
      : [];
  };
  const labelSelector = `olm.owner in (${names.join(',')}),olm.owner.namespace=${namespace}`;
  const found = await Promise.all([
    ofKind('Subscription', (object) => (object as { spec?: { name?: string } }).spec?.name === name),
    ofKind(CSV_KIND, ({ metadata }) => names.includes(metadata.name)),
    ...WEBHOOK_CONFIGURATIONS.map(async (type) =>
      (await client.list(type, { labelSelector })).map((object) => existing(type, object)),
    ),
  ]);
  return found.flat();
}

/** The Deployments of an operator of this name, in all namespaces. */
export function deploymentsNamed(
  client: KubernetesClient,
  { name }: InstallationTarget,
): Promise<Deployment[]> {
  return client.list(Deployment, {
    allNamespaces: true,
    labelSelector: `${NAME_LABEL}=${name}`,
    fieldSelector: `metadata.name=${name}`,
  });
}

/**
 * The Deployment's `STEERSMAN_*` variables, which say what the operator selects. No others are taken from a cluster,
 * since a variable such as `NODE_OPTIONS` would reach the programs that a kubeconfig starts on this machine.
 */
export function settingsOf(deployment: Deployment | undefined): Record<string, string> {
  const variables = deployment?.spec?.template.spec?.containers.flatMap(({ env = [] }) => env) ?? [];
  return Object.fromEntries(
    variables.flatMap(({ name, value }) =>
      name.startsWith('STEERSMAN_') && value !== undefined
        ? [[name, withTargetNamespaces(value, deployment)]]
        : [],
    ),
  );
}
