import { availableParallelism } from 'node:os';
import type { KubeConfig } from '@kubernetes/client-node';
import type {
  Clock,
  Duration,
  KubernetesClient,
  KubernetesObject,
  Operator,
  ResourceType,
} from '@steersman/core';
import { optionSchemas, parseOptions } from '@steersman/core/extension';
import * as z from 'zod';
import type { TestCluster } from '../cluster/test-cluster.ts';
import { FAULT_TYPES, type FaultType } from './faults.ts';
import type { ExploreProgress } from './report.ts';

/** What a step, an invariant and `observe` are given. */
export interface TrialContext {
  /** The trial's own namespace. */
  readonly namespace: string;
  /** An administrator's client, with that namespace as its default. */
  readonly client: KubernetesClient;
  /**
   * Makes a member for a fleet: the namespace `<namespace>-<name>` of the same cluster. Resolves to the text of a
   * kubeconfig whose context is in it.
   */
  readonly addMember: (name: string) => Promise<string>;
}

/** What an operator is made from in a trial. */
export interface TrialOperatorContext {
  /** Pass it to `new Operator()` as it is. It brings the trial's clock with it. */
  readonly kubeConfig: KubeConfig;
  /** The one namespace that the controllers of namespaced kinds have to watch. */
  readonly namespace: string;
  /** The operator's clock, which skips the time in which nothing happens. */
  readonly clock: Clock;
}

/** One thing that a user does. It must not wait for the operator, which may be down or blind at the time. */
export interface ExploreStep {
  /** For the report, such as `'create the Tomcat'`. */
  readonly name: string;
  run(trial: TrialContext): unknown;
}

/** Something that must hold in every trial. */
export interface Invariant {
  readonly name: string;
  /** By default it is checked whenever the operator has settled. `'always'` adds a check after each of its writes. */
  readonly when?: 'settled' | 'always';
  /** It fails by returning `false` or by throwing. */
  check(trial: TrialContext): unknown;
}

/** The spec of a kind, as it is written. */
export type SpecOf<Input> = Input extends { spec?: infer Spec } ? NonNullable<Spec> : never;

/** Options of {@link explore}. `Input` is the primary as it is written. */
export interface ExploreOptions<Input extends KubernetesObject = KubernetesObject> {
  /** The CRDs have to be installed in it. */
  cluster: TestCluster;
  /** The primary's kind. It is needed unless there are `steps`. */
  resource?: ResourceType<KubernetesObject, Input>;
  /** Makes an operator that has not started. It is called for each trial, and again after each crash. */
  operator(trial: TrialOperatorContext): Operator | Promise<Operator>;
  /** They are applied in turn, and then the primary is deleted. By default they are made from the schema. */
  specs?: readonly (NoInfer<SpecOf<Input>> | ((trial: TrialContext) => NoInfer<SpecOf<Input>>))[];
  /** In place of `specs`. After the last step, the primaries that the steps have created are deleted. */
  steps?: readonly ExploreStep[];
  /** Runs in each trial before the operator starts, to create what the primaries refer to. */
  setup?(trial: TrialContext): unknown;
  /** Returns the trial's state outside the cluster, as plain data. It is compared like the objects in the cluster. */
  observe?(trial: TrialContext): unknown;
  invariants?: readonly Invariant[];
  /** Paths that may differ, as a report prints them. `*` stands for any text, as in `'App/*.status.restarts'`. */
  mask?: readonly string[];
  /** Paths of what is meant to outlive its spec and its primary, such as `'PersistentVolumeClaim'`. */
  retained?: readonly string[];
  /** The types of fault to inject. All by default. */
  faults?: readonly FaultType[];
  /** No further fault is tried beyond either limit. The environment variable `EXPLORE=full` lifts both. */
  budget?: { trials?: number; time?: Duration };
  /** Chooses the generated specs, and the faults that a budget has room for. 1 by default. */
  seed?: number;
  /** How many trials run side by side. By default three for each core, and at most 12. */
  concurrency?: number;
  /** A finding's `replay`. Only that trial and its clean runs are run, and the operator's log is shown. */
  replay?: string;
  /** Called after each trial. By default a line goes to standard error every five seconds, and one at the end. */
  onProgress?(progress: ExploreProgress): void;
}

/** The options, checked and with their defaults. Times are in milliseconds. */
export type Settings = Omit<ExploreOptions, 'budget' | 'specs'> &
  Required<Pick<ExploreOptions, 'invariants' | 'mask' | 'retained' | 'faults' | 'seed' | 'concurrency'>> & {
    readonly specs?: readonly unknown[];
    readonly budget: { readonly trials: number; readonly time: number };
  };

const { callback, positiveDuration, resourceType } = optionSchemas;
const name = z.string().min(1);
const paths = z.array(name).default([]);

const schema = z
  .strictObject({
    cluster: z.custom<TestCluster>(
      (cluster) => typeof (cluster as Partial<TestCluster> | undefined)?.createNamespace === 'function',
      'must be a TestCluster, such as the "cluster" of useTestCluster()',
    ),
    resource: resourceType.optional(),
    operator: z.custom(
      (operator) => typeof operator === 'function',
      'must be a function that makes a new Operator, because each trial and each crash needs its own',
    ),
    specs: z.array(z.unknown()).min(1, 'must hold a spec; leave it out to have specs generated').optional(),
    steps: z
      .array(z.strictObject({ name, run: callback }))
      .min(1)
      .optional(),
    setup: callback.optional(),
    observe: callback.optional(),
    invariants: z
      .array(z.strictObject({ name, when: z.enum(['settled', 'always']).optional(), check: callback }))
      .default([]),
    mask: paths,
    retained: paths,
    faults: z.array(z.enum(FAULT_TYPES)).default([...FAULT_TYPES]),
    budget: z
      .strictObject({ trials: z.int().positive().optional(), time: positiveDuration.optional() })
      .optional(),
    seed: z.int().default(1),
    concurrency: z
      .int()
      .positive()
      .default(Math.min(12, 3 * availableParallelism())),
    replay: name.optional(),
    onProgress: callback.optional(),
  })
  .refine(({ specs, steps }) => !specs || !steps, 'give "specs" or "steps", not both')
  .refine(
    ({ resource, steps }) => resource ?? steps,
    'give the primary\'s kind as "resource", or give "steps"',
  );

/** Checks the options of `explore()`, and fills in the defaults. */
export function resolveSettings(options: object): Settings {
  const { budget, ...parsed } = parseOptions(schema, options, 'explore');
  const { trials = Infinity, time = Infinity } = (process.env['EXPLORE'] !== 'full' && budget) || {};
  return { ...parsed, budget: { trials, time } } as Settings;
}
