import type { DependentResource } from '../api/dependent.ts';
import type {
  EventSource,
  EventSourceContext,
  EventSourceHost,
  EventSourceProvider,
  ResourceEventSource,
  SourceOwner,
} from '../api/event-source.ts';
import type { MaybePromise } from '../api/reconciler.ts';
import type { NamespaceSet } from '../cache/resource-cache.ts';
import { ConfigurationError, toError } from '../util/errors.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';

/** One of the things that a controller was given before its start: its workflow, or a result of `prepareEventSources`. */
export type Declaration<P extends KubernetesObject> =
  | { readonly kind: 'source'; readonly source: EventSource<P> }
  | { readonly kind: 'dependent'; readonly dependent: SourceOwner<P> }
  | { readonly kind: 'workflow'; readonly workflow: Exclude<EventSourceProvider<P>, SourceOwner<P>> };

/** Tells event sources, dependents and workflows apart. Users' own ones carry no tag, so this goes by their members. */
export function declarationOf<P extends KubernetesObject>(
  entry: EventSource<P> | EventSourceProvider<P>,
): Declaration<P> {
  if ('start' in entry) return { kind: 'source', source: entry };
  return 'sourceOwners' in entry
    ? { kind: 'workflow', workflow: entry }
    : { kind: 'dependent', dependent: entry };
}

interface Registration<P extends KubernetesObject> {
  readonly name: string;
  readonly source: EventSource<P>;
  /** For a dependent that is conditionally active or undeclared: the primaries that need it. It runs while there are any. */
  users: Set<string> | undefined;
  /** Present from the beginning of a start until the source is stopped. */
  running:
    { readonly end: AbortController; readonly started: Promise<void>; isUpToDate: boolean } | undefined;
  /** It was registered by a run, and goes when the controller stops: a later run registers it again. */
  isDynamic?: boolean;
  /** Its dependent was first used during a run, and has no activation condition that tells when it is needed. */
  isUndeclared?: boolean;
  /** What its last start threw. */
  startFailure?: unknown;
  /** A start waits for this, so that a source's starts and stops never overlap. */
  stopped: Promise<void>;
}

/** Gives a source that is about to start its view of the controller. */
export type HostFactory<P extends KubernetesObject> = (
  sourceName: string,
  signal: AbortSignal,
) => EventSourceHost<P>;

/** A controller's event sources: it names them, and starts and stops them. */
export class EventSourceRegistry<P extends KubernetesObject> {
  /** What was added before the start. */
  readonly declared: Declaration<P>[] = [];
  readonly #byName = new Map<string, Registration<P>>();
  /** Made anew after each change of `#byName`, because every run asks for it several times. */
  #list: readonly EventSource<P>[] | undefined;
  readonly #byOwner = new Map<object, Registration<P>>();
  readonly #context: EventSourceContext<P>;
  readonly #hostFor: HostFactory<P>;
  #isOpen = false;
  #unnamed = 0;

  constructor(context: EventSourceContext<P>, hostFor: HostFactory<P>) {
    this.#context = context;
    this.#hostFor = hostFor;
  }

