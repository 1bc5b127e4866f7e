// rxjs's main module loads every operator that it has, which costs 10 MB that bundlers cannot shake off.
import { Subject } from 'rxjs/internal/Subject';
import type { RestartReason } from '../../cache/informer.ts';
import type { ApiRequest } from '../../client/exchange.ts';
import type { Collection } from '../../client/reads.ts';
import type { OperatorEvent } from './events.ts';
import type { Metrics } from './metrics.ts';
import type { Count } from './series.ts';
import type { Tracing } from './tracing.ts';

/** Where an operator reports what it does. Each outlet that is off is absent, and then costs one check. */
export class Telemetry {
  readonly events = new Subject<OperatorEvent>();
  metrics: Metrics | undefined;
  tracing: Tracing | undefined;
  /** The API server's, for the `host` label. */
  host = '';
  /** By status, then by method. */
  readonly #requests = new Map<number, { [Method in ApiRequest['method']]?: Count | undefined }>();

  readonly emit = (event: OperatorEvent): void => this.events.next(event);

  readonly onRequest = (request: ApiRequest, status: number, milliseconds: number): void => {
    this.#requestsOf(request.method, status)?.add();
    this.tracing?.request(request, status, milliseconds);
  };

  readonly onWatchRestart = ({ type, namespace }: Collection, reason: RestartReason): void => {
    this.metrics?.watchRestarts.of({ resource: type.id, reason }).add();
    this.emit({ type: 'watchRestarted', resource: type.id, namespace, reason });
  };

  #requestsOf(method: ApiRequest['method'], status: number): Count | undefined {
    let byMethod = this.#requests.get(status);
    if (!byMethod) this.#requests.set(status, (byMethod = {}));
    return (byMethod[method] ??= this.metrics?.requests.of({
      code: status || '<error>',
      method,
      host: this.host,
    }));
  }
}
