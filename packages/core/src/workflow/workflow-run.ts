import type { Context } from '../api/context.ts';
import type { DeleteResult, ReconcileResult, WorkflowStep } from '../api/dependent.ts';
import type {
  ConditionDetails,
  ConditionName,
  ConditionResult,
  DependentResult,
  WorkflowResult,
} from '../api/workflow.ts';
import { internalsOf, PRIMARY_LEAVING, requireFinalizer, type RunInternals } from '../api/run-internals.ts';
import { isKindMissing } from '../cache/diagnosis.ts';
import { confirmKindFrom } from '../client/discovery.ts';
import { toError } from '../util/errors.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { needsFinalizerWhileWanted } from './finalizer-need.ts';
import type { Graph, GraphNode } from './graph.ts';
import { detailsOf, markKindsWithoutStatus, markLeftToCollector } from './readiness.ts';
import { isApiError } from '../client/errors.ts';

/** Some of a workflow's dependents failed. */
export class WorkflowError extends AggregateError {
  override readonly name = 'WorkflowError';
  /** Each error, under its dependent's name. */
  readonly byDependent: ReadonlyMap<string, Error>;

  constructor(byDependent: ReadonlyMap<string, Error>) {
    super(
      byDependent.values(),
      [...byDependent].map(([name, error]) => `${name}: ${error.message}`).join('; '),
    );
    this.byDependent = byDependent;
  }
}

/** One node's progress, which is also its result. */
class NodeRun implements DependentResult, WorkflowStep {
  readonly name: string;
  readonly isManaged: boolean;
  readonly hasReadyPostcondition: boolean;
  readonly conditions: Partial<Record<ConditionName, ConditionDetails>> = {};
  state: DependentResult['state'] = 'blocked';
  message: string | undefined;
  error: Error | undefined;
  outcome: ReconcileResult<unknown> | DeleteResult<unknown> | undefined;
  /** It, or something that it depends on, is not wanted. */
  isUnwanted = false;
  /** On the way down: neither it nor anything that depends on it is left. */
  isCleared = false;
  afterReady: (() => Promise<void>) | undefined;
  afterComplete: (() => Promise<void>) | undefined;
  #endListeners: ((isWaiting: boolean) => void)[] | undefined;

  constructor(name: string, isManaged: boolean, hasReadyPostcondition: boolean) {
    this.name = name;
    this.isManaged = isManaged;
    this.hasReadyPostcondition = hasReadyPostcondition;
  }

  get operation(): DependentResult['operation'] {
    return this.outcome?.operation ?? 'unchanged';
  }

  get resource(): unknown {
    return this.outcome?.resource;
  }

  get changedFields(): readonly string[] | undefined {
    return (this.outcome as ReconcileResult<unknown> | undefined)?.changedFields;
  }

  get isStalled(): boolean {
    const { failed } = this.conditions.readyPostcondition ?? (this.outcome as ReconcileResult<unknown>) ?? {};
    return this.state === 'waiting' && failed === true;
  }

  get planNote(): string | undefined {
    return (this.outcome as ReconcileResult<unknown> | undefined)?.planNote;
  }

  whenReady(action: () => Promise<void>): void {
    const earlier = this.afterReady;
    this.afterReady = earlier ? () => earlier().then(action) : action;
  }

  whenComplete(action: () => Promise<void>): void {
    const earlier = this.afterComplete;
    this.afterComplete = earlier ? () => earlier().then(action) : action;
  }

