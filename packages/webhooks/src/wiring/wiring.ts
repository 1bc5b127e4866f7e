import type { Logger } from '@steersman/core';
import type { Api } from '../api.ts';
import type { Watched } from '../certificates/source.ts';
import type { Plan } from '../plan.ts';
import type { WebhookServer } from '../server/webhook-server.ts';

/** What a wiring works with. */
export interface WiringParts {
  readonly plan: Plan;
  readonly api: Api;
  readonly server: WebhookServer;
  readonly log: Logger;
  /** Aborts when the operator stops. */
  readonly signal: AbortSignal;
}

/** One way for the API server to reach our server, and to trust it. */
export interface Wiring {
  /** The objects whose changes call for a `refresh`. */
  readonly watched: readonly Watched[];
  /** Resolves once the server listens and can be called. */
  connect(): Promise<void>;
  /** Mends what has changed or fallen due. Resolves to the milliseconds until it has to look again. */
  refresh(): Promise<number>;
  /** Resolves once the API server sends nothing more. It follows a `connect` that has failed, too. */
  disconnect(): Promise<void>;
}
