import type { IncomingHttpHeaders } from 'node:http';
import type { ResourceType } from '@steersman/core';

const VERBS = [
  'get',
  'list',
  'watch',
  'create',
  'apply',
  'patch',
  'update',
  'delete',
  'deletecollection',
] as const;

/** What a request does. Server-side apply is `apply`; every other kind of patch is `patch`. */
export type Verb = (typeof VERBS)[number];

/** A request that a proxy has seen. Names that it lacks are empty. */
export interface ProxiedRequest {
  readonly verb: Verb;
  readonly group: string;
  readonly version: string;
  /** The plural, such as `'configmaps'`. Empty for discovery, `/version` and the like. */
  readonly resource: string;
  readonly subresource: string;
  readonly namespace: string;
  /** From the path or, for a create, from the body. */
  readonly name: string;
  readonly path: string;
  readonly query: Readonly<Record<string, string>>;
  /** The HTTP status, once there is one. */
  status: number | undefined;
  /** Without `authorization`. Not enumerable. */
  readonly headers: IncomingHttpHeaders;
  /** The body as text. Not enumerable, so that a printed log shows no Secret. */
  readonly body: string;
}

/** A value, or a list of which any may match. */
export type OneOrMany<T> = T | readonly T[];

/** The fields that a request must have. A list means any of its values; `subresource: ''` means none. */
export interface RequestFields {
  /** `'write'` stands for every verb but get, list and watch. */
  verb?: OneOrMany<Verb | 'write'>;
  /** A plural, or a resource type. */
  resource?: OneOrMany<string | ResourceType>;
  group?: OneOrMany<string>;
  subresource?: OneOrMany<string>;
  namespace?: OneOrMany<string>;
  name?: OneOrMany<string>;
  path?: OneOrMany<string>;
  status?: OneOrMany<number>;
}

/** Selects requests. `{}` selects all. */
export type RequestFilter = RequestFields | ((request: ProxiedRequest) => boolean);

const FIELDS = ['verb', 'resource', 'group', 'subresource', 'namespace', 'name', 'path', 'status'];
const READS: readonly string[] = ['get', 'list', 'watch'];

/** Checks a filter, since a misspelt one would make `count` say 0, and turns it into a function. */
export function toPredicate(filter: RequestFilter): (request: ProxiedRequest) => boolean {
  if (typeof filter === 'function') return filter;
  const given = Object.entries(filter).filter(([, wanted]) => wanted !== undefined);
  const tests = given.map(([field, wanted]) => {
    if (!FIELDS.includes(field))
      throw new TypeError(`A request has no "${field}"; use ${FIELDS.join(', ')}.`);
    const alternatives = [wanted as unknown].flat().map((value) => fieldTest(field, value));
    return (request: ProxiedRequest) => alternatives.some((test) => test(request));
  });
  return (request) => tests.every((test) => test(request));
}

function fieldTest(field: string, value: unknown): (request: ProxiedRequest) => boolean {
  if (field === 'verb' && value === 'write') return ({ verb }) => !READS.includes(verb);
  if (field === 'verb' && !VERBS.includes(value as Verb)) {
    throw new TypeError(`"${String(value)}" is not a verb; use ${VERBS.join(', ')} or write.`);
  }
  if (field === 'resource' && typeof value !== 'string') {
    const type = value as ResourceType;
    return ({ resource, group, version }) =>
      resource === type.plural && group === type.group && version === type.version;
  }
  if (field === 'resource' && /[A-Z./]/.test(value as string)) {
    throw new TypeError(
      `resource: "${String(value)}" is not a resource's plural name; write it like 'configmaps', or pass the type.`,
    );
  }
  return (request) => request[field as keyof ProxiedRequest] === value;
}

/** Reads a request as the API server does. */
export function describeRequest(
  method: string,
  url: string,
  headers: IncomingHttpHeaders,
  body: string,
): ProxiedRequest {
  const [path = '', search] = url.split(/\?(.*)/s);
  const query = Object.fromEntries(new URLSearchParams(search));
  const [root, ...rest] = path.split('/').filter(Boolean).map(decode);
  const [group = '', version = '', ...within] = root === 'api' ? ['', ...rest] : root === 'apis' ? rest : [];
  const isInNamespace =
    within[0] === 'namespaces' && within.length > 2 && !/^(status|finalize)$/.test(within[2] ?? '');
  const [resource = '', pathName = '', subresource = ''] = isInNamespace ? within.slice(2) : within;
  const isCollection = resource !== '' && pathName === '';

  const isWatch = !['0', 'false'].includes(query['watch']?.toLowerCase() ?? 'false');
  const verbs: Record<string, Verb> = {
    POST: 'create',
    PUT: 'update',
    PATCH: headers['content-type']?.startsWith('application/apply-patch') ? 'apply' : 'patch',
    DELETE: isCollection ? 'deletecollection' : 'delete',
  };
  const verb = verbs[method] ?? (!isCollection ? 'get' : isWatch ? 'watch' : 'list');
  const name = verb === 'create' && isCollection ? nameIn(body) : pathName;
  const namespace = isInNamespace ? (within[1] ?? '') : '';
  const request = {
    verb,
    group,
    version,
    resource,
    subresource,
    namespace,
    name,
    path,
    query,
    status: undefined,
  };
  const { authorization: _, ...shown } = headers;
  return Object.defineProperties(request, {
    headers: { value: shown },
    body: { value: body },
  }) as ProxiedRequest;
}

function decode(segment: string): string {
  return new URLSearchParams(`segment=${segment.replace(/[+&]/g, encodeURIComponent)}`).get('segment') ?? '';
}

function nameIn(body: string): string {
  try {
    return (JSON.parse(body) as { metadata: { name?: string } }).metadata.name ?? '';
  } catch {
    return '';
  }
}
