import { resolveConfiguration } from '../api/configuration.ts';
import type { Context, RetryInfo, Trigger } from '../api/context.ts';
import { decoratedOptions } from '../api/decorators.ts';
import { UNPARTITIONED } from '../api/partition.ts';
import { internalsOf, type PrimaryState } from '../api/run-internals.ts';
import type { Registrable } from '../api/reconciler.ts';
import type { WorkflowOptions } from '../api/workflow.ts';
import type { CacheEntry } from '../cache/entry.ts';
import { entryOf } from '../cache/informer.ts';
import { WireObject } from '../client/wire/wire-object.ts';
import { Controller } from '../controller/controller.ts';
import { QueueItem, ResourceState } from '../controller/queue/resource-state.ts';
import { Run } from '../controller/queue/run.ts';
import type { Dispatcher } from '../controller/run/dispatcher.ts';
import type { RunContext } from '../controller/run/run-context.ts';
import type { RunObserver } from '../controller/run/run-observer.ts';
import type { RegisterOptions } from '../manager/operator.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { Clock } from '../util/clock.ts';
import { ConfigurationError } from '../util/errors.ts';
import { jsonEqual } from '../util/json.ts';
import { LinkedWorkflow } from '../workflow/workflow.ts';
import type { InMemoryCluster } from './in-memory-cluster.ts';

/** Between two runs, the test's `memory` carries the expectations under this key, since nothing else links the runs. */
const EXPECTATIONS = Symbol('expectations');

/** What a unit test may choose about a run. */
export interface RunCircumstances<P extends KubernetesObject> {
  /** What `register` would be given. */
  controller?: RegisterOptions<P>;
  /** `context.memory`. Pass one Map to several runs to link them. */
  memory?: Map<unknown, unknown>;
  /** One `created` by default. */
  triggers?: readonly Trigger[];
  retryInfo?: RetryInfo;
  clock?: Clock;
}

/**
 * Starts a controller on a cluster in memory that holds `primary`, and lets `call` take one run of it as far as the
 * reconciler's control. The control is returned and not carried out, since it is what a unit test looks at.
 */
export async function runInMemory<P extends KubernetesObject, Control>(
  cluster: InMemoryCluster,
  reconciler: Registrable<P>,
  primary: P,
  circumstances: RunCircumstances<P>,
  call: (dispatcher: Dispatcher<P>, context: RunContext<P>) => Promise<Control>,
): Promise<{ control: Control; context: Context<P> }> {
  const controller = createController(cluster, reconciler, circumstances.controller);
  const { resource } = controller.configuration;
  if (primary.kind !== resource.kind)
    throw new ConfigurationError(
      `This reconciler is for ${resource.plural}, and was given a ${primary.kind}.`,
    );

  const entry = entryOf(controller.primaries.cache.spec, WireObject.of(cluster.current(primary)));
  const run = createRun(entry, circumstances, cluster.pool.connection.clock);
  const context = controller.dispatcher.createContext(run, entry);
  const { problem } = context.copy;
  if (problem && !entry.marked)
    throw new ConfigurationError(`An operator would skip this primary: ${problem}`);
  try {
    // The controller's queue is never resumed, so this run is the only one.
    await controller.start(new AbortController().signal);
    await controller.runHooks.begin(run, () => entry);
    const control = await call(controller.dispatcher, context);
    // addFinalizer() and removeFinalizer() change the stored primary, and the test sees only the run's copy.
    const { finalizers } = cluster.current(primary).metadata;
    if (!jsonEqual(finalizers, primary.metadata.finalizers))
      context.getPrimaryResource().metadata.finalizers = finalizers;
    return { control, context };
  } finally {
    const { expectations } = internalsOf(context).primaryState;
    if (expectations?.size) run.state.memory?.set(EXPECTATIONS, expectations);
    await controller.stop();
  }
}

function createController<P extends KubernetesObject>(
  cluster: InMemoryCluster,
  reconciler: Registrable<P>,
  options: RegisterOptions<P> = {},
): Controller<P> {
  const decorated = decoratedOptions(reconciler);
  const { workflow = decorated.workflow, ...overrides } = options;
  return new Controller<P>({
    // A test is about a primary that is selected, and should not have to bring its Namespace along.
    configuration: resolveConfiguration<P>([decorated.controller, overrides, { namespaceSelector: '' }]),
    reconciler,
    workflow: workflow && new LinkedWorkflow(workflow as WorkflowOptions<P>, true),
    cluster,
    log: cluster.pool.environment.log,
    observer: repeatingAfterAdoption(cluster),
    partition: UNPARTITIONED,
    managesStatus: () => false,
  });
}

function createRun<P extends KubernetesObject>(
  entry: CacheEntry<P>,
  { memory, triggers = [{ reason: 'created' }], retryInfo }: RunCircumstances<P>,
  clock: Clock,
): Run<CacheEntry<P>> {
  const item = new QueueItem<CacheEntry<P>>(entry.key);
  const state = new ResourceState(item, entry.uid);
  item.states = [state];
  state.memory = memory;
  state.primaryState = { expectations: memory?.get(EXPECTATIONS) as PrimaryState['expectations'] };
  memory?.delete(EXPECTATIONS);
  if (triggers.some(({ reason }) => reason === 'deleted'))
    state.deletion = {
      lastKnown: entry,
      isFinalStateUnknown: false,
      blocksSuccessor: true,
      isConfirmed: true,
      onDone: undefined,
    };
  return new Run(state, triggers, retryInfo, clock.now());
}

/**
 * A given object stands for the dependent's object of the same name, but only `desired` knows that name. So its first
 * call cannot see the object, as it would in an operator. Once the name has turned out to be a given object's, the
 * dependent runs again, and what it applies then is what it intends.
 */
function repeatingAfterAdoption(cluster: InMemoryCluster): RunObserver {
  return {
    run: (_observed, _phase, work) => work(),
    async dependent(name, _phase, work) {
      const result = await work();
      if (cluster.adopters.delete(name)) await work();
      return result;
    },
  };
}
