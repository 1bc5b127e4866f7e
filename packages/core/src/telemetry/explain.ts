import type { ObjectRead, Trigger } from '../api/context.ts';
import { idOf, keyOf, type KubernetesObject, type ResourceID } from '../resource/object.ts';
import { qualifiedName, type ResourceType } from '../resource/resource-type.ts';
import { ReadSource } from '../source/reads/read-source.ts';
import type { Clock } from '../util/clock.ts';
import type { ObservedController } from './controller-observer.ts';
import type { RunSummary, WriteSummary } from './run-history.ts';

/**
 * A primary to explain: the object, or its name. `kind` may also be a plural or a short name, as for kubectl. Without a
 * namespace, all namespaces are searched.
 */
export type ExplainTarget = KubernetesObject | (ResourceID & { readonly kind?: string | undefined });

/** What one controller knows about one primary. It is plain JSON, with no content of any object. Times are RFC 3339. */
export interface Explanation {
  readonly controller: string;
  readonly kind: string;
  readonly name: string;
  readonly namespace: string | undefined;
  /** The primary's shard, with sharding. Only the holder of that shard's Lease knows about its runs. */
  readonly shard: number | undefined;
  /**
   * - `running`, `queued`, `idle`: as they say.
   * - `standby`: another replica leads, or has its shard.
   * - `filtered`: it is cached, but the controller's filters have let no event through.
   * - `unknown`: it does not exist, or is outside this replica's namespaces or selectors.
   */
  readonly state: 'running' | 'queued' | 'idle' | 'standby' | 'filtered' | 'unknown';
  /** The reasons for the next run, if one is queued. */
  readonly pendingTriggers: readonly Trigger[];
  /**
   * The next run that a timer will start. `postponed` means that the rate limit, a `Retry-After` or the limit on
   * endless rewrites has put it off.
   */
  readonly nextRun:
    | { readonly reason: 'retry' | 'reschedule' | 'maxInterval' | 'postponed'; readonly at: string }
    | undefined;
  /** What it depends on through `context.get` and `context.list`. */
  readonly reads: readonly ObjectRead[];
  /** How many retries it has used since it last succeeded. */
  readonly retries: number;
  readonly lastRun:
    | (RunSummary & { readonly id: number; readonly endedAt: string; readonly milliseconds: number })
    | undefined;
  /** The last run that changed the primary or a dependent, and the fields that made it necessary. */
  readonly lastWrite: { readonly at: string; readonly writes: readonly WriteSummary[] } | undefined;
}

/** What an explanation needs to know about this process. */
interface ReplicaState {
  readonly isActive: boolean;
  readonly shardOf: (key: string) => number | undefined;
  readonly clock: Clock;
}

/** Explains a primary, once for each controller of its kind. */
export function explain(
  controllers: readonly ObservedController[],
  target: ExplainTarget,
  replica: ReplicaState,
): Explanation[] {
  const id = 'metadata' in target ? target.metadata : target;
  const group = 'apiVersion' in target ? target.apiVersion.split('/').slice(0, -1).join() : undefined;
  return controllers
    .filter(
      ({ configuration: { resource } }) =>
        hasName(resource, target.kind) && (group ?? resource.group) === resource.group,
    )
    .flatMap((controller) =>
      matchingIds(controller, id).map((match) => explainOne(controller, match, replica)),
    );
}

/** A name without a namespace stands for each primary of that name. */
function matchingIds({ primaries }: ObservedController, id: ResourceID): ResourceID[] {
  const keys = id.namespace ? [] : [...primaries.cache.values()].map(({ key }) => key);
  const found = keys.map(idOf).filter(({ name }) => name === id.name);
  return found.length > 0 ? found : [id];
}

function hasName(type: ResourceType, name: string | undefined): boolean {
  const names = [
    type.kind,
    type.plural,
    qualifiedName(type),
    type.id,
    ...(type.definition?.shortNames ?? []),
  ];
  return name === undefined || names.some((known) => known.toLowerCase() === name.toLowerCase());
}

function explainOne(
  controller: ObservedController,
  id: ResourceID,
  { isActive, shardOf, clock }: ReplicaState,
): Explanation {
  const { configuration, processor, primaries, observer } = controller;
  const namespace = configuration.resource.scope === 'Cluster' ? undefined : id.namespace;
  const key = keyOf({ name: id.name, namespace });
  const state = processor.stateOf(key);
  const recorded = observer.history.get(key);
  const record = recorded?.uid === state?.uid ? recorded : undefined;
  const timeOf = (milliseconds: number): string => new Date(Math.min(milliseconds, 8.64e15)).toISOString();
  const isNamed = namespace !== undefined || configuration.resource.scope === 'Cluster';
  const shard = isNamed ? shardOf(key) : undefined;
  const isElsewhere = isNamed && !controller.partition.owns(key);
  const stateOfKnown = state?.item.isRunning
    ? 'running'
    : !isActive
      ? 'standby'
      : state?.item.node
        ? 'queued'
        : 'idle';
  return {
    controller: configuration.name,
    kind: configuration.resource.kind,
    name: id.name,
    namespace,
    shard,
    state: state ? stateOfKnown : isElsewhere ? 'standby' : primaries.cache.get(key) ? 'filtered' : 'unknown',
    pendingTriggers: [...(state?.triggers ?? [])],
    nextRun: state?.timer && {
      reason: state.timer,
      at: timeOf(clock.date().getTime() + state.deadline - clock.now()),
    },
    reads: controller.sources.list.flatMap((source) =>
      source instanceof ReadSource ? source.readsOf(key) : [],
    ),
    retries: state?.retry?.attempts ?? 0,
    lastRun: record && {
      ...(JSON.parse(record.summary) as RunSummary),
      id: record.id,
      endedAt: timeOf(record.endedAt),
      milliseconds: Math.round(record.milliseconds),
    },
    lastWrite:
      record?.writes === undefined
        ? undefined
        : { at: timeOf(record.wroteAt ?? 0), writes: JSON.parse(record.writes) as WriteSummary[] },
  };
}