  /** All sources by name, running or not. */
  get all(): [name: string, source: EventSource<P>][] {
    return [...this.#byName.values()].map(({ name, source }) => [name, source]);
  }

  /** The sources without their names. */
  get list(): readonly EventSource<P>[] {
    return (this.#list ??= Array.from(this.#byName.values(), ({ source }) => source));
  }

  /** The dependents among what was declared, those of standalone workflows too. */
  get declaredDependents(): SourceOwner<P>[] {
    return this.declared.flatMap((entry) => {
      if (entry.kind === 'source') return [];
      return entry.kind === 'workflow'
        ? entry.workflow.sourceOwners.map(({ owner }) => owner)
        : [entry.dependent];
    });
  }

  /** Adds a source, or those of a dependent or workflow, to be started with the controller. */
  add(entry: EventSource<P> | EventSourceProvider<P>): void {
    if (typeof entry !== 'object' || entry === null || !('start' in entry || 'reconcile' in entry)) {
      throw new ConfigurationError(
        'prepareEventSources() must return a list of event sources, dependents and workflows.',
      );
    }
    const declared = declarationOf(entry);
    this.declared.push(declared);
    if (declared.kind === 'source') this.#add(declared.source, declared.source.name);
    else if (declared.kind === 'dependent') this.#addOwned(declared.dependent, false);
    else
      for (const { owner, isConditional } of declared.workflow.sourceOwners)
        this.#addOwned(owner, isConditional);
  }

  get(name: string): EventSource<P> | undefined {
    return this.#byName.get(name)?.source;
  }

  /** The source that a dependent has here, running or not; or a source itself, if it is one of this controller's. */
  peek(from: object): EventSource<P> | undefined {
    const named = this.get((from as EventSource<P>).name ?? '');
    if (named === from) return named;
    return this.#byOwner.get(from)?.source ?? this.list.find((source) => source === from);
  }

  /** The sources that hold objects of a kind, by name. */
  holding(type: ResourceType): [name: string, source: ResourceEventSource<KubernetesObject, P>][] {
    const sources = this.all as [string, ResourceEventSource<KubernetesObject, P>][];
    return sources.filter(([, source]) => source.resourceType?.id === type.id);
  }

  async register<S extends EventSource<P>>(source: S): Promise<S> {
    if (source.name === undefined) {
      throw new ConfigurationError(
        'A source that is registered during a run needs a name, or each run would add another.',
      );
    }
    const known = this.#byName.get(source.name);
    const registration = known ?? this.#add(source, source.name);
    if (!known) registration.isDynamic = true;
    try {
      await this.#start(registration);
    } catch (error) {
      if (!known && this.#byName.get(source.name) === registration) this.#remove(source.name);
      throw error;
    }
    return registration.source as S;
  }

  async deregister(name: string): Promise<void> {
    const registration = this.#byName.get(name);
    if (!registration) return;
    this.#remove(name);
    for (const [owner, owned] of this.#byOwner) if (owned === registration) this.#byOwner.delete(owner);
    await this.#stop(registration);
  }

  of<S extends EventSource<P>>(dependent: Required<SourceOwner<P, S>>, primaryKey: string): MaybePromise<S> {
    let registration = this.#byOwner.get(dependent);
    if (!registration) {
      registration = this.#addOwned(dependent, true) as Registration<P>;
      registration.isUndeclared = true;
    }
    registration.users?.add(primaryKey);
    const source = registration.source as S;
    return registration.running?.isUpToDate ? source : this.#start(registration).then(() => source);
  }

  async setNeeded(dependent: SourceOwner<P>, primaryKey: string, isNeeded: boolean): Promise<void> {
    const registration = this.#byOwner.get(dependent) ?? this.#addOwned(dependent, true);
    if (!registration) return;
    if (!isNeeded) return this.#release(registration, primaryKey);
    registration.users?.add(primaryKey);
    await this.#start(registration);
  }

  /** The primary no longer needs the chosen ones among the undeclared sources that it has used. */
  releaseUndeclared(primaryKey: string, isChosen: (owner: object, source: EventSource<P>) => boolean): void {
    for (const [owner, registration] of this.#byOwner) {
      const { isUndeclared, users, source } = registration;
      if (isUndeclared && users?.has(primaryKey) && isChosen(owner, source))
        this.#release(registration, primaryKey);
    }
  }

  /** The primary is gone, and needs no conditional source any more. */
  releasePrimary(primaryKey: string): void {
    for (const registration of this.#byOwner.values()) this.#release(registration, primaryKey);
  }

  async start(): Promise<void> {
    this.#isOpen = true;
    const unconditional = [...this.#byName.values()].filter(({ users }) => !users);
    const first = unconditional.filter(({ source }) => source.startsFirst);
    await Promise.all(first.map((registration) => this.#start(registration)));
    await Promise.all(unconditional.map((registration) => this.#start(registration)));
  }

  async stop(): Promise<void> {
    this.#isOpen = false;
    const registrations = [...this.#byName.values()];
    for (const { name, users, isDynamic } of registrations) {
      users?.clear();
      if (isDynamic) this.#remove(name);
    }
    await Promise.all(registrations.map((registration) => this.#stop(registration)));
  }

  async changeNamespaces(namespaces: NamespaceSet): Promise<void> {
    const change = async ({ source, running }: Registration<P>): Promise<void> => {
      await running?.started.catch(() => {});
      if (running && !running.end.signal.aborted) await source.changeNamespaces?.(namespaces);
    };
    await Promise.all([...this.#byName.values()].map(change));
  }

  /** Each running source that is not working, with the reason. */
  failures(): [name: string, failure: Error][] {
    return [...this.#byName.values()].flatMap(({ name, source: { failure }, running }): [string, Error][] =>
      running && failure ? [[name, failure]] : [],
    );
  }

  /** The name of the source whose start threw this error, if one did. */
  nameOfFailed(error: Error): string | undefined {
    return [...this.#byName.values()].find(({ startFailure }) => startFailure === error)?.name;
  }

  /** The names of the sources whose start is still pending. */
  starting(): string[] {
    return [...this.#byName.values()]
      .filter(({ running }) => running && !running.isUpToDate)
      .map(({ name }) => name);
  }

  #add(source: EventSource<P>, givenName: string | undefined): Registration<P> {
    const kind = (source as ResourceEventSource<unknown, P>).resourceType?.kind;
    const name = givenName ?? `${kind ?? 'source'}#${++this.#unnamed}`;
    if (this.#byName.has(name)) {
      throw new ConfigurationError(
        `Controller "${this.#context.configuration.name}" has two event sources or dependents named "${name}". ` +
          `Give each its own "name".`,
      );
    }
    const registration = { name, source, users: undefined, running: undefined, stopped: Promise.resolve() };
    this.#byName.set(name, registration);
    this.#list = undefined;
    return registration;
  }

  #addOwned(owner: SourceOwner<P>, isConditional: boolean): Registration<P> | undefined {
    for (const used of (owner as Partial<DependentResource<unknown, P>>).uses ?? [])
      this.#addOwned(used, false);
    const known = this.#byOwner.get(owner);
    if (known && !isConditional) known.users = undefined;
    if (known || !owner.createEventSource) return known;
    const registration = this.#add(owner.createEventSource(this.#context), owner.name);
    if (isConditional) registration.users = new Set();
    this.#byOwner.set(owner, registration);
    return registration;
  }

  #release(registration: Registration<P>, primaryKey: string): void {
    if (registration.users?.delete(primaryKey) && registration.users.size === 0)
      void this.#stop(registration);
  }

  #start(registration: Registration<P>): Promise<void> {
    if (registration.running) return registration.running.started;
    if (!this.#isOpen)
      return Promise.reject(
        new Error(`Event source "${registration.name}" cannot start: the controller has stopped.`),
      );
    const end = new AbortController();
    const start = async (): Promise<void> => {
      await registration.stopped;
      try {
        end.signal.throwIfAborted();
        await registration.source.start(this.#hostFor(registration.name, end.signal));
        running.isUpToDate = true;
      } catch (error) {
        registration.startFailure = error;
        if (registration.running === running) void this.#stop(registration);
        throw error;
      }
    };
    const running = { end, started: start(), isUpToDate: false };
    registration.running = running;
    return running.started;
  }

  #stop(registration: Registration<P>): Promise<void> {
    const { running, name, source } = registration;
    if (!running) return registration.stopped;
    registration.running = undefined;
    running.end.abort();
    return (registration.stopped = registration.stopped
      .then(() => source.stop?.())
      .catch((error: unknown) =>
        this.#context.log.error({ err: toError(error) }, `Event source "${name}" failed to stop`),
      ));
  }

  #remove(name: string): void {
    this.#byName.delete(name);
    this.#list = undefined;
  }
}
