import { TerminalError } from '../util/errors.ts';
import type { ResourceType } from '../resource/resource-type.ts';

/** Query parameters. Those that are `undefined` or empty are left out. */
export type Query = Record<string, string | number | boolean | undefined>;

/** The server decodes a path before it routes it, so escaping alone would not keep these inside their segment. */
const LEAVES_SEGMENT = /^\.{0,2}$|[/%]/;

function segment(what: string, text: string): string {
  if (typeof text !== 'string' || LEAVES_SEGMENT.test(text)) {
    throw new TerminalError(
      `${JSON.stringify(text)} is not a valid ${what}: it must not be empty, "." or "..", nor hold "/" or "%".`,
    );
  }
  return `/${encodeURIComponent(text)}`;
}

/** The path under which a group's version is served. */
export function apiPath(type: ResourceType): string {
  return (type.group ? `/apis${segment('group', type.group)}` : '/api') + segment('version', type.version);
}

/** The path of a kind's objects, in one namespace or in all. */
export function collectionPath(type: ResourceType, namespace: string | undefined): string {
  const scope = namespace === undefined ? '' : `/namespaces${segment('namespace', namespace)}`;
  return apiPath(type) + scope + segment('plural', type.plural);
}

/** The path of one object, or of its subresource. */
export function objectPath(
  type: ResourceType,
  namespace: string | undefined,
  name: string,
  subresource?: string,
): string {
  const path = collectionPath(type, namespace) + segment(`${type.kind} name`, name);
  return subresource === undefined ? path : path + segment('subresource', subresource);
}

/** Appends query parameters to a path. */
export function withQuery(path: string, query: Query): string {
  let separator = '?';
  for (const key in query) {
    const value = query[key];
    if (value === undefined || value === '') continue;
    path += `${separator}${key}=${encodeURIComponent(value)}`;
    separator = '&';
  }
  return path;
}
