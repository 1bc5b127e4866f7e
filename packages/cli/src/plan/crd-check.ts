import {
  isApiError,
  untypedResource,
  type KubernetesClient,
  type KubernetesObject,
  type ResourceType,
  type Scope,
} from '@steersman/core';
import { isJsonObject } from '@steersman/core/tooling';
import { CustomResourceDefinition } from '@steersman/core/kinds';
import type { SchemaNode } from '../types/crd-schema.ts';

/** The effects of a new CRD on the stored objects. The report names fields, and never holds their values. */
export interface CrdReport {
  readonly name: string;
  readonly change: 'create' | 'update' | 'none' | 'unknown';
  readonly problems: readonly string[];
  readonly notes: readonly string[];
}

type Version = CustomResourceDefinition['spec']['versions'][number];

/** Compares a CRD with the cluster's, and with each stored object. `types` are the versions that have zod schemas. */
export async function checkCrdChange(
  client: KubernetesClient,
  crd: CustomResourceDefinition,
  types: readonly ResourceType[],
): Promise<CrdReport> {
  const { name } = crd.metadata;
  const problems: string[] = [];
  const notes: string[] = [];
  const live = await client.get(CustomResourceDefinition, name);
  let planned: CustomResourceDefinition | undefined;
  try {
    planned = await client.apply(
      CustomResourceDefinition,
      { metadata: { name }, spec: crd.spec },
      { dryRun: true },
    );
  } catch (error) {
    if (isApiError(error, 403))
      notes.push('You may not change this CRD, so the server has not checked the new one.');
    else if (isApiError(error, 422)) problems.push(`The server refuses it: ${error.message}`);
    else throw error;
  }
  if (!live) return { name, change: 'create', problems, notes };
  if (planned?.metadata.generation === live.metadata.generation)
    return { name, change: 'none', problems, notes };

  for (const old of live.spec.versions.filter(({ served }) => served)) {
    const version = crd.spec.versions.find((each) => each.name === old.name);
    if (!version?.served) notes.push(`Version ${old.name} is no longer served.`);
    if (!version) continue;
    const { group, names, scope } = live.spec;
    const apiVersion = `${group}/${old.name}`;
    const listed = untypedResource({
      apiVersion,
      kind: names.kind,
      plural: names.plural,
      scope: scope as Scope,
    });
    const type = types.find(({ id }) => id === listed.id);
    const objects = await client.list(listed, { allNamespaces: true });
    const affected = new Map<string, string[]>();
    for (const object of objects) {
      const pruned = prunedFields(object, schemaOf(version), '').map((path) => `${path} would be dropped`);
      const { namespace, name: objectName } = object.metadata;
      for (const finding of new Set([...pruned, ...rejections(object, type)])) {
        const keys = affected.get(finding) ?? [];
        keys.push(namespace ? `${namespace}/${objectName}` : objectName);
        affected.set(finding, keys);
      }
    }
    problems.push(
      ...[...affected].map(([finding, keys]) => `${old.name}: ${finding}, in ${summarize(keys)}`),
    );
    const known = new Set(serverChecks(schemaOf(old), ''));
    const added =
      objects.length > 0 ? serverChecks(schemaOf(version), '').filter((check) => !known.has(check)) : [];
    notes.push(...added.map((check) => `${old.name}: stored objects were not tested against ${check}`));
  }
  return { name, change: 'update', problems, notes };
}

function schemaOf({ schema }: Version): SchemaNode {
  return (schema?.openAPIV3Schema ?? {}) as SchemaNode;
}

function summarize(keys: readonly string[]): string {
  return keys.slice(0, 5).join(', ') + (keys.length > 5 ? ` and ${keys.length - 5} more` : '');
}

/** The paths of the fields that the API server would prune from the value. */
function prunedFields(value: unknown, node: SchemaNode, path: string): string[] {
  if (value === null) return node.nullable || node.default !== undefined ? [] : [path];
  if (Array.isArray(value)) {
    const { items } = node;
    return items ? value.flatMap((item) => prunedFields(item, items, `${path}[*]`)) : [];
  }
  if (!isJsonObject(value)) return [];
  const { properties = {}, additionalProperties: values } = node;
  const isResource = path === '' || node['x-kubernetes-embedded-resource'];
  return Object.entries(value).flatMap(([name, field]) => {
    if (isResource && ['apiVersion', 'kind', 'metadata'].includes(name)) return [];
    const at = path ? `${path}.${name}` : name;
    if (Object.hasOwn(properties, name)) return prunedFields(field, properties[name] as SchemaNode, at);
    if (typeof values === 'object') return prunedFields(field, values, `${path}.*`);
    return values || node['x-kubernetes-preserve-unknown-fields'] ? [] : [at];
  });
}

/** The reasons for which the new CRD would refuse the object. The zod schema is asked, as it is at least as strict. */
function rejections(object: KubernetesObject, type: ResourceType | undefined): string[] {
  const { spec, status = {} } = object as { spec?: unknown; status?: Record<string, unknown> };
  const statusFields = Object.entries(status).map(([name, value]) => ({
    path: ['status', name],
    error: (type?.status?.shape[name] as ResourceType['spec'])?.safeParse(value).error,
  }));
  const specSchema = type?.isSpecOptional && spec === undefined ? undefined : type?.spec;
  return [{ path: ['spec'], error: specSchema?.safeParse(spec ?? {}).error }, ...statusFields].flatMap(
    ({ path, error }) =>
      (error?.issues ?? []).map(
        (issue) => `${[...path, ...issue.path].join('.')} would be rejected (${issue.message})`,
      ),
  );
}

/** Lists the checks in a schema that only the API server can carry out. */
function serverChecks(node: SchemaNode, path: string): string[] {
  const { properties = {}, items, additionalProperties: values } = node;
  const place = path || 'the object';
  const listType = node['x-kubernetes-list-type'] ?? 'atomic';
  return [
    ...(node['x-kubernetes-validations'] ?? []).map(({ rule }) => `the new CEL rule on ${place}: ${rule}`),
    ...(listType === 'atomic'
      ? []
      : [`the uniqueness of ${place} by ${node['x-kubernetes-list-map-keys']?.join(', ') ?? 'value'}`]),
    ...Object.entries(properties).flatMap(([name, field]) =>
      serverChecks(field, path ? `${path}.${name}` : name),
    ),
    ...(items ? serverChecks(items, `${path}[*]`) : []),
    ...(typeof values === 'object' ? serverChecks(values, `${path}.*`) : []),
  ];
}