  whenEnded(listener: (isWaiting: boolean) => void): void {
    (this.#endListeners ??= []).push(listener);
  }

  end(state: DependentResult['state'], message?: string): void {
    this.state = state;
    this.message = message;
    for (const listener of this.#endListeners?.splice(0) ?? []) listener(state === 'waiting');
  }

  /** Keeps the result of a deletion. If that has something to wait for, it ends as `waiting` and returns true. */
  waitsAfter(outcome: DeleteResult<unknown> | undefined): boolean {
    this.outcome = outcome;
    if (outcome?.waitingFor !== undefined) this.end('waiting', outcome.waitingFor);
    return outcome?.waitingFor !== undefined;
  }

  /** Ends so that what it depends on may be deleted. */
  endCleared(state: 'absent' | 'inactive', message?: string): void {
    this.isCleared = true;
    this.end(state, message);
  }

  fail(thrown: unknown): void {
    this.error = toError(thrown);
    this.end('failed', this.error.message);
  }

  /** Asks a condition, and keeps its answer. */
  async ask(name: ConditionName, pending: ConditionResult): Promise<boolean> {
    const details = detailsOf(name, await pending);
    this.conditions[name] = details;
    return details.met;
  }
}

/** One pass over a workflow for one primary. Each node starts as soon as those that it waits for have ended. */
export class WorkflowRun<P extends KubernetesObject> {
  readonly #graph: Graph<P>;
  readonly #primary: P;
  readonly #context: Context<P>;
  readonly #internals: RunInternals<P>;
  readonly #runs: NodeRun[];

  constructor(graph: Graph<P>, primary: P, context: Context<P>, isManaged: boolean) {
    this.#graph = graph;
    this.#primary = primary;
    this.#context = context;
    this.#internals = internalsOf(context);
    this.#runs = graph.nodes.map(({ dependent, conditions }) => {
      return new NodeRun(dependent.name, isManaged, conditions.readyPostcondition !== undefined);
    });
  }

