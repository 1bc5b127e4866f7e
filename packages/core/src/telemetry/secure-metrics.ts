import { readFile } from 'node:fs/promises';
import { createServer, type Server } from 'node:https';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import type { Connection } from '../client/transport/connection.ts';
import { issueCertificate } from '../util/certificates.ts';
import type { Clock } from '../util/clock.ts';
import { ConfigurationError, toError } from '../util/errors.ts';
import type { Logger } from '../util/logger.ts';
import type { Answer } from './endpoints.ts';
import { reviewBy, ScrapeAuthorizer, type Verdict } from './scrape-authorizer.ts';

/** The files are polled, because the kubelet updates them by swapping a symlink, which a file watcher can miss. */
const POLL_INTERVAL = 10_000;
const A_DAY = 86_400_000;

const REFUSALS: Partial<Record<Verdict, Answer>> = {
  unauthenticated: {
    status: 401,
    body: 'Send a valid Kubernetes token, as "Authorization: Bearer TOKEN".\n',
  },
  forbidden: {
    status: 403,
    body: 'This account needs a ClusterRole with "get" on the nonResourceURL /metrics.\n',
  },
  unchecked: {
    status: 503,
    body: "The token cannot be checked now. If that lasts, see the operator's log.\n",
  },
};

/** The server for `secureMetrics`, and a function that gives the refusal for an `Authorization` header, if any. */
export async function prepareSecureMetrics(
  certificateFolder: string | undefined,
  connection: Connection,
  log: Logger,
): Promise<{
  server: Server;
  refusalOf: (authorization: string | undefined) => Promise<Answer | undefined>;
}> {
  const authorizer = new ScrapeAuthorizer(reviewBy(connection), connection.clock, log);
  return {
    server: await createTlsServer(certificateFolder, connection.clock, log),
    refusalOf: async (authorization) => REFUSALS[await authorizer.decide(authorization)],
  };
}

/**
 * An HTTPS server with the certificate in `folder`, which it follows from when it listens until it is closed. Without
 * a folder it makes a certificate that outlasts the process.
 */
async function createTlsServer(folder: string | undefined, clock: Clock, log: Logger): Promise<Server> {
  if (folder === undefined) {
    const now = clock.date().getTime();
    const period = { notBefore: new Date(now - A_DAY), notAfter: new Date(now + 3650 * A_DAY) };
    const { cert, key } = await issueCertificate(['localhost', '127.0.0.1'], period);
    return createServer({ cert, key });
  }
  let pair = await readPair(folder);
  const server = createServer(pair);
  let cancel = (): void => {};
  const reload = async (): Promise<void> => {
    try {
      const found = await readPair(folder);
      if (found.cert !== pair.cert) server.setSecureContext((pair = found));
    } catch (error) {
      log.warn(`${toError(error).message} The earlier certificate stays in use.`);
    }
    schedule();
  };
  const schedule = (): void => {
    if (server.listening) cancel = clock.setTimer(POLL_INTERVAL, () => void reload());
  };
  return server.once('listening', schedule).once('close', () => cancel());
}

async function readPair(folder: string): Promise<{ cert: string; key: string }> {
  try {
    const read = (name: string): Promise<string> => readFile(join(folder, name), 'utf8');
    const pair = { cert: await read('tls.crt'), key: await read('tls.key') };
    // Node takes empty files for no certificate, and throws for any other that does not fit.
    if (!pair.cert || !pair.key) throw new Error('a file is empty');
    createSecureContext(pair);
    return pair;
  } catch (error) {
    throw new ConfigurationError(
      `"secureMetrics.certificateFolder" must hold a PEM certificate and its key, as tls.crt and tls.key, but ` +
        `${folder} does not: ${toError(error).message}.`,
    );
  }
}
