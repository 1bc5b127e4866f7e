import {
  isSpanContextValid,
  SpanKind,
  SpanStatusCode,
  trace,
  type Attributes,
  type Span,
  type Tracer,
} from '@opentelemetry/api';
import type { ApiRequest } from '../client/transport/exchange.ts';
import { toError } from '../util/errors.ts';

/** Spans for runs, dependents and requests. It exists only if the program has registered an OpenTelemetry SDK. */
export class Tracing {
  readonly #tracer: Tracer;

  private constructor(tracer: Tracer) {
    this.#tracer = tracer;
  }

  /**
   * Detects an SDK by starting a span. Without an SDK a span has no ids. With one it has, even if it is not sampled.
   */
  static detect(): Tracing | undefined {
    const tracer = trace.getTracer('steersman');
    const span = tracer.startSpan('operator start');
    span.end();
    return isSpanContextValid(span.spanContext()) ? new Tracing(tracer) : undefined;
  }

  /**
   * Runs `work` in a span. A run's span is a root, because the code that happened to schedule the run is not its cause.
   */
  span<T>(
    name: string,
    options: { attributes: Attributes; root?: boolean },
    work: (span: Span) => Promise<T>,
  ): Promise<T> {
    return this.#tracer.startActiveSpan(name, options, async (span) => {
      try {
        return await work(span);
      } catch (error) {
        markFailed(span, toError(error));
        throw error;
      } finally {
        span.end();
      }
    });
  }

  /** Records a request that has just ended, if a run made it. Neither its query nor its body is kept. */
  request({ method, path, stream }: ApiRequest, status: number, milliseconds: number): void {
    if (stream || !trace.getActiveSpan()?.isRecording()) return;
    const attributes = {
      'http.request.method': method,
      'url.path': path.split('?')[0],
      'http.response.status_code': status || undefined,
    };
    const span = this.#tracer.startSpan(method, {
      kind: SpanKind.CLIENT,
      attributes,
      startTime: performance.now() - milliseconds,
    });
    if (status === 0 || status >= 400) span.setStatus({ code: SpanStatusCode.ERROR });
    span.end();
  }
}

/** Marks a span as failed. */
export function markFailed(span: Span, error: Error): void {
  span.setStatus({ code: SpanStatusCode.ERROR, message: error.message });
}
