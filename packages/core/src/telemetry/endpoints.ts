import { once } from 'node:events';
import { createServer, type IncomingMessage, type RequestListener, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Connection } from '../client/transport/connection.ts';
import { ConfigurationError, toError } from '../util/errors.ts';
import type { Logger } from '../util/logger.ts';
import type { ExplainTarget, Explanation } from './explain.ts';
import type { Metrics } from './metrics.ts';
import { prepareSecureMetrics } from './secure-metrics.ts';

/** What the endpoints show. */
export interface Inspected {
  readonly metrics: Metrics | undefined;
  /** Where the tokens of scrapers are checked. */
  readonly connection: Connection;
  /** Why a restart would help, if it would. */
  livenessProblems(): string[];
  /** Why the operator is not doing its job, if it is not. */
  readinessProblems(): string[];
  explain(target: ExplainTarget): Explanation[];
}

/** Where the endpoints listen. A port that is absent has its default; `false` turns that listener off. */
export interface EndpointOptions {
  readonly host?: string | undefined;
  readonly port?: number | false | undefined;
  readonly explainPort?: number | false | undefined;
  readonly secureMetrics?: { port?: number | undefined; certificateFolder?: string | undefined } | undefined;
}

/** The port of the probes and metrics. */
export const DEFAULT_PORT = 8080;
/** The port of the metrics with `secureMetrics`. */
export const DEFAULT_SECURE_METRICS_PORT = 8443;
/** The port of `explain`. */
const DEFAULT_EXPLAIN_PORT = 8081;

const LOOPBACK = '127.0.0.1';

/** An HTTP response. */
export interface Answer {
  readonly status: number;
  readonly body: string;
  readonly type?: string;
}

type Routes = Record<string, ((url: URL, request: IncomingMessage) => Answer | Promise<Answer>) | undefined>;

/** Serves the probes and metrics, and on a loopback port of its own, `explain`. Returns the function that closes all. */
export async function serveEndpoints(
  inspected: Inspected,
  options: EndpointOptions,
  log: Logger,
): Promise<() => void> {
  const { metrics } = inspected;
  const { secureMetrics } = options;
  const ports = {
    port: options.port,
    explainPort: options.explainPort,
    'secureMetrics.port': secureMetrics?.port,
  };
  const servers: Server[] = [];
  const close = (): void => {
    for (const server of servers) server.close().closeAllConnections();
  };
  const listen = async (
    routes: Routes,
    host: string | undefined,
    option: keyof typeof ports,
    usual: number,
    server: Server = createServer(),
  ): Promise<number | undefined> => {
    const port = ports[option];
    if (port === false) return undefined;
    servers.push(server.on('request', listenerFor(routes)));
    try {
      await once(server.listen(port ?? usual, host), 'listening');
    } catch (error) {
      const isTaken = (error as NodeJS.ErrnoException).code === 'EADDRINUSE';
      if (!isTaken || port !== undefined) {
        throw new ConfigurationError(
          `Cannot listen on port ${port ?? usual}: ${toError(error).message}. Check the options "${option}" and "host".`,
        );
      }
      // A default port that is taken is no reason to fail: a second operator on a developer's machine should still
      // start.
      await once(server.listen(0, host), 'listening');
      log.warn(`Port ${usual} is taken, so another is used. Set "${option}" to choose one.`);
    }
    return (server.address() as AddressInfo).port;
  };

  const probes: Routes = {
    '/healthz': () => verdict(inspected.livenessProblems()),
    '/readyz': () => verdict(inspected.readinessProblems()),
    '/metrics': metrics && !secureMetrics ? () => answerScrape(metrics) : undefined,
  };
  const listenSecurely = async (host: string | undefined): Promise<number | undefined> => {
    if (!metrics || !secureMetrics) return undefined;
    const { server, refusalOf } = await prepareSecureMetrics(
      secureMetrics.certificateFolder,
      inspected.connection,
      log,
    );
    const routes: Routes = {
      '/metrics': async (_, { headers }) => (await refusalOf(headers.authorization)) ?? answerScrape(metrics),
    };
    return listen(routes, host, 'secureMetrics.port', DEFAULT_SECURE_METRICS_PORT, server);
  };
  try {
    // In a pod, the kubelet and Prometheus connect from outside. Elsewhere, loopback is enough and safer.
    const host = options.host ?? (process.env.KUBERNETES_SERVICE_HOST ? undefined : LOOPBACK);
    const port = await listen(probes, host, 'port', DEFAULT_PORT);
    const explainPort = await listen(
      { '/explain': (url, request) => answerExplain(inspected, url, request) },
      LOOPBACK,
      'explainPort',
      DEFAULT_EXPLAIN_PORT,
    );
    const secureMetricsPort = await listenSecurely(host);
    if (servers.length > 0) log.info({ port, explainPort, secureMetricsPort }, 'Listening');
  } catch (error) {
    close();
    throw error;
  }
  return close;
}

async function answerScrape({ registry }: Metrics): Promise<Answer> {
  return { status: 200, body: await registry.metrics(), type: registry.contentType };
}

function verdict(problems: string[]): Answer {
  return problems.length === 0
    ? { status: 200, body: 'ok\n' }
    : { status: 503, body: `${problems.join('\n')}\n` };
}

function answerExplain(inspected: Inspected, { searchParams }: URL, { headers }: IncomingMessage): Answer {
  // This refuses DNS rebinding, by which a web page makes a browser call loopback under the page's own host name.
  if (!/^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/.test(headers.host ?? ''))
    return { status: 403, body: 'Call this as localhost.\n' };
  const [kind, namespace, name] = ['kind', 'namespace', 'name'].map(
    (key) => searchParams.get(key) ?? undefined,
  );
  if (!name)
    return { status: 400, body: 'Name the primary: /explain?kind=KIND&namespace=NAMESPACE&name=NAME\n' };
  const explanations = inspected.explain({ kind, namespace, name });
  if (explanations.length === 0)
    return { status: 404, body: 'No controller of this operator serves that kind.\n' };
  return { status: 200, body: `${JSON.stringify(explanations, undefined, 2)}\n`, type: 'application/json' };
}

function listenerFor(routes: Routes): RequestListener {
  const answer = async (request: IncomingMessage): Promise<Answer> => {
    const url = new URL(request.url ?? '', 'http://localhost');
    const route = routes[url.pathname];
    if (!route)
      return {
        status: 404,
        body: `There are: ${Object.keys(routes)
          .filter((path) => routes[path])
          .join(' ')}\n`,
      };
    return request.method === 'GET' || request.method === 'HEAD'
      ? route(url, request)
      : { status: 405, body: 'Use GET.\n' };
  };
  return (request, response) => {
    void answer(request)
      .catch((error: unknown): Answer => ({ status: 500, body: `${toError(error).message}\n` }))
      .then(({ status, body, type = 'text/plain; charset=utf-8' }) =>
        response.writeHead(status, { 'content-type': type }).end(body),
      );
  };
}
