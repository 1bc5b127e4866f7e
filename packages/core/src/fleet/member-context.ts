import type { MemberContext } from '../api/context.ts';
import type { EventSourceRetriever } from '../api/event-source.ts';
import { INTERNALS, type RunInternals, type RunState } from '../api/run-internals.ts';
import { KubernetesClient } from '../client/client.ts';
import type { ClusterContext, RunContext } from '../controller/run/run-context.ts';
import { RunWorkflow } from '../controller/run/run-workflow.ts';
import { RunWriter } from '../controller/run/run-writer.ts';
import { findSecondaries, findSecondary, type SecondaryQuery } from '../controller/run/secondary-lookup.ts';
import { idOf, type KubernetesObject } from '../resource/object.ts';
import { isResourceType } from '../resource/resource-type.ts';
import { resolveNamespaces } from '../source/cache-source.ts';
import type { PrimarySource } from '../source/primary-source.ts';
import type { FleetSource } from './fleet-source.ts';
import type { MemberSources } from './member-sources.ts';

/** The member that a context is for. */
export interface MemberScope<P extends KubernetesObject> {
  readonly name: string;
  readonly sources: MemberSources<P>;
  readonly assertMayTakeOver: NonNullable<RunInternals<P>['member']>['assertMayTakeOver'];
}

/**
 * The run's context as the dependents in one member get it. Their sources, results and state are the member's. All else
 * is the run's own, and so is any source or result that the member does not have.
 */
export function contextIn<P extends KubernetesObject>(
  context: RunContext<P>,
  fleet: FleetSource<P>,
  scope: MemberScope<P>,
): ClusterContext<P> {
  const { name, sources } = scope;
  const { registry, pool } = sources;
  const { run, isLeaving, client, configuration, primaryCache, clock, triggers } = context;
  const member: MemberContext = {
    name,
    namespace: pool.connection.namespace,
    client: fleet.host.runtime.members ? clientIn(context, fleet, name, sources) : client,
  };
  const workflow = new RunWorkflow({ workflow: undefined }, context, isLeaving);
  for (const [dependent, result] of context.workflow.results) workflow.results.set(dependent, result);
  const queryFor = (from: object, sourceName: string | undefined): SecondaryQuery<P> => {
    const isHere = isResourceType(from)
      ? registry.holding(from).some(([source]) => (sourceName ?? source) === source)
      : registry.peek(from) !== undefined;
    const query = context.secondaryQuery(from, sourceName);
    return isHere ? { ...query, registry } : query;
  };
  return {
    member,
    pool,
    workflow,
    eventSources: eventSourcesIn(context, sources),
    [INTERNALS]: internalsIn(context, scope, member, { results: workflow.results }),
    get log() {
      return context.log.child({ member: name });
    },
    getSecondaryResource: (from: object, source?: string) => findSecondary(queryFor(from, source)),
    getSecondaryResources: (from: object, source?: string) => findSecondaries(queryFor(from, source)),

    run,
    isLeaving,
    client,
    configuration,
    primaryCache,
    clock,
    triggers,
    // The run makes these three on first use.
    get signal() {
      return context.signal;
    },
    get locals() {
      return context.locals;
    },
    get memory() {
      return context.memory;
    },
    get: (type, target) => context.get(type, target),
    list: (type, options) => context.list(type, options),
    getPrimaryResource: () => context.getPrimaryResource(),
    getRetryInfo: () => context.getRetryInfo(),
    isNextReconciliationImminent: () => context.isNextReconciliationImminent(),
    isPrimaryResourceDeleted: () => context.isPrimaryResourceDeleted(),
    isPrimaryResourceFinalStateUnknown: () => context.isPrimaryResourceFinalStateUnknown(),
    recordEvent: (event) => context.recordEvent(event),
    addFinalizer: (finalizer) => context.addFinalizer(finalizer),
    removeFinalizer: (finalizer) => context.removeFinalizer(finalizer),
  };
}

function eventSourcesIn<P extends KubernetesObject>(
  context: RunContext<P>,
  sources: MemberSources<P>,
): EventSourceRetriever<P> {
  const { registry } = sources;
  return {
    get: (name) => registry.get(name) ?? context.eventSources.get(name),
    register: (source) => registry.register(source),
    deregister: (name) => registry.deregister(name),
    of(dependent) {
      const source = registry.of(dependent, context.run.key);
      return source instanceof Promise ? sources.unlessFailing(source) : source;
    },
  };
}

function internalsIn<P extends KubernetesObject>(
  context: RunContext<P>,
  { sources, assertMayTakeOver }: MemberScope<P>,
  member: MemberContext,
  runState: RunState,
): RunInternals<P> {
  const { key } = context.run;
  const outer = context[INTERNALS];
  const { primaryEdits, client, operatorNamespace, isPlan, isUnitRun, statusSupport } = outer;
  return {
    runState,
    primaryState: sources.stateOf(key),
    member: { ...member, assertMayTakeOver },
    get sources() {
      return sources.registry.list;
    },
    get namespacesToSearch() {
      return namespacesInUse(context, sources);
    },
    setActive: (dependent, isActive) =>
      sources.unlessFailing(sources.registry.setNeeded(dependent, key, isActive)),

    primaryEdits,
    client,
    operatorNamespace,
    isPlan,
    isUnitRun,
    statusSupport,
    get wasSeenOrphaning() {
      return outer.wasSeenOrphaning;
    },
    runAgainBy: (deadline) => outer.runAgainBy(deadline),
    observe: (dependent, phase, work) => outer.observe(dependent, phase, work),
  };
}

/** A member's account can seldom list a kind everywhere, so a search looks only in these namespaces. */
function namespacesInUse<P extends KubernetesObject>(
  context: RunContext<P>,
  { pool, objectSources }: MemberSources<P>,
): string[] {
  const named = [
    [pool.connection.namespace, context.getPrimaryResource().metadata.namespace ?? []].flat(),
    resolveNamespaces(context.configuration.namespaces, context.pool),
    ...objectSources.map(({ options }) => resolveNamespaces(options.namespaces ?? [], pool)),
  ];
  return [...new Set(named.flatMap((namespaces) => (namespaces === 'all' ? [] : namespaces)))];
}

/** Like the run's own client, it writes only while the run lasts and this process holds its Lease. */
function clientIn<P extends KubernetesObject>(
  context: RunContext<P>,
  fleet: FleetSource<P>,
  name: string,
  sources: MemberSources<P>,
): KubernetesClient {
  const { run, configuration } = context;
  const { runtime } = fleet.host;
  const writer = new RunWriter(context, sources.writer, context.primaryCache as PrimarySource<P>, name);
  const guard = (): void => {
    if (run.abortReason) throw run.abortReason;
    if (sources.isClosed) throw new Error('The connection to the member has been closed.');
    runtime.guard(run.key);
  };
  return new KubernetesClient({
    connection: sources.pool.connection,
    writer: (write) => writer.write(write, guard),
    guard,
    signal: () => run.signal,
    isCacheUnreliable: (type, key) => sources.writer.isCacheUnreliable(type, key),
    namespace: idOf(run.key).namespace,
    fieldManager: configuration.fieldManager,
  });
}
