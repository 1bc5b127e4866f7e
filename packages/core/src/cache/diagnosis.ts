import type { Collection } from '../client/reads.ts';
import type { Connection } from '../client/transport/connection.ts';
import { ConnectionError, isApiError } from '../client/errors.ts';
import { discoverKind, type ServedKind } from '../client/discovery.ts';
import { ConfigurationError } from '../util/errors.ts';
import { qualifiedName, type ResourceType } from '../resource/resource-type.ts';

/** A collection as a person would name it. */
export function describeCollection({ type, namespace }: Collection): string {
  if (type.scope === 'Cluster') return qualifiedName(type);
  return `${qualifiedName(type)} in ${namespace === undefined ? 'all namespaces' : `namespace "${namespace}"`}`;
}

/** Whether trying again is likely to help with no one's intervention. */
export function isTransient(error: unknown): boolean {
  return isApiError(error) && (error.code >= 500 || error.code === 429 || error.code === 410);
}

/** Whether a cache could not start because the server does not serve its kind. */
export function isKindMissing(error: unknown): boolean {
  return error instanceof Error && isApiError(error.cause, 404);
}

/** Turns the failure of a list or watch into an error that names the cause and the remedy. */
export async function diagnose(
  connection: Connection,
  collection: Collection,
  verb: 'list' | 'watch',
  cause: Error,
): Promise<Error> {
  const remedy = await remedyFor(connection, collection, cause);
  const reason = cause.message.replace(/\.$/, '');
  return new Error(`Cannot ${verb} ${describeCollection(collection)}: ${reason}. ${remedy}`.trim(), {
    cause,
  });
}

async function remedyFor(connection: Connection, collection: Collection, error: Error): Promise<string> {
  if (error instanceof ConnectionError) {
    return 'Check that the cluster is running, and that the kubeconfig has its address and certificate authority.';
  }
  if (isApiError(error, 401))
    return "The server does not accept the credentials. Renew them, or check the kubeconfig's user.";
  if (isApiError(error, 400)) return 'Check the labelSelector and fieldSelector options.';
  if (isApiError(error, 404)) return remedyForMissingKind(connection, collection);
  if (!isApiError(error, 403)) return '';
  const grant = `Grant "list" and "watch" on ${qualifiedName(collection.type)}`;
  if (collection.type.scope === 'Cluster') return `${grant} with a ClusterRole.`;
  if (collection.namespace !== undefined) return `${grant} with a Role in that namespace.`;
  return `${grant} with a ClusterRole, or narrow the "namespaces" option.`;
}

/** A failure that concerns one namespace that was selected by its labels, and not the operator as a whole. */
export class NamespaceFailure extends Error {
  readonly namespace: string;

  constructor(namespace: string, failure: Error | undefined) {
    super(failure?.message ?? `The namespace "${namespace}" has not been read yet.`, {
      cause: failure?.cause,
    });
    this.namespace = namespace;
  }
}

/** The failure of a watch as that of its selected namespace, unless the namespace has nothing to do with it. */
export function confinedTo(namespace: string | undefined, failure: Error | undefined): Error | undefined {
  return namespace && failure && !failsEverywhere(failure)
    ? new NamespaceFailure(namespace, failure)
    : failure;
}

/** Whether an informer would fail alike in any namespace, because its kind is missing or its selector is refused. */
export function failsEverywhere({ cause }: Error): boolean {
  return isApiError(cause, 404) || isApiError(cause, 400);
}

/** Throws if the kind's scope is not the server's. A list of all namespaces would succeed, and each write then fail. */
export async function checkScope(connection: Connection, { type, namespace }: Collection): Promise<void> {
  if (type.origin === 'builtIn' || namespace !== undefined) return;
  const mismatch = scopeMismatch(type, await discoverKind(connection, type));
  if (mismatch) throw new ConfigurationError(mismatch);
}

function scopeMismatch(type: ResourceType, actual: ServedKind | undefined): string | undefined {
  if (!actual || actual.namespaced === (type.scope === 'Namespaced')) return undefined;
  const [nature, scope] = actual.namespaced ? ['namespaced', 'Namespaced'] : ['cluster-scoped', 'Cluster'];
  return `This kind is ${nature} on the server: set its scope to "${scope}".`;
}

async function remedyForMissingKind(connection: Connection, { type }: Collection): Promise<string> {
  const actual = await discoverKind(connection, type);
  if (actual && actual.name !== type.plural)
    return `The server calls this kind "${actual.name}": set that as its plural.`;
  const mismatch = scopeMismatch(type, actual);
  if (mismatch) return mismatch;
  if (type.origin === 'builtIn')
    return `This version of Kubernetes does not serve ${type.kind} in ${type.apiVersion}.`;
  const source =
    type.origin === 'own'
      ? `toCustomResourceDefinition(${type.kind}) returns it`
      : 'it comes with the project that defines the kind';
  return `Install the CustomResourceDefinition "${qualifiedName(type)}" with version ${type.version}; ${source}.`;
}
