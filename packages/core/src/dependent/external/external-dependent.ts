import type { Context } from '../../api/context.ts';
import type { DeleteResult, DependentResource, ReconcileResult, WorkflowStep } from '../../api/dependent.ts';
import type { EventSourceContext, ResourceEventSource, SourceOwner } from '../../api/event-source.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { type KubernetesObject } from '../../resource/object.ts';
import type { Permission } from '../../resource/permission.ts';
import { STATE_FINALIZER } from '../../resource/stored-names.ts';
import { TerminalError } from '../../util/errors.ts';
import { parseOptions } from '../../util/parse-options.ts';
import { ExternalDependentSource } from './dependent-source.ts';
import { ExternalReconciler, type ExternalResult } from './external-reconciler.ts';
import { isObserveOnly } from './imports.ts';
import {
  bulkSchema,
  singleSchema,
  type ExternalBulkDependentOptions,
  type ExternalDependentOptions,
  type ExternalFetchContext,
  type ExternalSpec,
} from './options.ts';
import { ensureOrphanMarker, wasDeletedWithOrphaning } from '../kubernetes/orphaning.ts';
import { isRetained, mayRetain, retains } from '../kubernetes/retention.ts';
import { noteExistingData, waitForRestoredData } from '../kubernetes/restore-wait.ts';

/** What the single and the bulk external dependent share. `Result` is one resource or a list. */
abstract class ExternalDependent<R, D, P extends KubernetesObject, Result> implements DependentResource<
  Result,
  P
