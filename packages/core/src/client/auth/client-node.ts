// This module is imported dynamically. A dynamic import of client-node itself would keep a bundler from dropping the
// parts of it that are not used.
import { Agent, type RequestOptions } from 'node:https';
import { isDeepStrictEqual } from 'node:util';
import { KubeConfig, type RequestContext } from '@kubernetes/client-node';
import { routeTo, withRoute } from '../transport/route.ts';

/**
 * A `KubeConfig` whose HTTPS connections take the same route as Steersman's own. With client-node's agents, exec and
 * logs would fail where the operator itself connects, such as under an intermediate authority or `HTTPS_PROXY`.
 */
export class RoutedKubeConfig extends KubeConfig {
  #last: { settings: Parameters<typeof routeTo>; agent: Agent } | undefined;

  /** client-node calls this for watches, logs, exec and port-forward. */
  override async applyToHTTPSOptions(
    options: Parameters<KubeConfig['applyToHTTPSOptions']>[0],
  ): Promise<void> {
    await super.applyToHTTPSOptions(options);
    const cluster = this.getCurrentCluster();
    if (!cluster?.server.startsWith('https:')) return;
    const tls = {
      ca: options.ca?.toString(),
      cert: options.cert?.toString(),
      key: (options.key as Buffer | string | undefined)?.toString(),
      servername: cluster.tlsServerName || undefined,
      rejectUnauthorized: !cluster.skipTLSVerify,
    };
    const settings: Parameters<typeof routeTo> = [cluster.server, cluster.proxyUrl, tls];
    if (!this.#last || !isDeepStrictEqual(settings, this.#last.settings))
      this.#last = { settings, agent: withRoute(new Agent(), routeTo(...settings)) };
    options.agent = this.#last.agent;
  }

  /** client-node calls this for the requests of its generated API clients. */
  override async applySecurityAuthentication(context: RequestContext): Promise<void> {
    const options: RequestOptions = {};
    await this.applyToHTTPSOptions(options);
    if (options.auth)
      context.setHeaderParam('Authorization', `Basic ${Buffer.from(options.auth).toString('base64')}`);
    for (const [name, value] of Object.entries(options.headers ?? {}))
      context.setHeaderParam(name, String(value));
    context.setAgent(options.agent as Agent);
  }
}
