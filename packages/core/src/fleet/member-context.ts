import type { MemberContext } from '../api/context.ts';
import type { SourceOwner } from '../api/event-source.ts';
import { INTERNALS, type RunInternals } from '../api/run-internals.ts';
import { KubernetesClient } from '../client/client.ts';
import type { RunContext } from '../controller/run/run-context.ts';
import { RunSources } from '../controller/run/run-sources.ts';
import { RunWorkflow } from '../controller/run/run-workflow.ts';
import { RunWriter } from '../controller/run/run-writer.ts';
import { findSecondaries, findSecondary } from '../controller/run/secondary-lookup.ts';
import { idOf, type KubernetesObject } from '../resource/object.ts';
import { isResourceType } from '../resource/resource-type.ts';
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
  { name, sources, assertMayTakeOver }: MemberScope<P>,
): RunContext<P> {
  const { registry } = sources;
  const { key } = context.run;
  const outer = context[INTERNALS];
  const member: MemberContext = {
    name,
    namespace: sources.pool.connection.namespace,
    client: fleet.host.runtime.members ? clientIn(context, fleet, name, sources) : context.client,
  };
  const workflow = new RunWorkflow({ workflow: undefined }, context, context.isLeaving);
  for (const [dependent, result] of outer.runState.results) workflow.results.set(dependent, result);
  const internals = overriding(outer, {
    runState: { results: workflow.results },
    primaryState: sources.stateOf(key),
    member: { ...member, assertMayTakeOver },
    get sources() {
      return registry.list;
    },
    setActive: (dependent: SourceOwner<P>, isActive: boolean) =>
      sources.unlessFailing(registry.setNeeded(dependent, key, isActive)),
  });
  const own = new RunSources(registry, key);
  const eventSources = overriding(own, {
    get: (source: string) => own.get(source) ?? context.eventSources.get(source),
    of(dependent: Required<SourceOwner<P>>) {
      const source = own.of(dependent);
      return source instanceof Promise ? sources.unlessFailing(source) : source;
    },
  });
  const lookUp =
    (find: typeof findSecondary, method: 'getSecondaryResource' | 'getSecondaryResources') =>
    (from: object, sourceName?: string): unknown => {
      const isHere = isResourceType(from)
        ? registry.holding(from).some(([source]) => (sourceName ?? source) === source)
        : registry.peek(from) !== undefined;
      return isHere
        ? find({ registry, primary: context.getPrimaryResource(), from, sourceName })
        : Reflect.apply(context[method], context, [from, sourceName]);
    };
  return overriding(context, {
    member,
    pool: sources.pool,
    workflow,
    eventSources,
    [INTERNALS]: internals,
    get log() {
      return context.log.child({ member: name });
    },
    getSecondaryResource: lookUp(findSecondary, 'getSecondaryResource'),
    getSecondaryResources: lookUp(findSecondaries, 'getSecondaryResources'),
  });
}

/** A view of `target` in which some members are replaced. */
export function overriding<T extends object>(target: T, overrides: Partial<Record<keyof T, unknown>>): T {
  return new Proxy(target, {
    get(_, key): unknown {
      if (Object.hasOwn(overrides, key)) return Reflect.get(overrides, key);
      const value: unknown = Reflect.get(target, key);
      return typeof value === 'function' ? value.bind(target) : value;
    },
  });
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
