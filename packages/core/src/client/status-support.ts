import type { KubernetesObject } from '../resource/object.ts';
import { splitApiVersion } from '../resource/resource-type.ts';
import { field, valueAt } from '../util/json.ts';
import { isApiError, parseBody } from './errors.ts';
import type { Connection } from './transport/connection.ts';

type Kind = Pick<KubernetesObject, 'apiVersion' | 'kind'>;

/** The answers of each server, by `<apiVersion> <kind>`. A CRD hardly ever gains or loses its status. */
const answers = new WeakMap<Connection, Map<string, Promise<boolean | undefined>>>();

/**
 * Whether objects of a custom kind can have a status. Where the server refuses to tell, they can. The answer is
 * `undefined` in the moment between a CRD's creation and the publishing of its schema.
 */
export async function supportsStatus(connection: Connection, kind: Kind): Promise<boolean | undefined> {
  const known = answers.get(connection) ?? new Map<string, Promise<boolean | undefined>>();
  answers.set(connection, known);
  const key = `${kind.apiVersion} ${kind.kind}`;
  const asking =
    known.get(key) ??
    ask(connection, kind).catch((error: unknown) => {
      if (isApiError(error, 403) || isApiError(error, 404)) return true;
      known.delete(key);
      throw error;
    });
  known.set(key, asking);
  const answer = await asking;
  if (answer === undefined) known.delete(key);
  return answer;
}

/** Every client may read discovery and the OpenAPI documents, whereas reading a CRD takes a permission. */
async function ask(connection: Connection, { apiVersion, kind }: Kind): Promise<boolean | undefined> {
  const read = async (path: string): Promise<unknown> =>
    parseBody((await connection.send({ method: 'GET', path })).body);
  const { resources } = (await read(`/apis/${apiVersion}`)) as {
    resources: { name: string; kind: string }[];
  };
  if (resources.some((served) => served.kind === kind && served.name.endsWith('/status'))) return true;

  // Some kinds have a status but no subresource for it.
  const document = await read(`/openapi/v3/apis/${apiVersion}`).catch((error: unknown) => {
    if (!isApiError(error, 404)) throw error;
  });
  const { group, version } = splitApiVersion(apiVersion);
  const name = [...group.split('.').toReversed(), version, kind].join('.');
  const schema = valueAt(document, ['components', 'schemas', name]);
  if (!schema) return undefined;
  return field(field(schema, 'properties'), 'status') !== undefined;
}
