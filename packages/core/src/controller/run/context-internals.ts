import type { EventSource, SourceOwner } from '../../api/event-source.ts';
import type { Namespaces } from '../../api/options.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import type {
  OrphanMarkers,
  PrimaryEdits,
  PrimaryState,
  RunInternals,
  RunState,
} from '../../api/run-internals.ts';
import type { KubernetesClient } from '../../client/client.ts';
import type { StatusSupport } from '../../client/status-support.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { EventSourceRegistry } from '../../source/registry.ts';
import type { Cluster } from '../cluster.ts';
import type { RunObserver } from './run-observer.ts';

/** The parts of a controller that workflows and dependents reach through a run. */
interface ControllerParts<P extends KubernetesObject> {
  readonly configuration: { readonly namespaces: Namespaces };
  readonly cluster: Pick<Cluster, 'isPlan' | 'pool'>;
  readonly registry: EventSourceRegistry<P>;
  readonly primaries: { readonly orphaning: ReadonlySet<string> };
  readonly orphanMarkers?: () => OrphanMarkers | undefined;
  readonly observer: Pick<RunObserver, 'dependent'>;
  readonly statusSupport: StatusSupport;
}

/** The parts of a run that they reach. */
interface RunParts {
  readonly key: string;
  readonly uid: string;
  nextRunBy: number | undefined;
  readonly state: { primaryState: PrimaryState | undefined };
}

/** The controller's side of {@link RunInternals}. */
export class ContextInternals<P extends KubernetesObject> implements RunInternals<P> {
  readonly runState: RunState;
  readonly #controller: ControllerParts<P>;
  readonly #run: RunParts;
  readonly #owner: { readonly ownClient: KubernetesClient };
  #primaryEdits: PrimaryEdits | undefined;

  constructor(
    controller: ControllerParts<P>,
    run: RunParts,
    results: RunState['results'],
    owner: { readonly ownClient: KubernetesClient },
  ) {
    this.runState = { results };
    this.#controller = controller;
    this.#run = run;
    this.#owner = owner;
  }

  get client(): KubernetesClient {
    return this.#owner.ownClient;
  }

  /** Most primaries never need one, so it is made on first use. */
  get primaryState(): PrimaryState {
    return (this.#run.state.primaryState ??= {});
  }

  get primaryEdits(): PrimaryEdits {
    return (this.#primaryEdits ??= { waiting: undefined, lastWrite: Promise.resolve() });
  }

  get isUnitRun(): boolean | undefined {
    return this.#controller.cluster.pool.environment.isUnitRun;
  }

  get operatorNamespace(): string {
    return this.#controller.cluster.pool.connection.namespace;
  }

  get namespacesToSearch(): Namespaces {
    return this.#controller.configuration.namespaces;
  }

  get wasSeenOrphaning(): boolean {
    return this.#controller.primaries.orphaning.has(this.#run.uid);
  }

  get orphanMarkers(): OrphanMarkers | undefined {
    return this.#controller.orphanMarkers?.();
  }

  get isPlan(): boolean | undefined {
    return this.#controller.cluster.isPlan;
  }

  get statusSupport(): StatusSupport {
    return this.#controller.statusSupport;
  }

  get sources(): readonly EventSource<P>[] {
    return this.#controller.registry.list;
  }

  setActive(dependent: SourceOwner<P>, isActive: boolean): Promise<void> {
    return this.#controller.registry.setNeeded(dependent, this.#run.key, isActive);
  }

  runAgainBy(deadline: number): void {
    this.#run.nextRunBy = Math.min(this.#run.nextRunBy ?? Infinity, deadline);
  }

  observe<T>(dependent: string, phase: 'reconcile' | 'delete', work: () => MaybePromise<T>): MaybePromise<T> {
    return this.#controller.observer.dependent(dependent, phase, work);
  }
}
