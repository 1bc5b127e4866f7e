import { hostname } from 'node:os';
import { randomBytes } from 'node:crypto';
import type { RecordedEvent } from '../api/context.ts';
import type { KubernetesClient } from '../client/client.ts';
import { isApiError, isNamespaceTerminating, isObjectNotFound } from '../client/errors.ts';
import { cutToBytes } from '../util/text.ts';
import { toError } from '../util/errors.ts';
import type { Logger } from '../util/logger.ts';
import type { KubernetesObject, UntypedObject } from '../resource/object.ts';
import { resourceType } from '../resource/resource-type.ts';
import { microTime, type Clock } from '../util/clock.ts';

const Event = resourceType<UntypedObject>({
  group: 'events.k8s.io',
  version: 'v1',
  kind: 'Event',
  plural: 'events',
  scope: 'Namespaced',
  origin: 'builtIn',
});

/**
 * As in client-go, each object and type of Event has a token bucket of this size, which gains one token every five
 * minutes.
 */
const BURST = 25;
const REFILL_INTERVAL = 300_000;
/** Repeats of an Event cannot use these last tokens, so that a lasting failure does not hide a different Event. */
const RESERVED_FOR_NEW_EVENTS = 10;
/**
 * Forgetting an object's history refills its bucket, and turns each repeat into a new Event. So above USUAL_OBJECTS,
 * only histories that have been unused for LONG_SILENCE are dropped, which is longer than a retry waits. Above
 * MAX_OBJECTS, the oldest are dropped regardless.
 */
const USUAL_OBJECTS = 4096;
const MAX_OBJECTS = 100_000;
const LONG_SILENCE = 600_000;
/** The most Events that may wait to be sent. Further ones are dropped. */
const MAX_PENDING = 1000;
/** The server's limits. */
const MAX_NOTE_BYTES = 1024;
const MAX_WORD_BYTES = 128;

interface Series {
  readonly name: string;
  count: number;
  lastTime: string;
  isStored: boolean;
}

interface History {
  tokens: number;
  refilledAt: number;
  /** By reason and message. */
  readonly series: Map<string, Series>;
}

/** Records a controller's Kubernetes Events in the background. It never fails or delays a run. */
export class EventRecorder {
  readonly #client: KubernetesClient;
  readonly #controller: string;
  readonly #clock: Clock;
  readonly #log: Logger;
  /** By UID and type, least recently used first. */
  readonly #histories = new Map<string, History>();
  readonly #pending = new Map<Series, () => Promise<void>>();
  #sending: Promise<void> | undefined;
  #hasWarned = false;

  constructor(client: KubernetesClient, controller: string, clock: Clock, log: Logger) {
    this.#client = client;
    this.#controller = controller;
    this.#clock = clock;
    this.#log = log;
  }

  record(regarding: KubernetesObject, event: RecordedEvent): void {
    const { type = 'Normal', reason } = event;
    const note = cutToBytes(event.message, MAX_NOTE_BYTES);
    const history = this.#historyOf(`${regarding.metadata.uid} ${type}`);
    const identity = `${reason} ${note}`;
    const time = microTime(this.#clock.date());
    const known = history.series.get(identity);
    const series = known ?? {
      name: newEventName(regarding.metadata.name),
      count: 0,
      lastTime: time,
      isStored: false,
    };
    series.count++;
    series.lastTime = time;
    const hasTokens = history.tokens >= 1 + (known ? RESERVED_FOR_NEW_EVENTS : 0);
    if (this.#pending.has(series) || !hasTokens || this.#pending.size >= MAX_PENDING) return;
    history.tokens--;
    history.series.set(identity, series);
    if (history.series.size > BURST) history.series.delete(history.series.keys().next().value as string);
    const { apiVersion, kind, metadata } = regarding;
    const reference = {
      apiVersion,
      kind,
      name: metadata.name,
      namespace: metadata.namespace,
      uid: metadata.uid,
    };
    const content = { type, reason: cutToBytes(reason, MAX_WORD_BYTES), note, regarding: reference };
    this.#pending.set(series, () => this.#send(series, metadata.namespace ?? 'default', time, content));
    this.#sending ??= this.#sendAll();
  }

  /** Resolves once all that was recorded has been sent or given up. */
  async flushed(): Promise<void> {
    await this.#sending;
  }

  #historyOf(key: string): History {
    const now = this.#clock.now();
    const history = this.#histories.get(key) ?? {
      tokens: BURST,
      refilledAt: now,
      series: new Map<string, Series>(),
    };
    history.tokens = Math.min(BURST, history.tokens + (now - history.refilledAt) / REFILL_INTERVAL);
    history.refilledAt = now;
    const isNew = !this.#histories.delete(key);
    this.#histories.set(key, history);
    if (isNew) this.#forgetOldest(now);
    return history;
  }

  #forgetOldest(now: number): void {
    for (const [key, { refilledAt }] of this.#histories) {
      if (this.#histories.size <= (now - refilledAt > LONG_SILENCE ? USUAL_OBJECTS : MAX_OBJECTS)) return;
      this.#histories.delete(key);
    }
  }

  /** One at a time, so that a storm of failures cannot crowd out the controller's real writes. */
  async #sendAll(): Promise<void> {
    for (const [series, send] of this.#pending) {
      this.#pending.delete(series);
      await send().catch((error: unknown) => this.#report(error));
    }
    this.#sending = undefined;
  }

  async #send(stored: Series, namespace: string, time: string, content: object): Promise<void> {
    const metadata = { name: stored.name, namespace };
    const series = stored.count > 1 ? { count: stored.count, lastObservedTime: stored.lastTime } : undefined;
    try {
      if (stored.isStored) {
        await this.#client.patch(Event, metadata, { series });
        return;
      }
    } catch (error) {
      // Events expire after an hour.
      if (!isObjectNotFound(error)) throw error;
    }
    // This is set before the request, because a create whose response is lost may still have succeeded. The next
    // attempt is then a patch, which falls back to a create.
    stored.isStored = true;
    await this.#client.create(Event, {
      ...content,
      metadata,
      series,
      eventTime: time,
      action: 'Reconcile',
      reportingController: `steersman.dev/${this.#controller.slice(0, 63).replace(/[.-]+$/, '')}`,
      reportingInstance: cutToBytes(hostname(), MAX_WORD_BYTES),
    });
  }

  #report(error: unknown): void {
    const needsAction = (isApiError(error, 403) && !isNamespaceTerminating(error)) || isApiError(error, 422);
    if (!needsAction || this.#hasWarned)
      return this.#log.debug({ err: toError(error) }, 'An Event was not recorded');
    this.#hasWarned = true;
    const remedy = isApiError(error, 403) ? ' Grant "create" and "patch" on events.events.k8s.io.' : '';
    this.#log.warn(`Events are not being recorded: ${toError(error).message}.${remedy}`);
  }
}

function newEventName(objectName: string): string {
  const stem = objectName
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '-')
    .slice(0, 200)
    .replace(/^-|-$/g, '');
  return `${stem || 'event'}.${randomBytes(8).toString('hex')}`;
}
