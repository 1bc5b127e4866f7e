import {
  isApiError,
  untypedResource,
  type InstallationTarget,
  type KubernetesClient,
  type ResourceType,
  type Scope,
} from '@steersman/core';
import { CustomResourceDefinition } from '@steersman/core/kinds';
import { CommandError } from '../errors.ts';
import { olmServiceOf } from '../manifests/olm/conventions.ts';
import { existing } from './installation.ts';
import { forEach, waitUntilNone } from './step.ts';

// A CRD that stays must not go on naming a conversion webhook that has gone. Nobody could read its objects in another
// version, and the garbage collector and the deletion of namespaces would stall on it.

/** Whether this installation converts the CRD's versions. */
export function isConvertedBy(
  { spec }: CustomResourceDefinition,
  { name, namespace }: InstallationTarget,
): boolean {
  const service = spec.conversion?.webhook?.clientConfig?.service;
  return service?.namespace === namespace && [`${name}-webhooks`, olmServiceOf(name)].includes(service.name);
}

/** The version in which the CRD's objects are stored from now on. */
export function storageVersionOf({ spec }: CustomResourceDefinition): string {
  return spec.versions.find(({ storage }) => storage)?.name ?? '';
}

/** Whether some objects may still be stored in another version, which only the webhook can read. */
export function needsMigration(crd: CustomResourceDefinition): boolean {
  return crd.status?.storedVersions?.some((version) => version !== storageVersionOf(crd)) ?? false;
}

/** Rewrites each object in the storage version. An empty patch makes the server do that, and changes no content. */
export async function migrate(client: KubernetesClient, crd: CustomResourceDefinition): Promise<void> {
  const version = storageVersionOf(crd);
  const type = typeOf(crd, version);
  const objects = await client.list(type, { allNamespaces: true });
  await forEach(
    objects.map((object) => existing(type, object)),
    ({ metadata }) => client.patch(type, metadata, {}),
    'Objects in an older version need the conversion webhook. Start the operator, and run the command again.',
  );
  await client.edit(
    CustomResourceDefinition,
    crd.metadata.name,
    (current) => {
      if (current.metadata.generation !== crd.metadata.generation)
        throw new CommandError(`The CRD ${crd.metadata.name} has changed meanwhile. Run the command again.`);
      if (current.status) current.status.storedVersions = [version];
    },
    { subresource: 'status' },
  );
}

/** Removes the CRD's webhook, and serves only its storage version. Applying the manifests again undoes that. */
export async function detachConversion(
  client: KubernetesClient,
  crd: CustomResourceDefinition,
  timeout: number,
): Promise<void> {
  await client.edit(CustomResourceDefinition, crd.metadata.name, ({ spec }) => {
    spec.conversion = { strategy: 'None' };
    for (const version of spec.versions) version.served = version.storage;
  });
  const isServed = (version: string): Promise<boolean> =>
    client.get(typeOf(crd, version), { namespace: 'default', name: 'steersman-probe' }).then(
      () => true,
      (error: unknown) => !isApiError(error, 404),
    );
  // Until the server has noticed the change, a write would still call the webhook.
  for (const { name, storage } of crd.spec.versions) {
    const pending = async (): Promise<string[]> =>
      !storage && (await isServed(name)) ? [`the end of ${name}`] : [];
    await waitUntilNone(pending, timeout, 'Run the command again.');
  }
}

function typeOf({ spec: { group, names, scope } }: CustomResourceDefinition, version: string): ResourceType {
  return untypedResource({
    apiVersion: `${group}/${version}`,
    kind: names.kind,
    plural: names.plural,
    scope: scope as Scope,
  });
}
