import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import type { KubeConfig } from '@kubernetes/client-node';
import { endToEnd } from './exchange.ts';

/** The proxy's side towards the one API server that it serves. */
export class Upstream {
  readonly #kubeConfig: KubeConfig;
  readonly #server: URL;
  readonly #transport: typeof http | typeof https;
  readonly #agent: http.Agent;
  #isClosed = false;

  constructor(kubeConfig: KubeConfig) {
    this.#kubeConfig = kubeConfig;
    this.#server = new URL(kubeConfig.getCurrentCluster()?.server ?? '');
    this.#transport = this.#server.protocol === 'http:' ? http : https;
    this.#agent = new this.#transport.Agent({ keepAlive: true });
  }

  /** Sends the request on, with the kubeconfig's credentials in place of the proxy's token. */
  async forward({ method, url, headers }: IncomingMessage, body: Buffer): Promise<IncomingMessage> {
    // Responses stay uncompressed, so that watch events can be told apart.
    const { authorization: _token, 'accept-encoding': _encoding, ...passed } = endToEnd(headers);
    const options: https.RequestOptions = {
      method,
      path: this.#server.pathname.replace(/\/$/, '') + url,
      headers: { ...passed, 'content-length': body.length },
    };
    await this.#kubeConfig.applyToHTTPSOptions(options);
    if (this.#isClosed) throw new Error('The proxy has stopped.');
    // client-node's agent keeps no connection alive, and is needed only for a proxy-url.
    if (!this.#kubeConfig.getCurrentCluster()?.proxyUrl) options.agent = this.#agent;
    return new Promise((resolve, reject) => {
      this.#transport.request(this.#server, options, resolve).on('error', reject).end(body);
    });
  }

  close(): void {
    this.#isClosed = true;
    this.#agent.destroy();
  }
}
