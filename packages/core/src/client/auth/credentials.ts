import { X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { ConfigurationError } from '../../util/errors.ts';
import { finishesWithin, type Clock } from '../../util/clock.ts';
import { runExecPlugin, type ExecCredential, type ExecPlugin } from './exec-plugin.ts';
import { readConfiguredFile, type UserEntry } from './kube-config-file.ts';
import {
  reloadContext,
  resolveContext,
  toClientNode,
  type LoadedKubeConfig,
  type ResolvedContext,
} from './kube-config.ts';

/** What a TLS connection to the API server needs. Certificates and keys are PEM. */
export interface TlsOptions {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
  readonly servername?: string;
  readonly rejectUnauthorized: boolean;
}

/** What one request needs to prove who sends it. */
export interface Credentials {
  /** By lower-case name. Each value of a list is a header line of its own: the server does not split at commas. */
  readonly headers: Readonly<Record<string, string | string[]>>;
  /** The same object for as long as its content is unchanged. */
  readonly tls: TlsOptions;
}

/** The user's own proof of identity, without impersonation. */
interface Proof {
  readonly authorization?: string;
  readonly cert?: string;
  readonly key?: string;
}

/** Files are read again this often. The kubelet replaces a token at least two minutes before it expires. */
const REREAD_INTERVAL = 60_000;
/** A plugin's credential is renewed this long before it expires, so that none expires on its way. */
const EXPIRY_MARGIN = 10_000;
/** The least time between two renewals that no 401 asked for. */
const SHORTEST_INTERVAL = 1000;
const PROVIDER_TIMEOUT = 60_000;

/** Keeps the credentials of a kubeconfig's current context fresh. It works on demand and holds no timer. */
export class CredentialSource {
  /** The API server's URL, with any path prefix and no trailing slash. */
  readonly server: string;
  /** The context's namespace, else `default`. */
  readonly namespace: string;
  /** The cluster's `proxy-url`, or false if no proxy may be used. */
  readonly proxyUrl: string | false | undefined;

  readonly #kubeConfig: LoadedKubeConfig;
  readonly #clock: Clock;
  #target: ResolvedContext;
  /** Undefined before the first fetch, and after the server has refused the credentials. */
  #current: Credentials | undefined;
  #freshUntil = 0;
  #tls: TlsOptions | undefined;
  /** What the exec plugin returned last. */
  #issued: { plugin: ExecPlugin; credential: ExecCredential; renewAt: number } | undefined;
  #refreshing: Promise<Credentials> | undefined;

  constructor(kubeConfig: LoadedKubeConfig, clock: Clock) {
    this.#kubeConfig = kubeConfig;
    this.#clock = clock;
    this.#target = resolveContext(kubeConfig);
    this.server = this.#target.cluster.server.replace(/\/+$/, '');
    this.namespace = this.#target.context.namespace?.trim() || 'default';
    const { proxyUrl, ignoresProxyVariables } = this.#target.cluster;
    this.proxyUrl = proxyUrl || (ignoresProxyVariables ? false : undefined);
  }

  /** The credentials for the next request: at once while they are fresh, else after one shared refresh. */
  current(): Credentials | Promise<Credentials> {
    if (this.#current && this.#clock.now() < this.#freshUntil) return this.#current;
    return (this.#refreshing ??= this.#refresh().finally(() => (this.#refreshing = undefined)));
  }

  /** Call it when `used` got a 401. The next `current()` fetches new credentials, unless that has happened already. */
  invalidate(used: Credentials): void {
    if (used !== this.#current) return;
    this.#current = undefined;
    this.#issued = undefined;
  }

  async #refresh(): Promise<Credentials> {
    const previous = this.#current;
    let next: Credentials;
    try {
      next = await this.#fetch();
    } catch (error) {
      // A certificate may be replaced before its key, and a plugin can fail once. So the previous credentials stay
      // in use until the server refuses them.
      if (!this.#current) throw error;
      this.#freshUntil = this.#clock.now() + EXPIRY_MARGIN;
      return this.#current;
    }
    // A 401 arrived during the fetch, which may therefore have returned the very credentials that were refused.
    if (previous && !this.#current) return this.#refresh();
    this.#freshUntil = Math.min(this.#clock.now() + REREAD_INTERVAL, this.#issued?.renewAt ?? Infinity);
    // Unchanged credentials stay the same object, so that `invalidate` recognises them when a request in flight fails.
    this.#current = previous && isDeepStrictEqual(previous, next) ? previous : next;
    return this.#current;
  }

  async #fetch(): Promise<Credentials> {
    // After a refusal, the kubeconfig itself may hold newer credentials.
    const target = this.#current || !this.#tls ? this.#target : reloadContext(this.#kubeConfig, this.#target);
    const { cluster, user } = target;
    const ca = pem('certificate-authority', cluster.caData, cluster.caFile);
    const { authorization, cert, key } = await this.#prove(target, ca);
    const headers = { ...(authorization && { authorization }), ...impersonationHeaders(user) };
    if (authorization && !/^[ -~]+$/.test(authorization)) {
      throw new ConfigurationError(
        `The token of kubeconfig user "${user.name}" holds a line break or a character outside ASCII. Copy it again.`,
      );
    }
    if (authorization && this.server.startsWith('http:') && !cluster.skipTLSVerify) {
      throw new ConfigurationError(
        `Cluster "${cluster.name}" has an http:// server, so credentials would travel in clear text. Use https://, or set insecure-skip-tls-verify: true.`,
      );
    }
    const tls = {
      ...(ca && { ca }),
      ...((cert || key) && { cert, key }),
      ...(cluster.tlsServerName && { servername: cluster.tlsServerName }),
      rejectUnauthorized: !cluster.skipTLSVerify,
    };
    if (!this.#tls || !isDeepStrictEqual(tls, this.#tls)) this.#tls = checkedTls(tls, target);
    this.#target = target;
    return { headers, tls: this.#tls };
  }

  /** Uses the first authentication method that the user has, in kubectl's order, together with any client certificate. */
  async #prove(target: ResolvedContext, ca: string | undefined): Promise<Proof> {
    const { user } = target;
    const provided = user.authProvider?.config as { tokenFile?: string; exec?: ExecPlugin } | undefined;
    const pair = {
      cert: pem('client-certificate', user.certData, user.certFile),
      key: pem('client-key', user.keyData, user.keyFile),
    };
    const tokenFile = user.tokenFile ?? provided?.tokenFile;
    if (tokenFile) {
      const token = readConfiguredFile('token file', tokenFile).trim();
      if (!token) throw new ConfigurationError(`The token file ${tokenFile} is empty. Write a token to it.`);
      return { ...pair, authorization: `Bearer ${token}` };
    }
    if (user.token) return { ...pair, authorization: `Bearer ${user.token.trim()}` };
    if (user.username) {
      const login = Buffer.from(`${user.username}:${user.password ?? ''}`);
      return { ...pair, authorization: `Basic ${login.toString('base64')}` };
    }
    const plugin = (user.exec as ExecPlugin | undefined) ?? provided?.exec;
    if (plugin) return pair.cert ? pair : this.#askPlugin(plugin, target, ca);
    return this.#askProvider(user, pair);
  }

  async #askPlugin(plugin: ExecPlugin, { cluster }: ResolvedContext, ca: string | undefined): Promise<Proof> {
    let issued = this.#issued;
    if (issued?.plugin !== plugin || this.#clock.now() >= issued.renewAt) {
      const credential = await runExecPlugin(plugin, cluster, ca, this.#clock);
      const { expirationTimestamp: expiry } = credential;
      const lifetime = expiry ? Date.parse(expiry) - this.#clock.date().getTime() : Infinity;
      const use = Math.max(lifetime - EXPIRY_MARGIN, lifetime / 2, SHORTEST_INTERVAL);
      issued = this.#issued = { plugin, credential, renewAt: this.#clock.now() + use };
    }
    const { token, clientCertificateData, clientKeyData } = issued.credential;
    return {
      authorization: token ? `Bearer ${token.trim()}` : undefined,
      cert: clientCertificateData || undefined,
      key: clientKeyData || undefined,
    };
  }

  /** Gets credentials from client-node, which runs an `auth-provider` or an authenticator that the user added. */
  async #askProvider(user: UserEntry, pair: Proof): Promise<Proof> {
    const provider = (user.authProvider as { name?: string } | undefined)?.name;
    const subject = `The auth-provider ${provider ? `"${provider}" ` : ''}of kubeconfig user "${user.name}"`;
    const { authenticators = [] } = this.#kubeConfig;
    if (!user.authProvider && authenticators.length === 0) return pair;
    const contexts = [{ name: 'alone', cluster: '', user: user.name }];
    const alone = await toClientNode({
      clusters: [],
      users: [user],
      contexts,
      currentContext: 'alone',
      authenticators,
    });
    const options: { headers: Record<string, string>; cert?: string | Buffer; key?: string | Buffer } = {
      headers: {},
    };
    const applied = alone.applyToHTTPSOptions(options);
    // A provider's error is dropped: it can quote a command line and its output.
    if (!(await finishesWithin(this.#clock, PROVIDER_TIMEOUT, applied).catch(() => false))) {
      throw new Error(
        `${subject} failed or did not answer. Sign in again, and check with: kubectl auth whoami`,
      );
    }
    const authorization = options.headers['Authorization'] ?? options.headers['authorization'];
    const cert = pair.cert ?? options.cert?.toString();
    if (provider && !authorization && !cert) {
      throw new ConfigurationError(`${subject} gave no credentials. Sign in again, or use an exec plugin.`);
    }
    return { authorization, cert, key: pair.key ?? options.key?.toString() };
  }
}

function pem(field: string, base64: string | undefined, file: string | undefined): string | undefined {
  if (!base64 && !file) return undefined;
  const content = base64 ? Buffer.from(base64, 'base64').toString() : readConfiguredFile(field, file ?? '');
  if (content.includes('-----BEGIN ')) return content;
  throw new ConfigurationError(
    base64
      ? `The kubeconfig's ${field}-data must be PEM, encoded as base64.`
      : `The ${field} ${file} must be PEM.`,
  );
}

/** Checks the certificates early, so that the error can name the broken one. A failed handshake would not say which. */
function checkedTls(tls: TlsOptions, { cluster, user }: ResolvedContext): TlsOptions {
  if (!tls.cert !== !tls.key) {
    throw new ConfigurationError(
      `Kubeconfig user "${user.name}" needs both a client certificate and its key.`,
    );
  }
  let subject = `certificate authority of cluster "${cluster.name}"`;
  try {
    if (tls.ca) new X509Certificate(tls.ca);
    subject = `client certificate or key of user "${user.name}"`;
    if (tls.cert) createSecureContext({ cert: tls.cert, key: tls.key });
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new ConfigurationError(`The ${subject} cannot be used: ${code}. Get a new copy of the kubeconfig.`);
  }
  return tls;
}

function impersonationHeaders(user: UserEntry): Record<string, string | string[]> {
  const headers: Record<string, string | string[]> = {};
  const add = (name: string, values: string[] = []): void => {
    if (values.length === 0) return;
    if (!user.impersonateUser || values.some((value) => /\p{Cc}|^ | $/u.test(value))) {
      throw new ConfigurationError(
        `Kubeconfig user "${user.name}" cannot impersonate: "as" must be set, and no name may hold a control character or begin or end with a space.`,
      );
    }
    // Node writes headers as Latin-1 and the server reads UTF-8.
    const encoded = values.map((value) => Buffer.from(value).toString('latin1'));
    headers[`impersonate-${name}`] = encoded.length === 1 ? encoded.join() : encoded;
  };
  add('user', user.impersonateUser ? [user.impersonateUser] : []);
  add('uid', user.impersonateUid ? [user.impersonateUid] : []);
  add('group', user.impersonateGroups);
  for (const [key, values] of Object.entries(user.impersonateExtra ?? {})) {
    // The server lower-cases the name and then undoes percent-encoding, so capitals need encoding too.
    const escape = (character: string) => Buffer.from(character).toString('hex').replace(/../g, '%$&');
    add(`extra-${key.replace(/[^a-z0-9.-]/gu, escape)}`, values);
  }
  return headers;
}
