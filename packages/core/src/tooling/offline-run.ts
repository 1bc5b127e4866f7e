import { resolveConfiguration } from '../api/configuration.ts';
import type { Context, RecordedEvent, RetryInfo, Trigger } from '../api/context.ts';
import { decoratedOptions } from '../api/decorators.ts';
import type { EventSourceContext, EventSourceHost } from '../api/event-source.ts';
import { UNPARTITIONED } from '../api/partition.ts';
import type { Registrable } from '../api/reconciler.ts';
import type { WorkflowOptions } from '../api/workflow.ts';
import { INTERNALS } from '../api/run-internals.ts';
import { ContextInternals } from '../controller/run/context-internals.ts';
import { CachingWriter } from '../write/caching-writer.ts';
import type { KubernetesClient } from '../client/client.ts';
import { LinkedWorkflow } from '../workflow/workflow.ts';
import { RunWorkflow } from '../controller/run/run-workflow.ts';
import { findSecondaries, findSecondary } from '../controller/run/secondary-lookup.ts';
import { ConfigurationError } from '../util/errors.ts';
import { jsonCopy } from '../util/json.ts';
import type { Logger } from '../util/logger.ts';
import { isMarkedForDeletion, keyOf, type KubernetesObject } from '../resource/object.ts';
import { parseObject } from '../resource/parse.ts';
import { resolveNamespaces } from '../source/cache-source.ts';
import { PrimarySource } from '../source/primary-source.ts';
import { EventSourceRegistry } from '../source/registry.ts';
import { systemClock, type Clock } from '../util/clock.ts';
import type { RegisterOptions } from '../manager/operator.ts';
import type { GivenObjects } from './given-objects.ts';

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

/** What stands in for the cluster. */
export interface OfflineParts {
  readonly given: GivenObjects;
  readonly client: KubernetesClient;
  readonly log: Logger;
  readonly recordEvent: (event: RecordedEvent) => void;
}

const ignore = (): void => {};

/**
 * Gives `work` the context of a run with no cluster, after `initContext` and the managed workflow. The sources,
 * mappers and workflow are the real ones.
 */
export async function runOffline<P extends KubernetesObject, R>(
  reconciler: Registrable<P>,
  stored: P,
  circumstances: RunCircumstances<P>,
  { given, client, log, recordEvent }: OfflineParts,
  work: (context: Context<P>) => Promise<R>,
): Promise<R> {
  const {
    memory = new Map(),
    triggers = [{ reason: 'created' }],
    retryInfo,
    clock = systemClock,
  } = circumstances;
  const decorated = decoratedOptions(reconciler);
  const { workflow: workflowOptions = decorated.workflow, ...overrides } = circumstances.controller ?? {};
  const configuration = resolveConfiguration<P>([decorated.controller, overrides]);
  const workflow = workflowOptions && new LinkedWorkflow(workflowOptions as WorkflowOptions<P>, true);
  const { resource } = configuration;
  if (stored.kind !== resource.kind)
    throw new ConfigurationError(
      `This reconciler is for ${resource.plural}, and was given a ${stored.kind}.`,
    );
  const { object: primary, problem } = parseObject(resource, jsonCopy(given.add(stored)) as P);
  const isLeaving = isMarkedForDeletion(primary);
  if (problem && !isLeaving) throw new ConfigurationError(`An operator would skip this primary: ${problem}`);

  const { pool } = given;
  const writer = new CachingWriter(pool);
  const sink = { changed: ignore, deleted: ignore, forget: ignore };
  const primaries = new PrimarySource({
    configuration,
    pool,
    ownWriteFilter: writer.ownWriteFilter,
    log,
    sink,
    usesFinalizer: false,
  });
  const namespaces = resolveNamespaces(configuration.namespaces, pool);
  const shared: EventSourceContext<P> = { configuration, primaryCache: primaries, client, log, clock };
  const hostFor = (sourceName: string, signal: AbortSignal): EventSourceHost<P> => ({
    ...shared,
    sourceName,
    log: log.child({ source: sourceName }),
    signal,
    namespaces,
    trigger: ignore,
    onPrimaryChange: (listener) => primaries.subscribe(listener, signal),
    runtime: {
      pool,
      writer,
      primaries: primaries.cache,
      partition: UNPARTITIONED,
      isOffline: true,
      guard: ignore,
      isStarted: () => false,
      triggerKey: ignore,
    },
  });
  const registry = new EventSourceRegistry(shared, hostFor);
  if (workflow) registry.add(workflow);
  for (const source of reconciler.prepareEventSources?.(shared) ?? []) registry.add(source);

  const context: Context<P> = {
    ...shared,
    signal: new AbortController().signal,
    triggers,
    memory,
    locals: new Map(),
    eventSources: registry,
    get workflow() {
      return runWorkflow;
    },
    recordEvent,
    getPrimaryResource: () => primary,
    getSecondaryResource: (from: object, sourceName?: string) =>
      findSecondary({ registry, primary, from, sourceName }),
    getSecondaryResources: (from: object, sourceName?: string) =>
      findSecondaries({ registry, primary, from, sourceName }),
    getRetryInfo: () => retryInfo,
    isNextReconciliationImminent: () => false,
    isPrimaryResourceDeleted: () => triggers.some(({ reason }) => reason === 'deleted'),
    isPrimaryResourceFinalStateUnknown: () => false,
    async addFinalizer(name = configuration.finalizerName) {
      const { metadata } = primary;
      if (!isLeaving) metadata.finalizers = [...new Set(metadata.finalizers).add(name)];
      return metadata.finalizers?.includes(name) ?? false;
    },
    async removeFinalizer(name = configuration.finalizerName) {
      primary.metadata.finalizers = primary.metadata.finalizers?.filter((other) => other !== name);
    },
  };
  const isGoing = isLeaving || context.isPrimaryResourceDeleted();
  const runWorkflow: RunWorkflow<P> = new RunWorkflow({ workflow }, context, isGoing);
  const internals = new ContextInternals(
    { registry, observer: { dependent: (_, __, step) => step() } },
    { key: keyOf(primary.metadata), state: { dependents: undefined } },
    runWorkflow.results,
  );
  Object.assign(context, { [INTERNALS]: internals });

  try {
    await primaries.cache.watch(namespaces);
    await registry.start();
    await reconciler.initContext?.(primary, context);
    if (workflow && !workflow.explicitInvocation && !isGoing) await runWorkflow.invoke(workflow, 'reconcile');
    return await work(context);
  } finally {
    await registry.stop();
  }
}
