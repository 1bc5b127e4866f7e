import type { EventSource } from '../api/event-source.ts';
import type { ResolvedConfiguration } from '../api/options.ts';
import type { Partition } from '../api/partition.ts';
import type { Logger } from '../util/logger.ts';
import type { Informer } from '../cache/informer.ts';
import type { Controller } from '../controller/controller.ts';
import type { KeyFilter } from '../controller/queue/event-processor.ts';
import type { OperatorEvent } from '../telemetry/events.ts';
import type { LeaseCache } from './lease-cache.ts';
import type { ShardMap } from './shard-map.ts';

/** Decides which primaries this process works on: all of them, all while it leads, or those of its shards. */
export interface Coordinator {
  /** Present if the primaries are divided. */
  readonly shards?: ShardMap;
  /** Why it cannot see the Leases or take up its work, if it cannot. */
  readonly failure?: Error | undefined;
  /** Whether this process has any work of its own now. */
  readonly isLeader: boolean;
  /** Whether each Lease that this replica competes for is held, by name. */
  readonly leases: [name: string, isHeld: boolean][];
  /** The part of a controller's primaries that this replica works on. Without this method, that is all of them. */
  partitionFor?(configuration: ResolvedConfiguration): Partition;
  /** The event sources that it needs each controller to run. */
  sourcesFor?(configuration: ResolvedConfiguration): EventSource[];
  /** Throws unless this process may write: on behalf of that primary, if one is given. */
  assertMayWrite(primaryKey?: string): void;
  /** Checks permissions and reads the Leases. It acquires none yet. */
  prepare(signal: AbortSignal): Promise<void>;
  /**
   * Competes for Leases until `signal` aborts. Call it after {@link prepare}. Leases that are held by then stay held,
   * so that runs can finish.
   */
  begin(signal: AbortSignal): void;
  /** Releases the Leases. One under which a run is still going on is left to expire instead. */
  end(): Promise<void>;
}

/** All controllers of an operator, as a coordinator directs them. `isChosen` picks primaries; by default, all. */
export interface ControllerGroup {
  readonly controllers: readonly Controller[];
  /** Whether runs may start. */
  readonly isActive: boolean;
  /** The keys of the deleted primaries whose last run or cleanup is still owed. */
  readonly owedDeletions: string[];
  /** Lets runs start. */
  activate(): void;
  /** Starts no further run. With a reason, it also aborts the runs that are under way. */
  deactivate(reason?: Error): void;
  abortRuns(reason: Error, isChosen?: KeyFilter): void;
  /** Whether a run of the chosen primaries is under way. */
  isRunning(isChosen?: KeyFilter): boolean;
  /** Whether a run of the chosen primaries goes on although its signal has aborted. */
  hasAbortedRun(isChosen: KeyFilter): boolean;
  /** Drops the triggers, timers and memory of the chosen primaries. */
  forget(isChosen: KeyFilter): void;
  /** Gives the chosen runs `shutdownTimeout` to finish, aborts those that have not, and tells whether all have ended. */
  drain(reason: Error, isChosen?: KeyFilter): Promise<boolean>;
  /** Waits, for a few seconds at most, until the chosen watches have delivered what the server has by now. */
  catchUp(signal: AbortSignal, isChosen?: (informer: Informer) => boolean): Promise<void>;
}

/** What a coordinator on Leases works with. */
export interface CoordinatorOptions {
  readonly leaseCache: LeaseCache;
  readonly group: ControllerGroup;
  readonly log: Logger;
  readonly emit: (event: OperatorEvent) => void;
}

/** The coordinator of an operator that runs as a single process. */
export function soloCoordinator(group: ControllerGroup): Coordinator {
  return {
    get isLeader() {
      return group.isActive;
    },
    leases: [],
    assertMayWrite() {},
    prepare: () => Promise.resolve(),
    begin: () => group.activate(),
    end: () => Promise.resolve(),
  };
}
