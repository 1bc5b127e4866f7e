import { INTERNALS, type RunState } from '../api/run-internals.ts';
import type { DependentResult } from '../api/workflow.ts';
import { UNPARTITIONED } from '../api/partition.ts';
import type { CacheEntry } from '../cache/entry.ts';
import type { KubeConfigSource } from '../client/auth/kube-config.ts';
import { EventProcessor } from '../controller/queue/event-processor.ts';
import type { Outcome, Run } from '../controller/queue/run.ts';
import { wasDeletedWithOrphaning } from '../dependent/kubernetes/orphaning.ts';
import { toError } from '../util/errors.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { parseObject } from '../resource/parse.ts';
import { qualifiedName } from '../resource/resource-type.ts';
import { finishesWithin, systemClock } from '../util/clock.ts';
import { Controller } from '../controller/controller.ts';
import { isDependentOfSibling } from '../controller/registration.ts';
import { createDefaultLogger } from '../telemetry/logger.ts';
import type { Operator } from '../manager/operator.ts';
import { DryRunCluster, NotPlannedError, type Effect } from './dry-run-cluster.ts';
import { toPlannable } from './plannable.ts';

/** Where and how to plan. */
export interface PlanOptions {
  readonly kubeConfig: KubeConfigSource;
  /** The namespace that the operator runs in. */
  readonly namespace: string;
  /** Whether `initContext` may be called. Without it, a controller that has one is not planned. */
  readonly initContext: boolean;
  /** The names of CRDs that the cluster does not have yet. */
  readonly newDefinitions: readonly string[];
  /** Takes the values of each Secret that the plan reads or would write, so that its report can hide them. */
  readonly secretValues?: Set<string>;
  onProgress(message: string): void;
}

/** What the next run of one primary would do. The objects are whole, a Secret's values included. */
export interface PrimaryPlan {
  readonly key: string;
  readonly effects: Effect[];
  /** What would fail. */
  readonly errors: string[];
  /** What the plan cannot show. */
  readonly notes: string[];
  /** The dependents that the plan has run to their end. What any other would write is not known. */
  readonly evaluated: string[];
  /** Whether it was deleted with `--cascade=orphan`, so that all its objects stay. */
  isOrphaning?: boolean;
}

/** The plans of a controller's primaries. `error` says why there are none. */
export interface ControllerPlan {
  readonly name: string;
  readonly kind: string;
  readonly primaries: readonly PrimaryPlan[];
  readonly notes: readonly string[];
  readonly error?: string;
}

interface RunResult {
  readonly dependents: readonly DependentResult[];
  readonly runState: RunState;
}

const DONE: Outcome = { kind: 'finalized' };

/** Runs each controller's managed workflow on its live primaries, with every write a dry run. */
export async function planOperator(operator: Operator, options: PlanOptions): Promise<ControllerPlan[]> {
  const plans: ControllerPlan[] = [];
  for (const controller of operator.manager.controllers) {
    const { name, resource } = controller.configuration;
    const empty = { name, kind: resource.kind, primaries: [], notes: [] };
    const isNew = options.newDefinitions.includes(qualifiedName(resource));
    try {
      plans.push({ ...empty, ...(!isNew && (await planController(operator, controller, options))) });
    } catch (error) {
      plans.push({ ...empty, error: toError(error).message });
    }
  }
  return plans;
}

