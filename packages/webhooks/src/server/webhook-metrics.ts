import type { ExtensionHost } from '@steersman/core';
import { Counter, Gauge, Histogram, type Metric } from 'prom-client';

/** The metrics of webhooks, under controller-runtime's names where it has one. `webhook` is a webhook's path. */
export class WebhookMetrics {
  readonly #requests: Counter;
  readonly #inFlight: Gauge;
  readonly #latency: Histogram;
  readonly #failures: Counter;

  constructor(registry: NonNullable<ExtensionHost['metricsRegistry']>) {
    // An operator that is started again, or that has two sets of webhooks, has the metrics already.
    const metric = <M extends Metric>(
      Type: new (options: {
        name: string;
        help: string;
        labelNames: string[];
        registers: (typeof registry)[];
      }) => M,
      name: string,
      help: string,
      labelNames = ['webhook'],
    ): M =>
      (registry.getSingleMetric(name) as M | undefined) ??
      new Type({ name, help, labelNames, registers: [registry] });
    const prefix = 'controller_runtime_webhook';
    this.#requests = metric(Counter, `${prefix}_requests_total`, 'Calls, by HTTP status.', [
      'webhook',
      'code',
    ]);
    this.#inFlight = metric(Gauge, `${prefix}_requests_in_flight`, 'Calls under way.');
    this.#latency = metric(Histogram, `${prefix}_latency_seconds`, 'Time per call.');
    this.#failures = metric(
      Counter,
      'steersman_webhook_failures_total',
      'Calls whose handler or conversion threw or timed out.',
    );
  }

  /** Starts a webhook's series at 0, because `rate()` misses the first increase of a series that appears with it. */
  add(webhook: string): void {
    for (const code of [200, 500]) this.#requests.inc({ webhook, code }, 0);
    this.#inFlight.inc({ webhook }, 0);
    this.#failures.inc({ webhook }, 0);
  }

  /** Counts a call as under way, until the returned function is given its HTTP status and its duration. */
  begin(webhook: string): (code: number, milliseconds: number) => void {
    this.#inFlight.inc({ webhook });
    return (code, milliseconds) => {
      this.#inFlight.dec({ webhook });
      this.#requests.inc({ webhook, code });
      this.#latency.observe({ webhook }, milliseconds / 1000);
    };
  }

  /** Counts a failure of the user's code. The API server is told of that in a response with the status 200. */
  countFailure(webhook: string): void {
    this.#failures.inc({ webhook });
  }
}
