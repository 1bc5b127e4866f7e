import type { Subscribable, Unsubscribable } from 'rxjs';
import * as z from 'zod';
import type { PrimaryReference } from '../../api/context.ts';
import type { EventSource, EventSourceHost } from '../../api/event-source.ts';
import { ConfigurationError, toError } from '../../util/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { parseOptions } from '../../util/parse-options.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../../util/backoff.ts';
import { sleep } from '../../util/clock.ts';
import { callOrLog } from '../user-code.ts';
import { externalSourceShape, refuseSecondStart } from './external-source.ts';

/** Options of an {@link ObservableEventSource}. */
export interface ObservableOptions {
  name?: string;
  /** Runs every primary once the stream is back after an error. Turn it off if the stream replays what was missed. */
  triggerAllOnRecovery?: boolean;
}

const optionsSchema = z.strictObject({
  name: externalSourceShape.name,
  triggerAllOnRecovery: z.boolean().default(true),
});

/**
 * A subscription counts as healthy once it has lasted this long. An Observable cannot say that it is connected, and
 * one that is about to fail again may still replay old values first.
 */
const RECOVERED_AFTER = 5000;

/** Triggers each primary that an Observable emits. After an error it subscribes again, with backoff. */
export class ObservableEventSource<P extends KubernetesObject = KubernetesObject> implements EventSource<P> {
  readonly name: string | undefined;
  readonly #primaries: Subscribable<PrimaryReference>;
  readonly #triggersAll: boolean;
  #signal: AbortSignal | undefined;
  #failure: Error | undefined;

  constructor(primaries: Subscribable<PrimaryReference>, options: ObservableOptions = {}) {
    if (typeof primaries?.subscribe !== 'function') {
      throw new ConfigurationError(
        'The first argument of ObservableEventSource must be an Observable. Wrap anything else with from() of rxjs.',
      );
    }
    const { name, triggerAllOnRecovery } = parseOptions(optionsSchema, options, 'ObservableEventSource');
    this.name = name;
    this.#primaries = primaries;
    this.#triggersAll = triggerAllOnRecovery;
  }

  /** The last error, until a new subscription has held for five seconds. */
  get failure(): Error | undefined {
    return this.#failure;
  }

  start(host: EventSourceHost<P>): void {
    if (this.#signal?.aborted === false) refuseSecondStart(host);
    this.#signal = host.signal;
    this.#failure = undefined;
    void this.#follow(host);
  }

  async #follow(host: EventSourceHost<P>): Promise<void> {
    const { clock, signal, log } = host;
    for (let attempt = 1; !signal.aborted; attempt++) {
      const began = clock.now();
      const cancelRecovery = this.#failure && clock.setTimer(RECOVERED_AFTER, () => this.#recover(host));
      const error = await this.#subscribe(host);
      cancelRecovery?.();
      if (signal.aborted) return;
      if (!error) return this.#recover(host);
      this.#failure = error;
      log.error({ err: error }, 'The Observable failed, and will be subscribed to again');
      if (clock.now() - began > RECONNECT_BACKOFF.maxInterval) attempt = 1;
      await sleep(clock, backoffDelay(RECONNECT_BACKOFF, attempt), signal);
    }
  }

  /** Resolves when the subscription ends: with its error, if it has one. */
  async #subscribe(host: EventSourceHost<P>): Promise<Error | undefined> {
    let subscription: Unsubscribable | undefined;
    let end = (): void => {};
    try {
      return await new Promise<undefined>((resolve, reject) => {
        host.signal.addEventListener('abort', (end = () => resolve(undefined)));
        subscription = this.#primaries.subscribe({
          next: (primary) =>
            callOrLog(host.log, 'Triggering what the Observable emitted', '', undefined, () =>
              host.trigger(primary),
            ),
          error: reject,
          complete: end,
        });
      });
    } catch (error) {
      return toError(error);
    } finally {
      host.signal.removeEventListener('abort', end);
      callOrLog(host.log, 'Unsubscribing', '', undefined, () => subscription?.unsubscribe());
    }
  }

  #recover({ runtime, sourceName }: EventSourceHost<P>): void {
    if (!this.#failure) return;
    this.#failure = undefined;
    if (!this.#triggersAll) return;
    for (const { key } of runtime.primaries.values())
      runtime.triggerKey(key, { reason: 'secondary', source: sourceName }, true);
  }
}