> {
  readonly name: string;
  readonly holdsData: boolean;
  /** @internal */
  readonly honoursOrphaning = true;
  /** @internal */
  readonly uses: readonly SourceOwner<P>[];
  readonly #spec: ExternalSpec<R, D, P>;

  /** @internal */
  protected constructor(spec: ExternalSpec<R, D, P>) {
    this.name = spec.options.name;
    this.holdsData = !spec.options.prune;
    this.uses = spec.options.credentials ? [spec.options.credentials] : [];
    this.#spec = spec;
  }

  /** @internal Tells `explore()` that its resources may outlive their primary. */
  get mayRetain(): boolean {
    return mayRetain(this.#spec.options) || Boolean(this.#spec.options.observeOnly);
  }

  /** @internal */
  retains(primary: P): boolean {
    return retains(this.#spec.options, primary);
  }

  /** For its state objects, if it has any. */
  get permissions(): Permission[] {
    const { state } = this.#spec.options;
    const verbs = ['get', 'list', 'watch', 'create', 'patch', 'delete'];
    return state
      ? [{ resource: state.in, verbs, namespaces: state.namespace ? [state.namespace] : undefined }]
      : [];
  }

  createEventSource(context: EventSourceContext<P>): ResourceEventSource<R, P> {
    return new ExternalDependentSource<R, P>(this.#spec, context);
  }

  needsFinalizer(): boolean {
    return this.#spec.options.delete !== undefined;
  }

  /** Deletes the surplus, and then creates or updates the resources in the order given. An error stops the rest. */
  async reconcile(primary: P, context: Context<P>, step?: WorkflowStep): Promise<ReconcileResult<Result>> {
    // A controller of Secrets or ConfigMaps would otherwise keep state for its own state, without end.
    if (primary.metadata.finalizers?.includes(STATE_FINALIZER)) return { operation: 'unchanged' };
    const credentials = await this.#spec.options.credentials?.reconcile(primary, context);
    if (credentials?.waitingFor !== undefined)
      return { operation: 'unchanged', waitingFor: credentials.waitingFor };
    if (this.needsFinalizer()) await ensureOrphanMarker(context);
    const desired = await this.desiredById(primary, context);
    const source = await this.#sourceIn(context);
    const { store } = source;
    const lacksState = store && !store.cached(primary.metadata) && store.earlierKeys(primary).length === 0;
    const mayCreate = lacksState && desired.size > 0 && !isObserveOnly(this.#spec.options, primary);
    const awaited = mayCreate && (await waitForRestoredData(context));
    if (awaited) return { operation: 'unchanged', waitingFor: awaited };
    if (store && !lacksState) await noteExistingData(context);
    const reconciler = new ExternalReconciler({
      spec: this.#spec,
      source,
      primary,
      context,
      desired,
      credentials,
    });
    const { did, resources, observed, changedFields, waitingFor } = await reconciler.reconcile();
    if (step) step.whenEnded((isWaiting) => source.noteRun(primary, did.size > 0, isWaiting));
    else source.noteRun(primary, did.size > 0, waitingFor !== undefined);
    if (reconciler.holdsCreateResults) {
      if (step) step.whenComplete(() => reconciler.releaseCreateResults());
      else if (waitingFor === undefined) await reconciler.releaseCreateResults();
    }
    const operation =
      did.has('updated') || did.has('deleted') ? 'updated' : did.has('created') ? 'created' : 'unchanged';
    return {
      operation,
      resource: this.resultOf(resources),
      observed: this.resultOf(observed),
      changedFields,
      waitingFor,
    };
  }

  /** Deletes the primary's resources, if the last poll shows any. Before the finalizer goes, it asks the service. */
  async delete(primary: P, context: Context<P>): Promise<DeleteResult<Result>> {
    const { runState } = internalsOf(context);
    const isLastChance = runState.mayReleaseFinalizer && !runState.needsFinalizer;
    const result = await this.#remove(primary, context, (reconciler) =>
      isLastChance ? reconciler.reconcileLive() : reconciler.reconcile(),
    );
    // Only a cleanup deals with the resources that are kept, and with their state.
    if (result.isOrphaned || [result.resource ?? []].flat().length > 0) runState.needsFinalizer = true;
    return result;
  }

  /** Deletes the primary's resources, and then their state. It trusts no cache, as no later run could make up for it. */
  cleanup(primary: P, context: Context<P>): Promise<DeleteResult<Result>> {
    return this.#remove(primary, context, (reconciler) => reconciler.reconcileLive());
  }

  /** @internal Without state, only a call to the service could tell what there is, and the condition may forbid that. */
  async cleanupInactive(primary: P, context: Context<P>): Promise<DeleteResult<Result> | undefined> {
    return this.holdsData || !this.#spec.options.state ? undefined : this.cleanup(primary, context);
  }

  /** @internal What `desired` asks for, by id. */
  protected abstract desiredById(primary: P, context: Context<P>): Promise<Map<string, D>>;

  /** @internal */
  protected abstract resultOf(resources: R[]): Result | undefined;

  async #sourceIn(context: Context<P>): Promise<ExternalDependentSource<R, P>> {
    return (await context.eventSources.of(this)) as ExternalDependentSource<R, P>;
  }

  async #remove(
    primary: P,
    context: Context<P>,
    work: (reconciler: ExternalReconciler<R, D, P>) => Promise<ExternalResult<R>>,
  ): Promise<DeleteResult<Result>> {
    if (!this.needsFinalizer()) return { operation: 'unchanged' };
    if (isRetained(this.#spec.options, primary, context) || (await wasDeletedWithOrphaning(primary, context)))
      return { operation: 'unchanged', isOrphaned: true };
    if (isObserveOnly(this.#spec.options, primary)) return { operation: 'unchanged', isOrphaned: true };
    // Missing credentials matter only if the state shows something to delete.
    const credentials = await this.#spec.options.credentials?.reconcile(primary, context);
    const source = await this.#sourceIn(context);
    const { did, resources, waitingFor } = await work(
      new ExternalReconciler({ spec: this.#spec, source, primary, context, desired: undefined, credentials }),
    );
    source.noteRun(primary, did.size > 0, waitingFor !== undefined);
    return {
      operation: did.has('deleted') ? 'deleted' : 'unchanged',
      resource: this.resultOf(resources),
      waitingFor,
    };
  }
}

/**
 * One resource outside Kubernetes for each primary: created, polled, kept as `desired` says, and deleted.
 *
 * @example
 * ```ts
 * import { ExternalDependentResource } from '@steersman/core';
 * import { Service } from '@steersman/core/kinds';
 *
 * declare const dns: {
 *   find(name: string): Promise<{ name: string } | undefined>;
 *   add(name: string): Promise<{ name: string }>;
 *   remove(name: string): Promise<void>;
 * };
 * const hostOf = ({ metadata }: Service) => `${metadata.name}.${metadata.namespace}.example.com`;
 *
 * const record = new ExternalDependentResource({
 *   name: 'dns-record',
 *   desired: (service: Service) => ({ name: hostOf(service) }),
 *   fetch: (service) => dns.find(hostOf(service)),
 *   create: (desired) => dns.add(desired.name),
 *   delete: (actual) => dns.remove(actual.name),
 * });
 * ```
 */
export class ExternalDependentResource<
  R,
  D,
  P extends KubernetesObject,
  C = undefined,
> extends ExternalDependent<R, D, P, R> {
  readonly #options: ExternalDependentOptions<R, D, P, C>;

  constructor(options: ExternalDependentOptions<R, D, P, C>) {
    parseOptions(singleSchema, options, 'ExternalDependentResource');
    const fetchOne = async (primary: P, call: ExternalFetchContext<C>, recorded: string): Promise<R[]> => {
      const resource = await options.fetch?.(primary, { ...call, recorded });
      // An empty list would pass for a resource that exists.
      if (Array.isArray(resource))
        throw new TerminalError(
          'fetch() must return one resource or nothing. For a list, use ExternalBulkDependentResource.',
        );
      return resource == null ? [] : [resource];
    };
    const fetch = async (primary: P, call: ExternalFetchContext<C>, recorded: string[]): Promise<R[]> => {
      if (recorded.length <= 1) return fetchOne(primary, call, recorded[0] ?? '');
      // A deletion also looks for the resources that were given up for lost.
      const found = await Promise.all(
        recorded.map(async (state, index) => {
          if (index > 0) await call.throttle();
          return fetchOne(primary, call, state);
        }),
      );
      return found.flatMap((one, index) =>
        one.filter((resource) => options.state?.of(resource) === recorded[index]),
      );
    };
    super({ options, fetch: options.fetch && fetch, idOf: () => '' });
    this.#options = options;
  }

  /** @internal */
  protected async desiredById(primary: P, context: Context<P>): Promise<Map<string, D>> {
    const desired = await this.#options.desired(primary, context);
    if (desired != null) return new Map([['', desired]]);
    throw new TerminalError(
      'desired() must return the desired state. To make the resource optional, give the dependent a reconcilePrecondition.',
    );
  }

  /** @internal */
  protected resultOf(resources: R[]): R | undefined {
    return resources[0];
  }
}

/** Any number of resources outside Kubernetes for each primary, paired with the desired ones by id. */
export class ExternalBulkDependentResource<
  R,
  D,
  P extends KubernetesObject,
  C = undefined,
> extends ExternalDependent<R, D, P, R[]> {
  readonly #options: ExternalBulkDependentOptions<R, D, P, C>;

  constructor(options: ExternalBulkDependentOptions<R, D, P, C>) {
    parseOptions(bulkSchema, options, 'ExternalBulkDependentResource');
    const fetch = async (
      primary: P,
      call: ExternalFetchContext<C>,
      recorded: string[],
    ): Promise<readonly R[]> => requireList(await options.fetch?.(primary, { ...call, recorded }), 'fetch()');
    super({ options, fetch: options.fetch && fetch, idOf: (resource) => checkedId(options.id(resource)) });
    this.#options = options;
  }

  /** @internal */
  protected async desiredById(primary: P, context: Context<P>): Promise<Map<string, D>> {
    const desired = new Map<string, D>();
    for (const item of requireList(await this.#options.desired(primary, context), 'desired()')) {
      const id = checkedId(this.#options.id(item));
      if (desired.has(id))
        throw new TerminalError(`desired() returned "${id}" twice. Give each resource its own id.`);
      desired.set(id, item);
    }
    return desired;
  }

  /** @internal */
  protected resultOf(resources: R[]): R[] {
    return resources;
  }
}

/** Taking anything else for an empty list would delete or duplicate every resource. */
function requireList<T>(list: readonly T[] | undefined, from: string): readonly T[] {
  if (Array.isArray(list)) return list as readonly T[];
  throw new TerminalError(`${from} must return a list, even if it is empty.`);
}

function checkedId(id: unknown): string {
  if (typeof id === 'string' || typeof id === 'number') return String(id);
  throw new TerminalError('id() must return a string or a number, for desired and fetched resources alike.');
}
