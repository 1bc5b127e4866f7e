import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { AddressInfo } from 'node:net';
import { PassThrough, type Duplex } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import type { KubernetesClient } from '@steersman/core';
import { Pod } from '@steersman/core/kinds';
import type { WebSocket } from 'ws';
import type { Certificate } from '../cluster/credentials.ts';
import { NODE_ADDRESS } from './kubelet.ts';
import type { ExecRequest, PodBehaviour, PodRules } from './pod-rules.ts';
import { containerStatusesOf } from './pod-status.ts';

/** In Kubernetes' streaming protocol, the first byte of each WebSocket message names its channel. */
const CHANNEL = { stdin: 0, stdout: 1, stderr: 2, status: 3, close: 255 };
const PROTOCOLS = ['v5.channel.k8s.io', 'v4.channel.k8s.io'];

/** The kubelets' HTTPS endpoint, to which the API server passes requests for logs and commands. */
export class KubeletServer {
  readonly #server: Server;
  readonly #client: KubernetesClient;
  readonly #rules: PodRules;
  readonly #isNodeUp: ReadonlyMap<string, boolean>;
  readonly #upgraded = new Set<Duplex>();
  #failure: Error | undefined;

  /** It serves only a client that has the key of `certificate`, which is the API server. */
  constructor(
    client: KubernetesClient,
    rules: PodRules,
    isNodeUp: ReadonlyMap<string, boolean>,
    certificate: Certificate,
  ) {
    this.#client = client;
    this.#rules = rules;
    this.#isNodeUp = isNodeUp;
    // OpenSSL would refuse a serving certificate from a client, so it is compared here, and not verified.
    const { cert, key, authority } = certificate;
    const expected = new X509Certificate(cert).raw;
    this.#server = createServer({ cert, key, ca: authority, requestCert: true, rejectUnauthorized: false });
    this.#server.prependListener('secureConnection', (socket: TLSSocket) => {
      if (!socket.getPeerX509Certificate()?.raw.equals(expected)) socket.destroy();
    });
    this.#server.on('request', (request: IncomingMessage, response: ServerResponse) => {
      this.#serveLog(request, response).catch((error: Error) => response.writeHead(400).end(error.message));
    });
    this.#server.on('upgrade', (request: IncomingMessage, socket: Duplex, head: Buffer) => {
      this.#upgraded.add(socket);
      socket.on('error', () => {}).once('close', () => this.#upgraded.delete(socket));
      this.#serveExec(request, socket, head).catch(({ message }: Error) => {
        socket.end(
          `HTTP/1.1 400 Bad Request\r\ncontent-length: ${Buffer.byteLength(message)}\r\n\r\n${message}`,
        );
      });
    });
  }

  /** Returns the port. */
  async listen(): Promise<number> {
    await once(this.#server.listen(0, NODE_ADDRESS), 'listening');
    return (this.#server.address() as AddressInfo).port;
  }

  /** Rejects if a test's `logs` or `exec` function has thrown, since the caller may have swallowed that. */
  async close(): Promise<void> {
    const closed = new Promise((resolve) => this.#server.close(resolve));
    this.#server.closeAllConnections();
    for (const socket of this.#upgraded) socket.destroy();
    await closed;
    if (this.#failure) throw this.#failure;
  }

  /** Reads a path of the form `/ENDPOINT/NAMESPACE/POD/CONTAINER`. */
  async #target(request: IncomingMessage, expected: string) {
    const { pathname, searchParams: query } = new URL(request.url ?? '', 'https://kubelet');
    const [, endpoint, namespace, name = '', container = ''] = pathname.split('/');
    if (endpoint !== expected) throw new Error('A simulated node serves only logs and exec.');
    const pod = await this.#client.get(Pod, { namespace, name });
    const { containers = [], initContainers = [], nodeName = '' } = pod?.spec ?? {};
    const spec = [...containers, ...initContainers].find((each) => each.name === container);
    if (!pod || !spec) throw new Error(`container "${container}" in pod "${name}" is not available`);
    if (!this.#isNodeUp.get(nodeName)) throw new Error(`node "${nodeName}" is unreachable`);
    const status = containerStatusesOf(pod).find((each) => each.name === container);
    return { pod, container, query, status, behaviour: this.#rules.behaviourOf(pod, spec) };
  }

  async #serveLog(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { pod, container, query, status, behaviour } = await this.#target(request, 'containerLogs');
    const subject = `container "${container}" in pod "${pod.metadata.name}"`;
    const previous = query.get('previous') === 'true';
    if (!status?.lastState?.terminated) {
      if (previous) throw new Error(`previous terminated ${subject} not found`);
      if (!status?.state || status.state.waiting)
        throw new Error(
          `${subject} is waiting to start: ${status?.state?.waiting?.reason ?? 'ContainerCreating'}`,
        );
    }
    const { logs = '' } = behaviour;
    const text =
      typeof logs === 'string' ? logs : await this.#call('logs', () => logs({ pod, container, previous }));
    const all = text.match(/[^\n]*\n|[^\n]+/g) ?? [];
    const lines = all.slice(Math.max(0, all.length - Number(query.get('tailLines') ?? Infinity)));
    const prefix = query.get('timestamps') === 'true' ? `${new Date().toISOString()} ` : '';
    const body = Buffer.from(lines.map((line) => prefix + line).join(''));
    response.setHeader('content-type', 'text/plain');
    response.end(body.subarray(0, Number(query.get('limitBytes') ?? body.length)));
  }

  async #serveExec(request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    const { pod, container, query, status, behaviour } = await this.#target(request, 'exec');
    if (request.headers.upgrade?.toLowerCase() !== 'websocket')
      throw new Error('A simulated node runs commands only over WebSocket. Use kubectl 1.30 or later.');
    if (!status?.state?.running) throw new Error(`container not found ("${container}")`);

    const { WebSocketServer } = await import('ws');
    const handleProtocols = (offered: Set<string>) => PROTOCOLS.find((each) => offered.has(each)) ?? false;
    const sockets = new WebSocketServer({ noServer: true, handleProtocols });
    sockets.handleUpgrade(request, socket, head, (webSocket) => {
      const stdin = new PassThrough();
      if (query.get('input') !== '1') stdin.end();
      webSocket.on('error', () => {}).on('close', () => stdin.end());
      webSocket.on('message', (data: Buffer) => {
        if (data[0] === CHANNEL.close && data[1] === CHANNEL.stdin) stdin.end();
        else if (data[0] === CHANNEL.stdin && stdin.writable) stdin.write(data.subarray(1));
      });
      const command = query.getAll('command');
      void this.#exec(webSocket, query, behaviour, { pod, container, command, stdin });
    });
  }

  async #exec(
    webSocket: WebSocket,
    query: URLSearchParams,
    { exec = commandNotFound }: PodBehaviour,
    request: ExecRequest,
  ): Promise<void> {
    const send = (channel: number, data: string | Uint8Array) =>
      webSocket.send(Buffer.concat([Buffer.of(channel), Buffer.from(data)]));
    try {
      const result = await this.#call('exec', () => exec(request));
      const {
        stdout,
        stderr,
        exitCode = 0,
      } = typeof result === 'string' ? { stdout: result } : { ...result };
      if (stdout?.length && query.get('output') === '1') send(CHANNEL.stdout, stdout);
      if (stderr && query.get('tty') === '1') send(CHANNEL.stdout, stderr);
      else if (stderr && query.get('error') === '1') send(CHANNEL.stderr, stderr);
      send(CHANNEL.status, JSON.stringify(statusOfExit(exitCode)));
    } catch (error) {
      const { message } = error as Error;
      send(
        CHANNEL.status,
        JSON.stringify({ status: 'Failure', reason: 'InternalError', code: 500, message }),
      );
    }
    webSocket.close(1000);
  }

  async #call<R>(name: string, testFunction: () => R): Promise<Awaited<R>> {
    try {
      return await testFunction();
    } catch (cause) {
      const error = new Error(`The ${name} function of simulatePods threw: ${String(cause)}`, { cause });
      this.#failure ??= error;
      throw error;
    }
  }
}

const commandNotFound: NonNullable<PodBehaviour['exec']> = ({ command }) => ({
  stderr: `${command[0]}: no program runs in a simulated Pod. Give the answer with simulatePods(filter, { exec }).\n`,
  exitCode: 127,
});

function statusOfExit(exitCode: number): object {
  if (exitCode === 0) return { metadata: {}, status: 'Success' };
  return {
    metadata: {},
    status: 'Failure',
    reason: 'NonZeroExitCode',
    message: `command terminated with non-zero exit code: ${exitCode}`,
    details: { causes: [{ reason: 'ExitCode', message: String(exitCode) }] },
  };
}