  /** Reconciles what is wanted, parents first; then deletes what is not, children first. */
  async reconcile(): Promise<WorkflowResult> {
    await this.#traverse(this.#graph.order, 'after', (node, run) => this.#reconcileNode(node, run));
    const unwanted = this.#graph.order.filter(({ index }) => this.#run(index).isUnwanted);
    if (unwanted.length > 0)
      await this.#traverse(unwanted.toReversed(), 'children', (node, run) =>
        this.#deleteNode(node, run, 'delete'),
      );
    for (const { index, children } of this.#graph.nodes) {
      const run = this.#run(index);
      if (!run.afterReady || run.state !== 'ready') continue;
      // A child that has not been reconciled may still use the object that is about to be pruned.
      if (children.some((child) => ['failed', 'blocked'].includes(this.#run(child).state))) continue;
      await run.afterReady().catch((error: unknown) => run.fail(error));
    }
    for (const run of this.#runs)
      if (run.afterComplete && this.#isComplete)
        await run.afterComplete().catch((error: unknown) => run.fail(error));
    return this.#result();
  }

  /** Deletes everything, children first. */
  async cleanup(): Promise<WorkflowResult> {
    const order = this.#graph.order.toReversed();
    const first = order.filter(({ dependent }) => dependent.precedesCleanup);
    await this.#traverse(first, 'children', (node, run) =>
      this.#deleteNode({ ...node, children: [] }, run, 'cleanup'),
    );
    const blocker = first.map(({ index }) => this.#run(index)).find(({ isCleared }) => !isCleared);
    await this.#traverse(order, 'children', async (node, run) => {
      if (first.includes(node)) run.isCleared &&= node.children.every((index) => this.#run(index).isCleared);
      else if (blocker) run.end('blocked', `"${blocker.name}" holds up the cleanup`);
      else await this.#deleteNode(node, run, 'cleanup');
    });
    return { ...this.#result(), ...(blocker && { isPostponed: true }) };
  }

  async #traverse(
    order: readonly GraphNode<P>[],
    edges: 'after' | 'children',
    visit: (node: GraphNode<P>, run: NodeRun) => Promise<void>,
  ): Promise<void> {
    const ends: Promise<void>[] = [];
    const traverseNode = async (node: GraphNode<P>): Promise<void> => {
      for (const index of node[edges]) await ends[index];
      const run = this.#run(node.index);
      try {
        await visit(node, run);
      } catch (error) {
        run.fail(error);
      }
      this.#internals.runState.results.set(node.dependent, run);
    };
    for (const node of order) ends[node.index] = traverseNode(node);
    for (const { index } of order) await ends[index];
  }

  async #reconcileNode(node: GraphNode<P>, run: NodeRun): Promise<void> {
    const { dependent, conditions } = node;
    const parents = node.parents.map((index) => this.#run(index));
    run.isUnwanted = parents.some(({ isUnwanted }) => isUnwanted);
    // This state is for the dependents that read it in the meantime. The deletion pass sets the final one.
    if (run.isUnwanted) return run.end('absent');
    const blocker = parents.find(({ state }) => state !== 'ready');
    if (blocker) return run.end('blocked', `"${blocker.name}" is not ready`);

    if (conditions.activationCondition) run.isUnwanted = !(await this.#isActive(node, run));
    if (conditions.reconcilePrecondition && !run.isUnwanted) {
      const answer = conditions.reconcilePrecondition(this.#primary, this.#context);
      run.isUnwanted = !(await run.ask('reconcilePrecondition', answer));
    }
    if (run.isUnwanted) return run.end('absent');
    const asksForFinalizer =
      run.isManaged &&
      !this.#internals.isUnitRun &&
      needsFinalizerWhileWanted(node, this.#context.configuration.resource);
    if (asksForFinalizer && !(await requireFinalizer(this.#context)))
      return run.end('waiting', PRIMARY_LEAVING);

    if (node.awaitsKind) this.#unwatched.delete(dependent.name);
    if (node.awaitsKind && dependent.resourceType?.guessed)
      confirmKindFrom(
        this.#runs.flatMap(({ resource }) => resource),
        dependent.resourceType,
      );
    const outcome = (run.outcome = await this.#internals.observe(run.name, 'reconcile', () =>
      dependent.reconcile(this.#primary, this.#context, run),
    ));
    if (!outcome?.operation)
      throw new TypeError(`reconcile() must return a result, such as { operation: 'unchanged', resource }.`);
    if (outcome.error) throw outcome.error;
    if (outcome.waitingFor !== undefined) return run.end('waiting', outcome.waitingFor);
    if (conditions.readyPostcondition) {
      const observed = outcome.observed ?? outcome.resource;
      // The kind of an object that a plan has written may itself be only planned.
      const isPlanned = this.#internals.isPlan && outcome.operation !== 'unchanged';
      const actual = isPlanned ? observed : await markKindsWithoutStatus(observed, this.#context);
      const answer = conditions.readyPostcondition(actual, this.#primary, this.#context);
      if (!(await run.ask('readyPostcondition', answer))) {
        const { message, failed } = run.conditions.readyPostcondition ?? {};
        return run.end('waiting', message ?? (failed ? 'it has failed' : 'it is not ready yet'));
      }
    }
    run.end('ready');
  }

  /** Deletes the dependent, unless it has to wait for its children, is inactive, or holds data that has to stay. */
  async #deleteNode(node: GraphNode<P>, run: NodeRun, method: 'delete' | 'cleanup'): Promise<void> {
    const { dependent, conditions } = node;
    const blocker = node.children.map((index) => this.#run(index)).find(({ isCleared }) => !isCleared);
    if (blocker && run.conditions.activationCondition?.met !== false)
      return run.end('blocked', `"${blocker.name}" has not been deleted yet`);
    if (conditions.activationCondition && !(await this.#isActive(node, run))) {
      if (method === 'cleanup' && run.waitsAfter(await this.#cleanUpInactive(node))) return;
      run.isCleared = !blocker;
      return run.end('inactive', run.conditions.activationCondition?.message);
    }
    const keptBecause = method === 'delete' && dependent.holdsData && this.#reasonToKeepData(node);
    if (keptBecause) {
      if (run.waitsAfter(await dependent.deleteAllButData?.(this.#primary, this.#context))) return;
      return run.endCleared('inactive', keptBecause);
    }
    if (node.awaitsKind && !(await this.#mayHaveObjects(node))) return run.endCleared('absent');
    return this.#delete(node, run, method);
  }

  async #delete(node: GraphNode<P>, run: NodeRun, method: 'delete' | 'cleanup'): Promise<void> {
    const { dependent, conditions } = node;
    const chosen = dependent[method] ? method : 'delete';
    const outcome = await this.#internals.observe(run.name, 'delete', () =>
      dependent[chosen]?.(this.#primary, this.#context),
    );
    if (run.waitsAfter(outcome ?? { operation: dependent[chosen] ? 'deleted' : 'unchanged' })) return;
    if (conditions.deletePostcondition && !outcome?.isOrphaned) {
      const left = outcome?.isLeftToCollector ? markLeftToCollector(run.resource) : run.resource;
      const answer = conditions.deletePostcondition(left, this.#primary, this.#context);
      if (!(await run.ask('deletePostcondition', answer))) {
        const { message } = run.conditions.deletePostcondition ?? {};
        return run.end('waiting', message ?? 'its deletion is not complete yet');
      }
    }
    if (node.awaitsKind && node.parents.some((index) => this.#run(index).isUnwanted)) {
      // Its CRD may be deleted next, and the watch would then fail for ever.
      await this.#internals.setActive(dependent, false);
      this.#unwatched.add(dependent.name);
    }
    run.endCleared('absent');
  }

  /** A dependent is often inactive because its kind is not served or not allowed here, and then it has no objects. */
  async #cleanUpInactive({ dependent }: GraphNode<P>): Promise<DeleteResult<unknown> | undefined> {
    try {
      return await dependent.cleanupInactive?.(this.#primary, this.#context);
    } catch (error) {
      if (isKindMissing(error) || isApiError(toError(error).cause, 403)) return undefined;
      throw error;
    }
  }

  get #unwatched(): Set<string> {
    return (this.#internals.primaryState.unwatchedDependents ??= new Set());
  }

  /** Starts to watch the dependent's objects, unless there can be none, as when the server does not know their kind. */
  async #mayHaveObjects({ dependent }: GraphNode<P>): Promise<boolean> {
    if (this.#unwatched.has(dependent.name)) return false;
    try {
      await this.#internals.setActive(dependent, true);
      return true;
    } catch (error) {
      if (!isKindMissing(error)) throw error;
      this.#unwatched.add(dependent.name);
      return false;
    }
  }

  /**
   * Why an unwanted dependent that holds data is not deleted. Below an unwanted ancestor, its own precondition is not
   * asked, because that may be false, or throw, only because the ancestor is missing.
   */
  #reasonToKeepData({ dependent, parents }: GraphNode<P>): string | undefined {
    const parent = parents.map((index) => this.#run(index)).find(({ isUnwanted }) => isUnwanted);
    if (parent) return `"${parent.name}" is not wanted, but what holds data is kept`;
    return dependent.retains?.(this.#primary)
      ? 'it is not wanted, but its deletionPolicy retains it'
      : undefined;
  }

  async #isActive({ dependent, conditions }: GraphNode<P>, run: NodeRun): Promise<boolean> {
    const known = run.conditions.activationCondition;
    if (known || !conditions.activationCondition) return known?.met ?? true;
    const isActive = await run.ask(
      'activationCondition',
      conditions.activationCondition(this.#primary, this.#context),
    );
    await this.#internals.setActive(dependent, isActive);
    return isActive;
  }

  #run(index: number): NodeRun {
    return this.#runs[index] as NodeRun;
  }

  get #isComplete(): boolean {
    return this.#runs.every(({ state }) => state === 'ready' || state === 'absent' || state === 'inactive');
  }

  #result(): WorkflowResult {
    let failed: Map<string, Error> | undefined;
    for (const { name, error } of this.#runs) if (error) (failed ??= new Map()).set(name, error);
    return {
      dependents: this.#runs,
      isComplete: this.#isComplete,
      error: failed && new WorkflowError(failed),
    };
  }
}
