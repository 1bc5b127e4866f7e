/**
 * Decides in which cluster, and as whom, a dependent reaches its objects. Every request about such an object goes
 * through {@link objectClientOf}. `context.client` is the operator in its own cluster, and is for the primary.
 */
import * as z from 'zod';
import { warnOnPrimary, type Context } from '../../api/context.ts';
import { callback } from '../../api/option-schemas.ts';
import { internalsOf } from '../../api/run-internals.ts';
import type { KubernetesClient } from '../../client/client.ts';
import { ApiError, isApiError, isNamespaceTerminating, wordingOf } from '../../client/errors.ts';
import { impersonating } from '../../client/impersonation.ts';
import { ServiceAccount } from '../../resource/kinds.ts';
import { keyOf, type KubernetesObject, type ResourceID } from '../../resource/object.ts';
import type { Permission } from '../../resource/permission.ts';
import { TerminalError } from '../../util/errors.ts';

/**
 * The service account as which a dependent writes. A name alone is in the primary's namespace. Never let the author of
 * a namespaced primary choose the namespace, or they could name an account that has more rights than they have.
 */
export type ServiceAccountOption<P> = string | ResourceID | ((primary: P) => string | ResourceID);

const accountName = z.string().regex(/^[a-z\d]([a-z\d.-]{0,251}[a-z\d])?$/);
const accountSchema = z.union([
  accountName,
  z.object({ name: accountName, namespace: accountName.optional() }),
]);

/** Checks a {@link ServiceAccountOption}. */
export const serviceAccountSchema = z.union(
  [accountSchema, callback],
  'must be the name of a service account, { name, namespace }, or a function of the primary that returns one of them',
);

/** The options of a dependent that say as whom it writes. */
export interface AccountOptions<P> {
  readonly serviceAccount?: ServiceAccountOption<P> | undefined;
}

/** The client for every request about a dependent's objects. */
export function objectClientOf<P extends KubernetesObject>(
  options: AccountOptions<P>,
  context: Context<P>,
): KubernetesClient {
  return asAccount(clusterClientOf(context), options, context.getPrimaryResource());
}

/** The client as the dependent's service account, if it has one. */
export function asAccount<P extends KubernetesObject>(
  client: KubernetesClient,
  options: AccountOptions<P>,
  primary: P,
): KubernetesClient {
  if (options.serviceAccount === undefined) return client;
  const account = accountOf(options, primary);
  const user = `system:serviceaccount:${account.namespace}:${account.name}`;
  return client.withScope((scope) =>
    impersonating(scope, user, (error) => {
      throw withRemedy(error, account);
    }),
  );
}

/** What the operator itself needs for a dependent's objects of one kind. */
export function objectPermissions<P>(
  resource: Permission['resource'],
  options: AccountOptions<P> & Pick<Permission, 'namespaces'>,
): Permission[] {
  const { serviceAccount, namespaces } = options;
  const verbs = serviceAccount ? ['list', 'watch'] : ['get', 'list', 'watch', 'create', 'patch', 'delete'];
  return [{ resource, verbs, namespaces }, ...impersonationPermissions(options)];
}

/** What it needs for a dependent that writes as a service account, apart from its watch. */
function impersonationPermissions<P>({ serviceAccount }: AccountOptions<P>): Permission[] {
  if (serviceAccount === undefined) return [];
  const verbs = ['get', 'impersonate'];
  if (typeof serviceAccount === 'function') return [{ resource: ServiceAccount, verbs }];
  const { name, namespace } = idIn(serviceAccount);
  return [
    { resource: ServiceAccount, verbs, names: [name], namespaces: namespace ? [namespace] : undefined },
  ];
}

/**
 * Whether a cleanup has failed only because its service account has gone, as it does with its namespace. Nobody is left
 * then in whose name the objects could be deleted, and the operator does not lend its own rights. So this reports that
 * the objects stay, and the caller lets the primary go.
 */
export async function hasLostItsAccount<P extends KubernetesObject>(
  error: unknown,
  options: AccountOptions<P>,
  context: Context<P>,
  dependent: string,
): Promise<boolean> {
  const errors: unknown[] = error instanceof AggregateError ? error.errors : [error];
  if (options.serviceAccount === undefined || !errors.every((one) => isApiError(one, 403))) return false;
  const account = accountOf(options, context.getPrimaryResource());
  if (await clusterClientOf(context).get(ServiceAccount, account)) return false;
  const message =
    `The service account "${keyOf(account)}" has gone, so the objects of "${dependent}" were not deleted. ` +
    `Delete by hand those that do not go with their namespace. ${(error as Error).message}`;
  warnOnPrimary(context, 'ServiceAccountGone', message);
  return true;
}

function clusterClientOf<P extends KubernetesObject>(context: Context<P>): KubernetesClient {
  return internalsOf(context).member?.client ?? context.client;
}

function idIn(account: string | ResourceID): ResourceID {
  return typeof account === 'string' ? { name: account } : account;
}

function accountOf<P extends KubernetesObject>(
  { serviceAccount }: AccountOptions<P>,
  primary: P,
): ResourceID {
  const given = typeof serviceAccount === 'function' ? serviceAccount(primary) : serviceAccount;
  const parsed = accountSchema.safeParse(given);
  // Going on as the operator would grant the primary's author all of the operator's rights.
  if (!parsed.success) {
    throw new TerminalError(
      `serviceAccount() must return the name of a service account, but returned ${JSON.stringify(given)}, so nothing was written.`,
    );
  }
  const { name, namespace = primary.metadata.namespace } = idIn(parsed.data);
  if (namespace !== undefined) return { name, namespace };
  throw new TerminalError(
    `"serviceAccount" must give { name, namespace }, because a ${primary.kind} is cluster-scoped and has no namespace.`,
  );
}

function withRemedy(error: unknown, account: ResourceID): unknown {
  if (!isApiError(error, 403) || isNamespaceTerminating(error)) return error;
  const wording = wordingOf(error.message);
  // A quota or an admission policy refuses with a 403 too, and no role would help there.
  if (!/User "" (cannot|.*is attempting to grant)|you can't (set finalizers|delete)/i.test(wording))
    return error;
  const remedy = wording.includes('cannot impersonate')
    ? `The operator may not act as the service account "${keyOf(account)}". Grant it "impersonate" on that account.`
    : `The service account "${keyOf(account)}" may not do this. Check that it exists, and bind it to a role that allows it.`;
  const { code, reason, causes, objectName: name } = error;
  return new ApiError({
    code,
    reason,
    message: `${remedy} ${error.message}`,
    details: { name, causes: [...causes] },
  });
}
