import { contentChangesBetween, fromPointer, HASH_ANNOTATION, isJsonObject } from '@steersman/core/tooling';
import type { ProxiedRequest } from './request.ts';

const MAX_LINES = 20;
const MAX_FIELDS = 10;

/** Fields that identify or guard a write, or that follow from the others. */
const NO_CONTENT = new Set([
  'apiVersion',
  'kind',
  ...['name', 'namespace', 'uid', 'resourceVersion', `annotations.${HASH_ANNOTATION}`].map(
    (key) => `metadata.${key}`,
  ),
]);

/** A line for each kind of write to each object, with its count and its fields. Never a value: it may be a secret. */
export function describeWrites(writes: readonly ProxiedRequest[], log: readonly ProxiedRequest[]): string[] {
  const groups = new Map<string, { count: number; fields: Set<string> }>();
  for (const write of writes) {
    const { verb, resource, subresource, namespace, name } = write;
    const title = `${verb} ${joined(resource, subresource)} ${joined(namespace, name)}`;
    const group = groups.get(title) ?? { count: 0, fields: new Set<string>() };
    groups.set(title, group);
    group.count++;
    for (const field of fieldsOf(write, log)) group.fields.add(field);
  }
  const lines = [...groups].map(([title, { count, fields }]) => {
    const list = shortened([...fields], MAX_FIELDS).join(', ');
    return `${count} × ${title}${list && `: ${list}`}`;
  });
  return shortened(lines, MAX_LINES);
}

function fieldsOf(write: ProxiedRequest, log: readonly ProxiedRequest[]): string[] {
  if (write.verb === 'delete' || write.verb === 'deletecollection') return [];
  const body: unknown = JSON.parse(write.body);
  if (write.resource === 'events' && isJsonObject(body) && typeof body['reason'] === 'string')
    return [`reason ${body['reason']}`];
  const content = (paths: (readonly string[])[]): string[] =>
    paths.map((path) => path.join('.')).filter((field) => !NO_CONTENT.has(field));
  if (Array.isArray(body)) {
    const operations = (body as { op: string; path: string }[]).filter(({ op }) => op !== 'test');
    return content(operations.map(({ path }) => fromPointer(path)));
  }
  // An apply or an update holds the whole object, so what counts is how it differs from the one before.
  const isAlike = ({ verb, path }: ProxiedRequest): boolean => verb === write.verb && path === write.path;
  const earlier =
    ['apply', 'update'].includes(write.verb) && log.slice(0, log.indexOf(write)).findLast(isAlike);
  if (!earlier) return content(leavesOf(body));
  const changed = content(contentChangesBetween(JSON.parse(earlier.body), body).map(({ path }) => path));
  return changed.length > 0 ? changed : ['the same content again'];
}

function leavesOf(value: unknown): string[][] {
  if (!isJsonObject(value)) return [[]];
  return Object.entries(value).flatMap(([key, inner]) => leavesOf(inner).map((path) => [key, ...path]));
}

function joined(...parts: string[]): string {
  return parts.filter(Boolean).join('/');
}

function shortened(items: string[], limit: number): string[] {
  return items.length > limit ? [...items.slice(0, limit), `and ${items.length - limit} more`] : items;
}
