import { existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import type { Cluster, Context, KubeConfig, User } from '@kubernetes/client-node';
import { ConfigurationError } from '../../util/errors.ts';
import {
  readConfiguredFile,
  readKubeConfigFiles,
  type ClusterEntry,
  type KubeConfigEntries,
  type UserEntry,
} from './kube-config-file.ts';
import { isProxyUrl } from '../transport/proxy.ts';

/** A `KubeConfig` of `@kubernetes/client-node`, major 1 or 2. */
export interface KubeConfigLike {
  getClusters(): readonly Cluster[];
  getUsers(): readonly User[];
  getContexts(): readonly Context[];
  getCurrentContext(): string;
}

/** A `KubeConfig` of `@kubernetes/client-node`, or the path of a kubeconfig file. */
export type KubeConfigSource = KubeConfigLike | string;

/** One context of a kubeconfig with the entries that it names. */
export interface ResolvedContext {
  readonly context: Context;
  readonly cluster: ClusterEntry;
  readonly user: UserEntry;
}

type Authenticator = Parameters<KubeConfig['addAuthenticator']>[0];

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** A kubeconfig as plain data. It remembers its files, so that credentials written there later can be picked up. */
export interface LoadedKubeConfig extends KubeConfigEntries {
  readonly files?: readonly string[];
  /** The custom authenticators of the `KubeConfig` that this was copied from. */
  readonly authenticators?: readonly Authenticator[];
}

/** Lets client-node's own APIs (exec, logs, port-forward) use a kubeconfig's `tokenFile` too. */
const tokenFileAuthenticator: Authenticator = {
  isAuthProvider: (user: UserEntry) => user.tokenFile !== undefined,
  async applyAuthentication(user: UserEntry, options) {
    const token = readConfiguredFile('token file', user.tokenFile ?? '').trim();
    Object.assign((options.headers ??= {}), { Authorization: `Bearer ${token}` });
  },
};

/**
 * Makes a new client-node `KubeConfig`, which has no cached credentials. Nothing else loads client-node, because that
 * takes 70 MB and half a second.
 */
export async function toClientNode(loaded: LoadedKubeConfig): Promise<KubeConfig> {
  const kubeConfig = new (await import('./client-node.ts')).RoutedKubeConfig();
  const { clusters, users, contexts, currentContext, authenticators = [] } = loaded;
  kubeConfig.loadFromOptions({
    clusters: [...clusters],
    users: [...users],
    contexts: [...contexts],
    currentContext,
  });
  for (const authenticator of new Set([tokenFileAuthenticator, ...authenticators]))
    kubeConfig.addAuthenticator(authenticator);
  return kubeConfig;
}

/**
 * Loads and checks a kubeconfig. With no source it looks at `KUBECONFIG`, then `~/.kube/config`, then the
 * pod's service account. A given `KubeConfig` is copied, so changing its context later redirects nothing.
 */
export function loadKubeConfig(source?: KubeConfigSource): LoadedKubeConfig {
  if (source === undefined) return findKubeConfig(process.env, homedir());
  if (typeof source === 'string' && source !== '') return fromFiles([source]);
  if (typeof source === 'object' && typeof source?.getContexts === 'function') return copyOf(source);
  throw new ConfigurationError(
    'The option "kubeConfig" must be the path of a kubeconfig file or a KubeConfig of @kubernetes/client-node.',
  );
}

/** Looks at `KUBECONFIG`, then `~/.kube/config`, then the service account's files. Tests keep those under `root`. */
export function findKubeConfig(
  env: NodeJS.ProcessEnv,
  home: string,
  root = '',
  context?: string,
): LoadedKubeConfig {
  const listed = (env['KUBECONFIG'] ?? '').split(delimiter).filter(Boolean);
  if (listed.length > 0) {
    // Missing files are skipped, as by kubectl. If all are missing, going on would reach another cluster than was meant.
    const present = listed.filter((path) => existsSync(path));
    return fromFiles(present.length > 0 ? present : listed, 'KUBECONFIG', context);
  }
  const inHome = join(home, '.kube', 'config');
  if (existsSync(inHome)) return fromFiles([inHome], undefined, context);
  const host = env['KUBERNETES_SERVICE_HOST'];
  if (!host || context) throw noClusterError(`KUBECONFIG is not set and ${inHome} does not exist`);
  const mounted = (file: string): string => `${root}${SERVICE_ACCOUNT}/${file}`;
  if (!existsSync(mounted('token'))) {
    throw new ConfigurationError(
      `This pod has no service account token in ${SERVICE_ACCOUNT}. Set automountServiceAccountToken: true, or set KUBECONFIG.`,
    );
  }
  // client-node's loadFromCluster() would choose plain HTTP on some ports.
  const name = 'in-cluster';
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${env['KUBERNETES_SERVICE_PORT'] ?? 443}`;
  const namespace = existsSync(mounted('namespace'))
    ? readConfiguredFile('namespace file', mounted('namespace')).trim()
    : undefined;
  return {
    clusters: [{ name, server, caFile: mounted('ca.crt'), skipTLSVerify: false }],
    users: [{ name, tokenFile: mounted('token') }],
    contexts: [{ name, cluster: name, user: name, namespace }],
    currentContext: name,
  };
}

/** Resolves a context, by default the current one. Throws if anything that it needs is missing. */
export function resolveContext(entries: LoadedKubeConfig, name = entries.currentContext): ResolvedContext {
  const where = entries.files ? ` ${entries.files.join(', ')}` : '';
  const find = <T extends { name: string }>(kind: string, list: readonly T[], wanted: string): T => {
    const entry = list.find((candidate) => candidate.name === wanted);
    if (entry) return entry;
    const problem = wanted ? `has no ${kind} named "${wanted}"` : `selects no ${kind}`;
    const known = list.map((candidate) => `"${candidate.name}"`).join(', ') || 'none';
    const remedy = kind === 'context' ? 'use-context NAME' : `set-context ${name} --${kind} NAME`;
    throw new ConfigurationError(
      `The kubeconfig${where} ${problem}. Its ${kind}s: ${known}. Choose one with: kubectl config ${remedy}`,
    );
  };
  const context = find('context', entries.contexts, name);
  const cluster = find('cluster', entries.clusters, context.cluster);
  const user = context.user ? find('user', entries.users, context.user) : { name: '' };
  // The values are not shown: a URL may hold a password.
  if (!/^https?:\/\//.test(cluster.server) || !URL.canParse(cluster.server)) {
    throw new ConfigurationError(
      `In the kubeconfig${where}, cluster "${cluster.name}" needs a server such as https://example.com:6443.`,
    );
  }
  if (cluster.proxyUrl && !isProxyUrl(cluster.proxyUrl)) {
    throw new ConfigurationError(
      `In the kubeconfig${where}, cluster "${cluster.name}" needs a proxy-url such as http://example.com:3128.`,
    );
  }
  return { context, cluster, user };
}

