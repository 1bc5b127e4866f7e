import type { Trigger } from '../api/context.ts';
import type { RestartReason } from '../cache/informer.ts';
import type { ResourceID } from '../resource/object.ts';

/** Which run an event is about. */
export interface RunEvent {
  readonly controller: string;
  readonly resource: ResourceID;
  /** The `run` field of its log lines. */
  readonly runId: number;
  readonly phase: 'reconcile' | 'cleanup';
  readonly triggers: readonly Trigger[];
}

/** How a run ended. `invalid`: the primary failed its schema. `paused`: it was left alone. `finalized`: cleanup is done and the finalizer removed. */
export type RunResult = 'succeeded' | 'failed' | 'invalid' | 'paused' | 'finalized';

/** Something that an operator has done. */
export type OperatorEvent =
  | { readonly type: 'started' | 'stopped' | 'startedLeading' | 'stoppedLeading' }
  | { readonly type: 'newLeader'; readonly identity: string }
  | { readonly type: 'shardsChanged'; readonly shards: readonly number[] }
  | ({ readonly type: 'runStarted' } & RunEvent)
  | ({
      readonly type: 'runEnded';
      readonly result: RunResult;
      readonly error: Error | undefined;
      readonly milliseconds: number;
    } & RunEvent)
  | {
      readonly type: 'watchRestarted';
      readonly resource: string;
      readonly namespace: string | undefined;
      readonly reason: RestartReason;
    };
