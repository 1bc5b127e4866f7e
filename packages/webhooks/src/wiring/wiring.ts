import type { Logger } from '@steersman/core';
import type { Backoff, ClusterConnection } from '@steersman/core/extension';
import type { Watched } from '../certificates/source.ts';
import type { Plan } from '../plan.ts';
import type { WebhookServer } from '../server/webhook-server.ts';

/** For trying again after the API server has refused a request, or was not reached. */
export const RETRY_BACKOFF: Backoff = { initialInterval: 250, intervalMultiplier: 2, maxInterval: 30_000 };

/** What a wiring works with. */
export interface WiringParts {
  readonly plan: Plan;
  readonly api: ClusterConnection;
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
  /**
   * Repairs what has changed, and renews what is due. Resolves to the milliseconds until the next refresh is needed.
   */
  refresh(): Promise<number>;
  /** Resolves once the API server sends nothing more. It is also called after a `connect` that failed. */
  disconnect(): Promise<void>;
}