/**
 * The target as its files describe it now. Nothing changes if they cannot be read, or if the context now leads
 * to another server or identity: credentials never go to a server that they were not meant for.
 */
export function reloadContext(kubeConfig: LoadedKubeConfig, target: ResolvedContext): ResolvedContext {
  if (!kubeConfig.files) return target;
  const identity = ({ cluster, user }: ResolvedContext): string =>
    JSON.stringify([cluster.server, user.name, user.impersonateUser, user.impersonateGroups]);
  try {
    const latest = resolveContext(readKubeConfigFiles(kubeConfig.files), target.context.name);
    return identity(latest) === identity(target) ? latest : target;
  } catch {
    return target;
  }
}

function fromFiles(paths: readonly string[], variable?: string, context?: string): LoadedKubeConfig {
  try {
    const files = paths.map((path) => resolve(path));
    return checked({ ...readKubeConfigFiles(files), files, ...(context && { currentContext: context }) });
  } catch (error) {
    if (!variable || !(error instanceof ConfigurationError)) throw error;
    throw new ConfigurationError(`${variable}: ${error.message}`);
  }
}

function copyOf(source: KubeConfigLike): LoadedKubeConfig {
  const copy = checked({
    clusters: [...source.getClusters()],
    users: [...source.getUsers()],
    contexts: [...source.getContexts()],
    currentContext: source.getCurrentContext(),
    authenticators: authenticatorsOf(source),
  });
  const { cluster } = resolveContext(copy);
  // client-node's loadFromDefault() invents this cluster when it finds no configuration.
  if (cluster.server === 'http://localhost:8080' && cluster.skipTLSVerify === undefined) {
    throw noClusterError('the given KubeConfig found no configuration and fell back to localhost:8080');
  }
  return copy;
}

/**
 * What was given to `addAuthenticator()`. client-node has no getter for it, so this reads a private field. If a release
 * renames that field, going on without the authenticators could connect as another user, or as none.
 */
function authenticatorsOf(source: KubeConfigLike): Authenticator[] {
  if (!('addAuthenticator' in source)) return [];
  const { custom_authenticators: added } = source as { custom_authenticators?: unknown };
  if (Array.isArray(added)) return [...(added as Authenticator[])];
  throw new ConfigurationError(
    'The given KubeConfig is from a version of @kubernetes/client-node whose authenticators cannot be read. Use version 1.4 or 2.0, or pass the path of a kubeconfig file.',
  );
}

function checked(kubeConfig: LoadedKubeConfig): LoadedKubeConfig {
  resolveContext(kubeConfig);
  return kubeConfig;
}

function noClusterError(reason: string): Error {
  return new ConfigurationError(
    `No cluster is configured: ${reason}. Set KUBECONFIG to a kubeconfig file, or pass its path as "kubeConfig".`,
  );
}
