import * as z from 'zod';
import type { PrimaryReference } from '../../api/context.ts';
import type { EventSource, EventSourceHost } from '../../api/event-source.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { parseOptions } from '../../util/parse-options.ts';
import { copyData } from './data.ts';
import {
  ExternalSource,
  externalSourceShape,
  refuseSecondStart,
  type ExternalSourceOptions,
  type FetchContext,
  type Fetched,
} from './external-source.ts';

const simpleSchema = z.strictObject({ name: externalSourceShape.name });

/** Triggers primaries when your code says so, as from a webhook or a queue. */
export class SimpleInboundEventSource<
  P extends KubernetesObject = KubernetesObject,
> implements EventSource<P> {
  readonly name: string | undefined;
  #host: EventSourceHost<P> | undefined;

  constructor(options: { name?: string } = {}) {
    this.name = parseOptions(simpleSchema, options, 'SimpleInboundEventSource').name;
  }

  start(host: EventSourceHost<P>): void {
    if (this.#host) refuseSecondStart(host);
    this.#host = host;
    host.signal.addEventListener('abort', () => (this.#host = undefined));
  }

  /** Asks for a run. While the source is stopped it does nothing, since a start runs every primary. */
  propagateEvent(primary: PrimaryReference): void {
    this.#host?.trigger(primary);
  }
}

/** Options of a {@link CachingInboundEventSource}. */
export interface CachingInboundOptions<R, P extends KubernetesObject> extends ExternalSourceOptions<R, P> {
  /** Asks for a primary's resources on first use, since nobody pushes them again after a restart. */
  fetch(primary: P, context: FetchContext): MaybePromise<Fetched<R>>;
}

const cachingSchema = z.strictObject(externalSourceShape);

/** Caches the resources that your code pushes into it. Pushes for unknown primaries, or while stopped, are dropped. */
export class CachingInboundEventSource<
  R,
  P extends KubernetesObject = KubernetesObject,
> extends ExternalSource<R, P> {
  constructor(options: CachingInboundOptions<R, P>) {
    parseOptions(cachingSchema, options, 'CachingInboundEventSource');
    super(options);
  }

  /** One of the primary's resources was added or has changed. */
  handleResourceEvent(primary: PrimaryReference, resource: R): void {
    const entry = this.entryOf(primary);
    if (entry) this.triggerFor(entry, entry.write(this.idOf(resource), copyData(resource)));
  }

  /** These are now all of the primary's resources. */
  handleResourcesEvent(primary: PrimaryReference, resources: readonly R[]): void {
    const entry = this.entryOf(primary);
    // A standby may miss the next push, and would then take over with this list instead of fetching one.
    if (!entry || (!entry.isComplete && !this.#worksOn(entry.primary.key))) return;
    const wasComplete = entry.isComplete;
    this.triggerFor(entry, entry.replace(this.index(resources), this.sequence.next()));
    entry.generation = entry.primary.read().metadata.generation;
    if (!wasComplete && resources.length === 0) this.host?.trigger(primary, { action: 'deleted' });
  }

  /** One of the primary's resources is gone. A lone resource without an id needs none here. */
  handleResourceDeleteEvent(primary: PrimaryReference, id: string | number = ''): void {
    const entry = this.entryOf(primary);
    if (!entry) return;
    const changes = entry.write(String(id), undefined);
    this.triggerFor(entry, changes);
    // Before the first fetch, the cache does not know whether the resource existed, so the primary runs.
    if (!entry.isComplete && changes.length === 0)
      this.host?.trigger(primary, { action: 'deleted', key: String(id) });
  }

  #worksOn(primaryKey: string): boolean {
    try {
      this.host?.runtime.guard(primaryKey);
      return true;
    } catch {
      return false;
    }
  }
}