async function planController(
  { manager }: Operator,
  original: Controller,
  options: PlanOptions,
): Promise<Partial<ControllerPlan>> {
  const { configuration } = original;
  if (!original.workflow) return { notes: ['It has no managed workflow, so there is nothing to plan.'] };
  if (original.reconciler.initContext && !options.initContext) {
    throw new Error(
      'Its dependents may need what initContext() prepares. If that changes nothing outside the cluster, pass --init-context.',
    );
  }
  const { reconciler, workflow, notes } = toPlannable(original, original.workflow);
  const [clock, log] = [systemClock, createDefaultLogger('silent')];
  const { watchIdleTimeout, cacheSyncTimeout } = manager.options;
  const cluster = new DryRunCluster({ secretValues: new Set(), ...options, clock, log, watchIdleTimeout });
  const results = new Map<Run<unknown>, RunResult>();
  const controller: Controller = new Controller({
    configuration,
    reconciler,
    workflow,
    cluster,
    log,
    observer: {
      run: (observed, _phase, work) =>
        work().finally(() =>
          results.set(observed.run, {
            dependents: observed.workflow.result?.dependents ?? [],
            runState: observed[INTERNALS].runState,
          }),
        ),
      dependent: (_name, _phase, work) => work(),
    },
    // The primaries carry the labels of the running release, whose shards may differ from the planned one's.
    partition: manager.coordinator?.shards?.whole ?? UNPARTITIONED,
    managesStatus: () => false,
    // The dependents that a plan leaves out have not been removed.
    isManagedElsewhere: (dependent) =>
      (original.sources.get(dependent) && !controller.sources.get(dependent)) ||
      isDependentOfSibling(dependent, original, manager.controllers),
  });

  const planRun = async (run: Run<CacheEntry>, plan: PrimaryPlan): Promise<void> => {
    const entry = controller.primaries.cache.get(run.key);
    if (entry?.marked) {
      const context = controller.dispatcher.createContext(run, entry);
      // What the question itself would write is no change of the release's.
      plan.isOrphaning = await cluster
        .collect([], () => wasDeletedWithOrphaning(context.getPrimaryResource(), context))
        .finally(() => context.end());
    }
    if (!entry || entry.marked) return void plan.notes.push('It is being deleted.');
    const { problem } = parseObject(configuration.resource, entry.read());
    if (problem) return void plan.errors.push(`It would be skipped as invalid: ${problem}`);
    const outcome = await cluster.collect(plan.effects, () => controller.dispatch(run));
    if (outcome.paused) plan.notes.push(outcome.paused);
    if (outcome.kind === 'failed' && outcome.error instanceof NotPlannedError)
      plan.notes.push(`It is not planned: ${outcome.error.message}.`);
    else if (outcome.kind === 'failed') plan.errors.push(outcome.error.message);
    const result = results.get(run);
    if (result) describeRun(result, plan);
    results.delete(run);
  };

  const stopping = new AbortController();
  try {
    options.onProgress(`Reading the objects of ${configuration.name}`);
    if (!(await finishesWithin(clock, cacheSyncTimeout, controller.start(stopping.signal))))
      throw (
        controller.failures[0]?.[1] ?? new Error(`The objects were not read within ${cacheSyncTimeout} ms.`)
      );
    const unread = controller.primaries.cache.unreadNamespaces.map(
      ({ namespace, message }) => `The namespace "${namespace}" is not planned. ${message}`,
    );
    return { notes: [...notes, ...unread], primaries: await planEach(controller, planRun, options) };
  } finally {
    stopping.abort();
    await controller.stop();
    await cluster.close();
  }
}

/** Adds to the plan what the run has left undone, and what has failed in it. */
function describeRun({ dependents, runState }: RunResult, plan: PrimaryPlan): void {
  // The scan of the cluster finds the other leftovers.
  for (const { member, outcome: fate, message } of runState.leftovers ?? [])
    if (member && fate !== 'pruned') plan[fate === 'kept' ? 'notes' : 'errors'].push(message);
  plan.notes.push(...(runState.unprunedFleets ?? []));
  for (const { name, state, message, error, planNote } of dependents) {
    if (['ready', 'absent', 'inactive'].includes(state)) plan.evaluated.push(name);
    if (planNote) plan.notes.push(`"${name}" ${planNote}.`);
    if (state === 'blocked' || error instanceof NotPlannedError)
      plan.notes.push(`"${name}" is not planned: ${message}.`);
    else if (state === 'failed') plan.errors.push(`${name}: ${message}`);
  }
}

/**
 * Calls `planRun` once for each primary that the controller's filters let through, within its concurrency and timeout.
 * It uses a queue of its own, because the controller's would also start runs for changes that happen during the plan.
 */
async function planEach(
  { configuration, primaries, processor: paused }: Controller<KubernetesObject>,
  planRun: (run: Run<CacheEntry>, plan: PrimaryPlan) => Promise<void>,
  options: PlanOptions,
): Promise<PrimaryPlan[]> {
  const entries = [...primaries.cache.values()].filter(({ key }) => paused.stateOf(key));
  options.onProgress(`Planning ${entries.length} ${configuration.resource.plural}`);
  const plans: PrimaryPlan[] = [];
  let finish = (): void => {};
  const finished = new Promise<void>((resolve) => (finish = resolve));
  const processor = new EventProcessor<CacheEntry>({
    configuration,
    clock: systemClock,
    async dispatch(run) {
      const plan: PrimaryPlan = { key: run.key, effects: [], errors: [], notes: [], evaluated: [] };
      const timedOut = new Promise((_, reject) =>
        run.signal.addEventListener('abort', () => reject(toError(run.signal.reason))),
      );
      await Promise.race([planRun(run, plan), timedOut]).catch((error: unknown) =>
        plan.errors.push(toError(error).message),
      );
      if (plans.push(plan) === entries.length) finish();
      return DONE;
    },
  });
  for (const { key, uid } of entries) processor.primaryChanged(key, uid, { reason: 'startup' });
  processor.resume();
  if (entries.length > 0) await finished;
  processor.stop();
  return plans.toSorted((a, b) => (a.key < b.key ? -1 : 1));
}
