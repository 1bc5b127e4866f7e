import { setMaxListeners } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import type { KubeConfigSource } from '@steersman/core';
import {
  CredentialSource,
  loadKubeConfig,
  routeTo,
  systemClock,
  withRoute,
  type Route,
} from '@steersman/core/tooling';
import { endToEnd } from './exchange.ts';

/** The fault proxy's connection to the API server. It takes the route and the credentials that an operator would. */
export class Upstream {
  readonly #credentials: CredentialSource;
  readonly #agents: http.Agent[] = [];
  readonly #closing = new AbortController();
  #current: { route: Route; agent: http.Agent } | undefined;

  constructor(kubeConfig: KubeConfigSource) {
    this.#credentials = new CredentialSource(loadKubeConfig(kubeConfig), systemClock);
    setMaxListeners(0, this.#closing.signal);
  }

  /** The namespace of the kubeconfig's context. */
  get namespace(): string {
    return this.#credentials.namespace;
  }

  /** Sends the request on, with the kubeconfig's credentials in place of the proxy's token. */
  async forward({ method, url, headers }: IncomingMessage, body: Buffer): Promise<IncomingMessage> {
    const credentials = await this.#credentials.current();
    if (this.#closing.signal.aborted) throw new Error('The proxy has stopped.');
    const { route, agent } = this.#routeFor(credentials.tls);
    // Responses stay uncompressed, so that watch events can be told apart.
    const { authorization: _token, 'accept-encoding': _encoding, ...passed } = endToEnd(headers);
    const options = {
      agent,
      method,
      path: route.pathPrefix + url,
      headers: {
        ...passed,
        ...(headers.upgrade && { connection: 'Upgrade', upgrade: headers.upgrade }),
        ...route.headers,
        ...credentials.headers,
        host: new URL(this.#credentials.server).host,
        'content-length': body.length,
      },
    };
    // `node:http` serves an https:// server too, because the route's sockets already speak TLS.
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const request = http.request(options, resolve).on('error', reject);
      request.on('upgrade', (switched, socket, head) => {
        socket.on('error', () => {}).unshift(head);
        resolve(switched);
      });
      request.end(body);
    });
    if (response.statusCode === 401) this.#credentials.invalidate(credentials);
    return response;
  }

  close(): void {
    this.#closing.abort();
    for (const agent of this.#agents) agent.destroy();
  }

  /** A new client certificate needs new sockets. The earlier ones stay open, because they may carry watches. */
  #routeFor(tls: Route['tls']): { route: Route; agent: http.Agent } {
    if (this.#current?.route.tls === tls) return this.#current;
    const route = routeTo(this.#credentials.server, this.#credentials.proxyUrl, tls);
    const agent = withRoute(new http.Agent({ keepAlive: true }), route, this.#closing.signal);
    this.#agents.push(agent);
    return (this.#current = { route, agent });
  }
}
