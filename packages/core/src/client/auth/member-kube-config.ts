/**
 * Reads a kubeconfig that a tenant has put into a Secret. It may name a server and carry credentials, and nothing else
 * is of the tenant's choosing: no command runs, no file is read, and nothing is filled in from the operator's own
 * kubeconfig or proxy settings. No error quotes the text, because it reaches the primary's status.
 */
import { ConfigurationError } from '../../util/errors.ts';
import { isProxyUrl } from '../transport/proxy.ts';
import { parseKubeConfig, type KubeConfigEntries } from './kube-config-file.ts';
import type { KubeConfigLike } from './kube-config.ts';

/** A member's kubeconfig, reduced to its one context. */
export interface MemberKubeConfig extends KubeConfigLike {
  readonly server: string;
  readonly proxyUrl: string | undefined;
  /** The texts in it that no message may repeat. */
  readonly confidential: readonly string[];
}

/** Takes the place of the tenant's names, which messages about credentials would show. */
const NAME = 'member';
const NAMESPACE = /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/;

/** Throws a `ConfigurationError` unless the text is a self-contained kubeconfig with credentials. */
export function parseMemberKubeConfig(text: string): MemberKubeConfig {
  const entries = parseKubeConfig(text);
  refuseCommandsAndFiles(entries);
  const { clusters, users, contexts, currentContext } = entries;
  const context =
    currentContext || contexts.length > 1
      ? contexts.find(({ name }) => name === currentContext)
      : contexts[0];
  if (!context) throw refusal('selects no context. Set "current-context" to one of its contexts.');
  const cluster = clusters.find(({ name }) => name === context.cluster);
  const user = users.find(({ name }) => name === context.user);
  if (!cluster?.server.startsWith('https://') || !URL.canParse(cluster.server))
    throw refusal('needs a cluster with a server such as https://example.com:6443 for its context.');
  if (cluster.skipTLSVerify)
    throw refusal(
      'has "insecure-skip-tls-verify". Put the authority in "certificate-authority-data" instead.',
    );
  if (cluster.proxyUrl && !isProxyUrl(cluster.proxyUrl))
    throw refusal('needs a proxy-url such as http://example.com:3128, or none.');
  if (!user?.token?.trim() && !user?.certData && !user?.username)
    throw refusal('has no credentials for its context. Give its user a token or a client certificate.');
  const { namespace = 'default' } = context;
  if (!NAMESPACE.test(namespace))
    throw refusal(
      'has a context with an invalid namespace. Use up to 63 lower-case letters, digits and "-".',
    );
  return {
    server: cluster.server,
    proxyUrl: cluster.proxyUrl,
    getClusters: () => [{ ...cluster, name: NAME, ignoresProxyVariables: true }],
    getUsers: () => [{ ...user, name: NAME }],
    getContexts: () => [{ name: NAME, cluster: NAME, user: NAME, namespace }],
    getCurrentContext: () => NAME,
    confidential: [user.token?.trim(), user.password, new URL(cluster.server).host].flatMap(
      (value) => value || [],
    ),
  };
}

function refuseCommandsAndFiles({ clusters, users }: KubeConfigEntries): void {
  for (const { exec, authProvider } of users) {
    if (!exec && !authProvider) continue;
    throw refusal(
      `has a user with "${exec ? 'exec' : 'auth-provider'}", which would run in the operator's pod. ` +
        'Use the token of a service account, or a client certificate.',
    );
  }
  const files = [
    ...clusters.map(({ caFile }) => [caFile, 'certificate-authority', 'certificate-authority-data']),
    ...users.flatMap(({ tokenFile, certFile, keyFile }) => [
      [tokenFile, 'tokenFile', 'token'],
      [certFile, 'client-certificate', 'client-certificate-data'],
      [keyFile, 'client-key', 'client-key-data'],
    ]),
  ];
  const [, field, inline] = files.find(([path]) => path) ?? [];
  if (field)
    throw refusal(
      `names a file in "${field}", which would be read from the operator's pod. Put the content in "${inline}".`,
    );
}

function refusal(problem: string): ConfigurationError {
  return new ConfigurationError(`The kubeconfig ${problem}`);
}
