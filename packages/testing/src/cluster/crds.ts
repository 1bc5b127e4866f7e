import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import {
  isConditionTrue,
  toCustomResourceDefinition,
  untypedResource,
  type KubernetesClient,
  type Manifest,
  type ResourceType,
  type Scope,
  type UntypedObject,
} from '@steersman/core';
import { CustomResourceDefinition } from '@steersman/core/kinds';
import { waitFor } from '../wait-for.ts';
import { isDiscovered, readManifestFile } from '@steersman/core/tooling';

/** A resource type, a CRD, or the path of a YAML or JSON file, or of a folder of them, that holds CRDs. */
export type CrdSource = ResourceType | Manifest<CustomResourceDefinition> | UntypedObject | string | URL;

// The server holds every create for 2 s while a CRD's Established condition is less than 5 s old, so that its
// peers can catch up. A lone server has none.
const LONG_AGO = '2000-01-01T00:00:00Z';

/** The CRDs that a source stands for. */
export function crdsOf(source: CrdSource): CustomResourceDefinition[] {
  if (typeof source === 'string') return readCrds(source);
  if ('href' in source) return readCrds(fileURLToPath(source as URL));
  if ('plural' in source)
    return [toCustomResourceDefinition(source as ResourceType) as CustomResourceDefinition];
  const crd = source as CustomResourceDefinition;
  if (crd.spec?.names && crd.metadata?.name) return [crd];
  throw new TypeError(
    'Expected a resource type, a CustomResourceDefinition with a name, or the path of one.',
  );
}

function readCrds(path: string): CustomResourceDefinition[] {
  const files = statSync(path).isDirectory()
    ? readdirSync(path)
        .filter((name) => /\.(ya?ml|json)$/i.test(name))
        .map((name) => join(path, name))
    : [path];
  const crds = files
    .flatMap((file) => readManifestFile(readFileSync(file), file))
    .filter(({ kind }) => kind === CustomResourceDefinition.kind)
    .map(({ value }) => value);
  if (crds.length === 0) throw new Error(`${path} holds no CustomResourceDefinition.`);
  return crds as CustomResourceDefinition[];
}

/** The resource type of one version of a CRD, by default the stored one. */
export function typeOfCrd(crd: CustomResourceDefinition, version?: string): ResourceType {
  const { group, names, scope, versions } = crd.spec;
  version ??= versions.find(({ storage }) => storage)?.name ?? '';
  const { kind, plural } = names;
  return untypedResource({ apiVersion: `${group}/${version}`, kind, plural, scope: scope as Scope });
}

/** Whether the server has accepted the CRD's names and begun to serve it. */
export function isEstablished(crd: CustomResourceDefinition): boolean {
  return isConditionTrue(crd, 'Established');
}

/** Applies the CRD and waits until it is served and discovery lists it. Several processes may do so at once. */
export async function installCrd(
  client: KubernetesClient,
  crd: CustomResourceDefinition,
  isLocal: boolean,
): Promise<void> {
  const { name, labels, annotations } = crd.metadata;
  const manifest = { metadata: { name, labels, annotations }, spec: crd.spec };
  const description = `the CRD ${name} to be served`;
  // Of two first applies at once, the slower can fail with a conflict.
  await client.apply(CustomResourceDefinition, manifest).catch((error: { code?: unknown }) => {
    if (error.code !== 409) throw error;
    return client.apply(CustomResourceDefinition, manifest);
  });
  const conditions = async () => (await client.get(CustomResourceDefinition, name))?.status?.conditions;
  await waitFor(conditions, (all) => isEstablished({ ...crd, status: { conditions: all } }), { description });

  if (isLocal) {
    const backdate = ({ status }: CustomResourceDefinition) => {
      const established = status?.conditions?.find(({ type }) => type === 'Established');
      if (established) established.lastTransitionTime = LONG_AGO;
    };
    await client.edit(CustomResourceDefinition, name, backdate, { subresource: 'status' });
  }
  // The stored version needs no conversion webhook, which may not run yet.
  const served = crd.spec.versions.filter((version) => version.served);
  const version = served.find(({ storage }) => storage) ?? served[0];
  if (!version) return;
  const nothing = { namespace: 'default', fieldSelector: 'metadata.name=steersman-probe' };
  const type = typeOfCrd(crd, version.name);
  await waitFor(() => client.list(type, nothing), { description });
  // kubectl, untypedResource() and the search for leftovers all go by discovery.
  await waitFor(() => isDiscovered(client, type), { description });
}
