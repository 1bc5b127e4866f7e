import type { Server } from 'node:https';
import type { Connection } from '../client/transport/connection.ts';
import type { Logger } from '../util/logger.ts';
import type { Answer } from './endpoints.ts';
import { createTlsServer } from './metrics-tls.ts';
import { reviewBy, ScrapeAuthorizer, type Verdict } from './scrape-authorizer.ts';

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
