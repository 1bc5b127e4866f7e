import type { Subject } from 'rxjs';
import type { RestartReason } from '../cache/informer.ts';
import type { ApiRequest } from '../client/transport/exchange.ts';
import type { Collection } from '../client/reads.ts';
import { loadRxjs } from '../util/lazy-libraries.cts';
import type { OperatorEvent } from './events.ts';
import type { Metrics } from './metrics.ts';
import type { Tracing } from './tracing.ts';

/**
 * Where an operator reports what it does. Metrics and tracing are absent while they are off, and then cost one check.
 */
export class Telemetry {
  metrics: Metrics | undefined;
  tracing: Tracing | undefined;
  /** The API server's host, for the `host` label of the request metrics. */
  host = '';

  #events: Subject<OperatorEvent> | undefined;

  /** Created on first use, so that an operator whose events nobody reads does not load rxjs. */
  get events(): Subject<OperatorEvent> {
    return (this.#events ??= new (loadRxjs().Subject)<OperatorEvent>());
  }

  readonly emit = (event: OperatorEvent): void => this.#events?.next(event);

  readonly onRequest = (request: ApiRequest, status: number, milliseconds: number): void => {
    this.metrics?.requests.inc({ code: status || '<error>', method: request.method, host: this.host });
    this.tracing?.request(request, status, milliseconds);
  };

  readonly onWatchRestart = ({ type, namespace }: Collection, reason: RestartReason): void => {
    this.metrics?.watchRestarts.inc({ resource: type.id, reason });
    this.emit({ type: 'watchRestarted', resource: type.id, namespace, reason });
  };
}
