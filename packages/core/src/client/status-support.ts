import type { KubernetesObject } from '../resource/object.ts';
import { splitApiVersion } from '../resource/resource-type.ts';
import { backoffDelay, type Backoff } from '../util/backoff.ts';
import { field, valueAt } from '../util/json.ts';
import type { ServedKind } from './discovery.ts';
import { isApiError, parseBody } from './errors.ts';
import type { Connection } from './transport/connection.ts';

type Kind = Pick<KubernetesObject, 'apiVersion' | 'kind'>;

/** Whether a kind can have a status, or the time at which to ask again because the server has not published it yet. */
export type StatusAnswer = boolean | { readonly askAgainAt: number };

/** What is known of one kind on one server. */
interface Inquiry {
  answer?: StatusAnswer;
  /** Present while a request is under way. All callers share it. */
  pending?: Promise<StatusAnswer> | undefined;
  attempts: number;
  /** Discovery has listed the kind without a status subresource, so only its schema is still needed. */
  isDiscovered: boolean;
}

/** A new CRD is published within seconds. An extension API server may never publish a schema. */
const UNPUBLISHED_BACKOFF: Backoff = { initialInterval: 1000, intervalMultiplier: 2, maxInterval: 300_000 };

/**
 * Finds out whether objects of a custom kind can have a status. It remembers each answer, because a CRD hardly ever
 * gains or loses its status. Every client may read discovery and the OpenAPI documents, whereas reading a CRD takes a
 * permission. Where the server refuses to tell, the kind is taken to have a status.
 */
export class StatusSupport {
  readonly #inquiries = new Map<string, Inquiry>();

  /** `server` tells the clusters apart, since each may define the kind in its own way. */
  async of(kind: Kind, connection: Connection, server: string): Promise<StatusAnswer> {
    const key = `${server} ${kind.apiVersion} ${kind.kind}`;
    const inquiry = this.#inquiries.get(key) ?? { attempts: 0, isDiscovered: false };
    this.#inquiries.set(key, inquiry);
    const { answer } = inquiry;
    if (typeof answer === 'boolean' || (answer && connection.clock.now() < answer.askAgainAt)) return answer;
    return (inquiry.pending ??= ask(kind, connection, inquiry).finally(() => (inquiry.pending = undefined)));
  }
}

async function ask(kind: Kind, connection: Connection, inquiry: Inquiry): Promise<StatusAnswer> {
  const hasStatus = await readSupport(kind, connection, inquiry).catch((error: unknown) => {
    if (isApiError(error, 403)) return true;
    if (isApiError(error, 404)) return undefined;
    throw error;
  });
  return (inquiry.answer = hasStatus ?? {
    askAgainAt: connection.clock.now() + backoffDelay(UNPUBLISHED_BACKOFF, ++inquiry.attempts),
  });
}

/** `undefined` while discovery or the OpenAPI document lacks the kind. */
async function readSupport(
  { apiVersion, kind }: Kind,
  connection: Connection,
  inquiry: Inquiry,
): Promise<boolean | undefined> {
  const read = async (path: string): Promise<unknown> =>
    parseBody((await connection.send({ method: 'GET', path })).body);
  if (!inquiry.isDiscovered) {
    const { resources } = (await read(`/apis/${apiVersion}`)) as { resources: ServedKind[] };
    const served = resources.filter((resource) => resource.kind === kind);
    if (served.length === 0) return undefined;
    if (served.some(({ name }) => name.endsWith('/status'))) return true;
    inquiry.isDiscovered = true;
  }

  // Some kinds have a status but no subresource for it.
  const schemas = valueAt(await read(`/openapi/v3/apis/${apiVersion}`), ['components', 'schemas']);
  const { group, version } = splitApiVersion(apiVersion);
  const schema = Object.values(schemas ?? {}).find((candidate) =>
    (field(candidate, 'x-kubernetes-group-version-kind') as Record<string, string>[] | undefined)?.some(
      (each) => each['group'] === group && each['version'] === version && each['kind'] === kind,
    ),
  );
  return schema === undefined ? undefined : valueAt(schema, ['properties', 'status']) !== undefined;
}
