import { once } from 'node:events';
import { request, type Agent, type AgentOptions, type IncomingMessage } from 'node:http';
import type { LookupFunction, Socket } from 'node:net';
import { toError } from '../../util/errors.ts';
import type { TlsOptions } from '../auth/credentials.ts';
import { CONNECT_TIMEOUT, proxyDialer, serverDialer } from './dial.ts';
import { addressOf, isNearby, loginOf, proxyFromEnvironment } from './proxy.ts';

/** The way to one API server with one set of TLS material: directly, or through an HTTP, HTTPS or SOCKS5 proxy. */
export interface Route {
  readonly tls: TlsOptions;
  /** Whether bandwidth is plentiful, so that compressing a response would only cost the server CPU. */
  readonly isNearby: boolean;
  /** Goes before the path of each request. */
  readonly pathPrefix: string;
  /** Headers that each request needs on this route. */
  readonly headers: Readonly<Record<string, string>>;
  /**
   * Opens a socket that is ready for requests. `signal` ends a wait for the proxy's answer.
   * `protocols` are offered to the server by ALPN; the default is HTTP/1.1 alone.
   */
  connect(signal?: AbortSignal, protocols?: string[]): Promise<Socket>;
}

/** Chooses the route as kubectl does. Without a `proxyUrl`, the environment decides whether there is a proxy. */
export function routeTo(
  serverUrl: string,
  proxyUrl: string | false | undefined,
  tls: TlsOptions,
  lookup?: LookupFunction,
): Route {
  const server = new URL(serverUrl);
  const plain = {
    tls,
    isNearby: isNearby(serverUrl, process.env),
    pathPrefix: server.pathname.replace(/\/$/, ''),
    headers: {},
  };
  const dialServer = serverDialer(server, tls, lookup);
  const chosen = proxyUrl !== false && (proxyUrl || proxyFromEnvironment(serverUrl, process.env));
  if (!chosen) return { ...plain, connect: (_, protocols) => dialServer(protocols) };

  const proxy = new URL(chosen);
  const dialProxy = proxyDialer(proxy, tls, lookup);
  // The original error is dropped, because that of a SOCKS proxy holds the password.
  const blameProxy = (error: unknown): never => {
    const { message, code } = toError(error) as NodeJS.ErrnoException;
    throw new Error(`The proxy ${proxy.protocol}//${proxy.host} failed: ${message || code}`);
  };
  const isSocks = proxy.protocol.startsWith('socks');
  if (!isSocks && server.protocol === 'http:') {
    // Plain HTTP is not tunnelled: the proxy gets each request with its whole URL. Many allow CONNECT only to port 443.
    return {
      ...plain,
      pathPrefix: server.origin + plain.pathPrefix,
      headers: authorizationFor(proxy),
      connect: () => dialProxy().catch(blameProxy),
    };
  }

  const openTunnel = async (signal: AbortSignal | undefined): Promise<Socket> => {
    const socket = await dialProxy();
    const giveUp = (): void => void socket.destroy();
    signal?.addEventListener('abort', giveUp);
    try {
      signal?.throwIfAborted();
      await (isSocks ? requestSocksTunnel : requestHttpTunnel)(socket, proxy, server);
      return socket;
    } catch (error) {
      giveUp();
      throw error;
    } finally {
      signal?.removeEventListener('abort', giveUp);
    }
  };
  return {
    ...plain,
    connect: (signal, protocols) =>
      openTunnel(signal).then((tunnel) => dialServer(protocols, tunnel), blameProxy),
  };
}

/** Makes an agent of `node:http` or `node:https` open its sockets by this route. `signal` cancels those still opening. */
export function withRoute<A extends Agent>(agent: A, route: Route, signal?: AbortSignal): A {
  const connect = async (): Promise<Socket> => {
    const socket = await route.connect(signal);
    // The agent does not know a socket until it is open, so its `destroy()` would miss this one.
    if (signal?.aborted) socket.destroy();
    signal?.throwIfAborted();
    return socket;
  };
  return Object.assign(agent, {
    createConnection(_: AgentOptions, done: (error: unknown, socket?: Socket) => void): void {
      connect().then((socket) => done(null, socket), done);
    },
  });
}

async function requestHttpTunnel(socket: Socket, proxy: URL, server: URL): Promise<void> {
  const target = `${server.hostname}:${addressOf(server).port}`;
  const tunnel = request({
    createConnection: () => socket,
    method: 'CONNECT',
    path: target,
    headers: { host: target, connection: 'keep-alive', ...authorizationFor(proxy) },
  }).end();
  const giveUp = (): void => void tunnel.destroy(new Error(`It was silent for ${CONNECT_TIMEOUT / 1000} s.`));
  const timer = setTimeout(giveUp, CONNECT_TIMEOUT);
  const [{ statusCode }] = (await once(tunnel, 'connect').finally(() => clearTimeout(timer))) as [
    IncomingMessage,
  ];
  if (statusCode === 200) return;
  const remedy =
    statusCode === 407
      ? "Check the user name and password in the proxy's URL."
      : `Check that it may reach ${target}.`;
  throw new Error(`It answered ${statusCode}. ${remedy}`);
}

async function requestSocksTunnel(socket: Socket, proxy: URL, server: URL): Promise<void> {
  const { SocksClient } = await import('socks');
  const login = loginOf(proxy);
  await SocksClient.createConnection({
    command: 'connect',
    existing_socket: socket,
    proxy: {
      ...addressOf(proxy),
      type: 5,
      userId: login?.username.toString(),
      password: login?.password.toString(),
    },
    destination: addressOf(server),
    timeout: CONNECT_TIMEOUT,
  });
}

function authorizationFor(proxy: URL): Record<string, string> {
  const login = loginOf(proxy);
  if (!login) return {};
  const pair = Buffer.concat([login.username, Buffer.from(':'), login.password]);
  return { 'proxy-authorization': `Basic ${pair.toString('base64')}` };
}
