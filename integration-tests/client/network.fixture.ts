// What can stand between a client and the API server: a load balancer with a certificate of its own, and proxies.
import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { connect, createServer, isIP, type AddressInfo, type Server, type Socket } from 'node:net';
import { pipeline, type Duplex } from 'node:stream';
import { afterAll } from '@jest/globals';
import type { KubeConfig } from '@kubernetes/client-node';
import { generate } from 'selfsigned';

export interface Certificate {
  cert: string;
  key: string;
}

/** A serving certificate for `hosts`, or an authority if there are none. Without an issuer it is self-signed. */
export async function certificate(name: string, issuer?: Certificate, hosts?: string[]) {
  const altNames = (hosts ?? []).map((host) =>
    isIP(host) ? { type: 7 as const, ip: host } : { type: 2 as const, value: host },
  );
  const generated = await generate([{ name: 'commonName', value: name }], {
    keyType: 'ec',
    algorithm: 'sha256',
    notBeforeDate: new Date(Date.now() - 3_600_000),
    ca: issuer,
    extensions: hosts
      ? [
          { name: 'basicConstraints', cA: false },
          { name: 'subjectAltName', altNames },
        ]
      : [{ name: 'basicConstraints', cA: true }],
  });
  return { cert: `${generated.cert}\n`, key: generated.private };
}

export interface ProxyOptions {
  /** The one `user:password` that is let through. By default none is asked for. */
  login?: string;
  /** Where the proxy listens. */
  host?: string;
  /** Where every tunnel leads, whatever the client asks for. */
  upstream: { host: string; port: number };
  /** Called with what the client asked for. */
  onRequest(target: string): void;
}

/** Servers on loopback, which stop after the file's tests. Each function returns its server's port. */
export function useNetwork() {
  const servers: Server[] = [];
  const sockets = new Set<Socket>();
  afterAll(() => {
    for (const socket of sockets) socket.destroy();
    return Promise.all(servers.map((server) => new Promise((closed) => server.close(closed))));
  });

  async function listen(server: Server, host = '127.0.0.1') {
    servers.push(server.on('connection', (socket) => sockets.add(socket.on('error', () => {}))));
    await once(server.listen(0, host), 'listening');
    return (server.address() as AddressInfo).port;
  }

  const join = (socket: Duplex, { upstream }: ProxyOptions) =>
    pipeline(socket, connect(upstream), socket, () => {});

  const relay = (from: http.IncomingMessage, to: http.ClientRequest, response: http.ServerResponse) =>
    from
      .pipe(to)
      .on('error', () => response.destroy())
      .on('response', (answer) => answer.pipe(response.writeHead(answer.statusCode!, answer.headers)));

  return {
    listen,

    /** Passes requests on to the real API server. Without TLS it adds the credentials, as `kubectl proxy` does. */
    loadBalancer(kubeConfig: KubeConfig, tls: https.ServerOptions | undefined, host?: string) {
      const { server, caData } = kubeConfig.getCurrentCluster()!;
      const handle: http.RequestListener = (request, response) => {
        const { method, url: path } = request;
        const authorization = tls
          ? (request.headers.authorization ?? '')
          : `Bearer ${kubeConfig.getCurrentUser()!.token}`;
        const options = { method, path, headers: { authorization }, ca: atob(caData!), agent: false };
        relay(request, https.request(server, options), response);
      };
      return listen(tls ? https.createServer(tls, handle) : http.createServer(handle), host);
    },

    httpProxy(options: ProxyOptions, tls?: Certificate) {
      const expected = options.login && `Basic ${Buffer.from(options.login).toString('base64')}`;
      const admits = ({ method, url, headers }: http.IncomingMessage) => {
        options.onRequest(`${method} ${url!.replace(/(\/\/[^/]+).*/, '$1')}`);
        return headers['proxy-authorization'] === expected;
      };
      const server: http.Server = tls ? https.createServer(tls) : http.createServer();
      server.on('request', (request, response) => {
        if (!admits(request)) return void response.writeHead(407).end();
        const path = new URL(request.url!).pathname;
        relay(request, http.request({ ...options.upstream, path, agent: false }), response);
      });
      server.on('connect', (request, socket) => {
        if (!admits(request)) return void socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
        socket.write('HTTP/1.1 200 OK\r\n\r\n');
        join(socket, options);
      });
      return listen(server, options.host);
    },

    /** SOCKS5, with the messages of RFC 1928 and the login of RFC 1929. */
    socksProxy(options: ProxyOptions) {
      const serve = async (socket: Socket) => {
        const read = async () => (await once(socket, 'data'))[0] as Buffer;
        await read();
        socket.write(Buffer.of(5, options.login ? 2 : 0));
        if (options.login) {
          const login = await read();
          const userEnd = 2 + login[1]!;
          const given = `${login.toString('utf8', 2, userEnd)}:${login.toString('utf8', userEnd + 1)}`;
          if (given !== options.login) return void socket.end(Buffer.of(1, 1));
          socket.write(Buffer.of(1, 0));
        }
        // The request's tail is the type of the address, the address and the port.
        options.onRequest((await read()).toString('hex', 3));
        socket.write(Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
        join(socket, options);
      };
      return listen(
        createServer((socket) => void serve(socket).catch(() => socket.destroy())),
        options.host,
      );
    },
  };
}
