import { hash } from 'node:crypto';
import type { MemberAccess } from '../api/event-source.ts';
import type { NamespaceSet } from '../cache/resource-cache.ts';
import { resolveContext } from '../client/auth/kube-config.ts';
import { parseMemberKubeConfig } from '../client/auth/member-kube-config.ts';
import type { Secret } from '../resource/kinds.ts';
import { isNewerVersion, type KubernetesObject } from '../resource/object.ts';
import { ConfigurationError, toError } from '../util/errors.ts';
import { AllowedHosts } from './allowed-hosts.ts';
import { MemberCluster } from './member-cluster.ts';
import { MemberSources, type MemberSourcesOptions } from './member-sources.ts';

/** A member cannot be used. No retry is needed, because its recovery or a change of its Secret causes a run. */
export class MemberUnreachable extends Error {}

/** Where a Secret may have its kubeconfig. Cluster API uses `value`, and vcluster `config`. */
const SECRET_KEYS = ['kubeconfig', 'value', 'config'];

/** One member of one fleet, for as long as a primary uses it. It outlasts its kubeconfigs and its outages. */
export class Member<P extends KubernetesObject> {
  /** The keys of the primaries that use it. */
  readonly users = new Set<string>();
  readonly #options: Omit<MemberSourcesOptions<P>, 'pool' | 'isUser'>;
  #secret: { uid?: string | undefined; version: string; content: string | undefined } | undefined;
  /** What is wrong with the kubeconfig. */
  #problem: string | undefined;
  #cluster: MemberCluster | undefined;
  #leaveCluster: (() => void) | undefined;
  #sources: MemberSources<P> | undefined;

  constructor(options: Omit<MemberSourcesOptions<P>, 'pool' | 'isUser'>) {
    this.#options = options;
  }

  /** For how many milliseconds the oldest request to it has been waiting. */
  get longestWait(): number {
    return this.#cluster?.longestWait ?? 0;
  }

  /** Connects anew if the kubeconfig has changed. A run that has read an older version of the Secret changes nothing. */
  useSecret({ metadata: { uid, resourceVersion: version = '' }, data }: Secret, access: MemberAccess): void {
    const known = this.#secret;
    if (known && known.uid === uid && !isNewerVersion(version, known.version)) return;
    const content = SECRET_KEYS.map((key) => data?.[key]).find(Boolean);
    this.#secret = { uid, version, content };
    if (known && known.content === content) return;
    this.close();
    this.#problem = undefined;
    try {
      this.#connect(content, access);
    } catch (error) {
      this.#problem = toError(error).message;
    }
  }

  /** Disconnects, because the credentials have been taken away. */
  forgetSecret(reason: string): void {
    this.close();
    this.#secret = undefined;
    this.#problem = reason;
  }

  /** Its sources, up to date. */
  async open(): Promise<MemberSources<P>> {
    for (;;) {
      const cluster = this.#cluster;
      await cluster?.probed;
      if (cluster !== this.#cluster) continue;
      this.assertReachable();
      const pool = cluster?.pool ?? this.#options.host.runtime.pool;
      const isUser = (key: string): boolean => this.users.has(key);
      const sources = (this.#sources ??= new MemberSources({ ...this.#options, pool, isUser }));
      const [start] = await Promise.allSettled([sources.start()]);
      if (start.status === 'fulfilled' && !sources.isClosed) return sources;
      // Sources that were closed meanwhile have a successor, or the member has failed. The next round tells which.
      if (start.status === 'fulfilled' || !sources.hasFailedToStart) continue;
      if (sources === this.#sources) this.#closeSources();
      throw start.reason;
    }
  }

  assertReachable(): void {
    const problem = this.#problem ?? this.#cluster?.outage;
    if (problem !== undefined) throw new MemberUnreachable(problem);
  }

  releasePrimary(primaryKey: string): void {
    this.users.delete(primaryKey);
    this.#sources?.releasePrimary(primaryKey);
  }

  changeNamespaces(namespaces: NamespaceSet): void {
    this.#sources?.changeNamespaces(namespaces);
  }

  /** It has failed or recovered, so its users have to run, and to read everything anew. */
  #restart(): void {
    const { host, key } = this.#options;
    this.#closeSources();
    for (const user of this.users)
      host.runtime.triggerKey(user, { reason: 'secondary', source: host.sourceName, key }, true);
  }

  close(): void {
    this.#closeSources();
    this.#leaveCluster?.();
    this.#cluster = this.#leaveCluster = undefined;
    // A run that is still under way must not take the missing connection for that of a unit test.
    this.#problem = 'Its connection has been closed.';
  }

  #closeSources(): void {
    this.#sources?.close();
    this.#sources = undefined;
  }

  #connect(content: string | undefined, access: MemberAccess): void {
    if (content === undefined)
      throw new ConfigurationError('Its Secret has no kubeconfig. Put one under the key "kubeconfig".');
    const { host, key, timeout, maxBytes, allowedHosts } = this.#options;
    const id = `${key} ${timeout} ${maxBytes} ${allowedHosts?.join()} ${hash('sha256', content)}`;
    let cluster = access.clusters.get(id) as MemberCluster | undefined;
    if (!cluster) {
      const kubeConfig = parseMemberKubeConfig(Buffer.from(content, 'base64').toString());
      const { pool: home } = host.runtime;
      const hosts = new AllowedHosts(allowedHosts, resolveContext(home.connection.kubeConfig).cluster.server);
      hosts.check(kubeConfig);
      const connection = access.connect(kubeConfig, key);
      connection.lookup = hosts.lookup;
      const log = home.environment.log.child({ member: key });
      cluster = new MemberCluster({ connection, kubeConfig, home, log, timeout, maxBytes });
      access.clusters.set(id, cluster);
    }
    const { listeners } = (this.#cluster = cluster);
    const restart = (): void => this.#restart();
    listeners.add(restart);
    this.#leaveCluster = () => {
      if (!listeners.delete(restart) || listeners.size > 0) return;
      access.clusters.delete(id);
      cluster.close();
    };
  }
}
