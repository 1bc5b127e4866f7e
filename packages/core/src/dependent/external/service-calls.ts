import type { Context } from '../../api/context.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import { redactorOf } from '../../client/redaction.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { ExternalDependentSource } from './dependent-source.ts';
import type { ExternalCall } from './options.ts';
import { redactedError } from './secret-fields.ts';

/** The object that the option `credentials` refers to, or why it cannot be had. */
export interface Credentials {
  readonly resource?: unknown;
  readonly waitingFor?: string | undefined;
}

/** The error for a call that cannot be made. It is not terminal, since that would mean that the service had refused. */
export function missingCredentials(reason: string): Error {
  return new Error(`The service cannot be called without credentials, and ${reason}.`);
}

/** One run's calls to the user's functions. Each gets the credentials, and no error leaves with a secret in it. */
export class ServiceCalls<R, P extends KubernetesObject> {
  readonly #source: ExternalDependentSource<R, P>;
  readonly #primary: P;
  readonly #context: Context<P>;
  readonly #credentials: Credentials | undefined;

  constructor(
    source: ExternalDependentSource<R, P>,
    primary: P,
    context: Context<P>,
    credentials: Credentials | undefined,
  ) {
    this.#source = source;
    this.#primary = primary;
    this.#context = context;
    this.#credentials = credentials;
  }

  /** Calls a function that normally sends nothing, such as `match`. */
  async ask<T>(use: (call: ExternalCall<P, unknown>) => MaybePromise<T>): Promise<T> {
    const { resource: credentials, waitingFor } = this.#credentials ?? {};
    if (waitingFor !== undefined) throw missingCredentials(waitingFor);
    const { signal } = this.#context;
    const throttle = (): Promise<void> => this.#source.poller.throttle(signal);
    try {
      return await use({ primary: this.#primary, context: this.#context, signal, credentials, throttle });
    } catch (error) {
      throw redactedError(error, this.#secretValues);
    }
  }

  /** Calls a function that sends a request. Like the client, it refuses after a timeout or lost leadership. */
  send<T>(use: (call: ExternalCall<P, unknown>) => MaybePromise<T>): Promise<T> {
    const { signal } = this.#context;
    signal.throwIfAborted();
    return this.#source.poller.callService(this.#primary, signal, () => {
      // The wait for the rate limiter may have been long.
      signal.throwIfAborted();
      this.#source.guard(this.#primary);
      return this.ask(use);
    });
  }

  /** A text from the service, without secrets. */
  redact(text: string): string {
    return redactorOf(this.#secretValues)(text);
  }

  get #secretValues(): unknown[] {
    return this.#source.secretValuesOf(this.#primary, this.#credentials?.resource);
  }
}
