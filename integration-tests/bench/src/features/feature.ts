import type { KubernetesClient, Operator } from '@steersman/core';
import type { FaultProxy, PodBehaviour } from '@steersman/testing';

/** What both halves of a feature know about one trial. */
export interface Setting {
  readonly feature: string;
  readonly size: number;
  readonly namespace: string;
}

/** What the half in the operator's process works with. */
export interface Workshop extends Setting {
  /** It watches `namespace`, unless a controller says otherwise. */
  readonly operator: Operator;
  /** Adds one to a counter that the other half can wait for. Runs are counted as `run` already. */
  readonly count: (counter: string) => void;
}

/** A stretch of work that gets a row in the table. */
export interface Phase {
  readonly name: string;
  readonly unit: string;
  /** By default, how far the counter named `unit` has moved. */
  readonly units?: number;
  /** The phase fails if the operator sends a request. */
  readonly isSilent?: boolean;
}

/** What the half that drives and checks works with. */
export interface Stage extends Setting {
  /** An administrator's, which defaults to `namespace`. */
  readonly client: KubernetesClient;
  /** Throws unless the feature `usesProxy`. */
  readonly proxy: () => FaultProxy;
  readonly start: () => Promise<unknown>;
  /** Runs every primary so many times. */
  readonly rerun: (times: number) => Promise<unknown>;
  /** Waits until a counter has reached `total`, and gives its value. */
  readonly until: (counter: string, total: number) => Promise<number>;
  /** Measures from now until `work` has ended and the operator is at rest. */
  readonly measure: (phase: Phase, work: () => Promise<unknown>) => Promise<void>;
}

/** One feature's benchmark. Its module is part of the operator's bundle, so it imports only types from the harness. */
export interface Feature {
  readonly name: string;
  /** What the size counts. */
  readonly of: string;
  readonly sizes: readonly [small: number, large: number];
  /** Its namespace comes with `size` Items, which it shares with other features, and must not delete. */
  readonly usesCrowd?: boolean;
  readonly usesProxy?: boolean;
  /** It gets a control plane of its own, with a simulated node on which Pods behave like this. */
  readonly simulatedPods?: PodBehaviour;
  /** The memory that it retains must not grow with the size. Its peak varies too much from run to run to tell. */
  readonly hasFlatMemory?: boolean;
  /** Registers the controllers, in the operator's process. */
  operate(workshop: Workshop): void | Promise<void>;
  /** Makes the work, measures it, and throws unless it was done. */
  drive(stage: Stage): Promise<void>;
}
