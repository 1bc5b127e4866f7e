import * as z from 'zod';
import { controllerDefaultsShape, controllerSchema, mergeOptions } from '../api/configuration.ts';
import { nonNegativeDuration, positiveDuration } from '../api/option-schemas.ts';
import type { ControllerDefaults } from '../api/options.ts';
import type { KubeConfigSource } from '../client/auth/kube-config.ts';
import type { Logger } from '../util/logger.ts';
import { parseOptions } from '../util/parse-options.ts';
import type { Clock } from '../util/clock.ts';
import type { Duration } from '../util/duration.ts';
import {
  leaderElectionSchema,
  shardingSchema,
  type LeaderElectionOptions,
  type ShardingOptions,
} from '../coordination/options.ts';
import type { EnvironmentReader } from './environment.ts';

/** How `/metrics` is served with the option `secureMetrics`. */
export interface SecureMetricsOptions {
  /** 8443 by default; 0 picks a free port. */
  port?: number;
  /** A folder with `tls.crt` and `tls.key`, which may be renewed. By default each process makes its own certificate. */
  certificateFolder?: string;
}

/**
 * How an operator works. The options of {@link ControllerDefaults} apply to each controller that does not set them.
 * `STEERSMAN_*` environment variables override all of them.
 */
export interface OperatorOptions extends ControllerDefaults {
  /** A client-node `KubeConfig` or a file's path. By default `KUBECONFIG`, the home folder, then the pod's account. */
  kubeConfig?: KubeConfigSource;
  /** Lets only one replica work at a time. Off by default. */
  leaderElection?: boolean | LeaderElectionOptions;
  /** Divides the primaries among the replicas, in place of leader election. */
  sharding?: ShardingOptions;
  /** pino, writing to standard output, by default. */
  logger?: Logger;
  /** The level of the default logger. `'info'` by default. */
  logLevel?: 'debug' | 'info' | 'warn' | 'error' | 'silent';
  /** Whether it keeps Prometheus metrics. True by default. */
  metrics?: boolean;
  /** Moves `/metrics` to a port with TLS, where it answers only accounts that RBAC allows. Off by default. */
  secureMetrics?: boolean | SecureMetricsOptions;
  /** Where `run` serves the probes and metrics. 8080 by default; 0 picks a free port. */
  port?: number | false;
  /** The address for `port`. By default that is every address in a pod, and loopback outside a cluster. */
  host?: string;
  /** Where `run` serves `explain`, always on loopback. 8081 by default; 0 picks a free port. */
  explainPort?: number | false;
  /** How long `start` waits for the sources to be read. 2 minutes by default. */
  cacheSyncTimeout?: Duration;
  /** If false, `start` resolves though a source fails. Its controller is unhealthy, and starts once it can. */
  stopOnInformerErrorDuringStartup?: boolean;
  /** How long `stop` lets runs finish before it aborts them. 20 seconds by default. */
  shutdownTimeout?: Duration;
  /** A watch that is silent for this long is opened again. 2 minutes by default. */
  watchIdleTimeout?: Duration;
  /** The source of time and timers. Tests can replace it. */
  clock?: Clock;
}

const hasMethods =
  (...names: string[]) =>
  (value: unknown): boolean =>
    names.every((name) => typeof (value as Record<string, unknown> | null)?.[name] === 'function');

const port = z
  .union([z.int().min(0).max(65_535), z.literal(false)], 'must be a port number, or false')
  .optional();

const operatorShape = {
  kubeConfig: z
    .custom<KubeConfigSource>(
      (value) => typeof value === 'string' || hasMethods('getCurrentCluster')(value),
      'must be a KubeConfig of @kubernetes/client-node, or the path of a kubeconfig file',
    )
    .optional(),
  leaderElection: leaderElectionSchema.optional(),
  sharding: shardingSchema.optional(),
  logger: z
    .custom<Logger>(
      hasMethods('debug', 'info', 'warn', 'error', 'child'),
      'must have the methods debug, info, warn, error and child',
    )
    .optional(),
  logLevel: z.enum(['debug', 'info', 'warn', 'error', 'silent']).default('info'),
  metrics: z.boolean().default(true),
  secureMetrics: z
    .strictObject({
      port: z.int().min(0).max(65_535).optional(),
      certificateFolder: z.string().min(1).optional(),
    })
    .optional(),
  port,
  host: z.string().min(1).optional(),
  explainPort: port,
  cacheSyncTimeout: positiveDuration.prefault('2m'),
  stopOnInformerErrorDuringStartup: z.boolean().default(true),
  shutdownTimeout: nonNegativeDuration.prefault('20s'),
  watchIdleTimeout: positiveDuration.prefault('2m'),
  clock: z.custom<Clock>(hasMethods('now', 'date', 'setTimer'), 'must be a Clock').optional(),
};

const schema = z
  .strictObject({ ...operatorShape, ...controllerDefaultsShape })
  .refine(
    (options) => !options.leaderElection || !options.sharding,
    '"sharding" elects a holder for each shard, so leave out "leaderElection"',
  );

/** An operator's options, checked. Times are in milliseconds. */
export type ResolvedOperatorOptions = z.output<z.ZodObject<typeof operatorShape>> & {
  /** The defaults for controllers, unparsed, since each controller's own options are merged with them first. */
  readonly controllerDefaults: object;
};

/** Lays the environment over an operator's options, checks them, and fills in the defaults. */
export function resolveOperatorOptions(
  options: OperatorOptions,
  environment: EnvironmentReader,
): ResolvedOperatorOptions {
  const given: Record<string, unknown> = { ...options };
  for (const group of ['leaderElection', 'secureMetrics']) if (given[group] === true) given[group] = {};
  const groups = ['leaderElection', 'sharding', 'secureMetrics'];
  const merged = mergeOptions([given, environment.read(operatorShape)], groups);
  for (const group of groups) if (merged[group] === false) delete merged[group];
  const controllerDefaults = Object.fromEntries(
    Object.entries(options).filter(([key]) => key in controllerDefaultsShape),
  );
  return { ...parseOptions(schema, merged, 'Operator'), controllerDefaults };
}

/** What the environment sets for all controllers, and then for the one of this name. */
export function controllerOptionsFrom(environment: EnvironmentReader, name: string): object[] {
  const {
    resource: _resource,
    name: _name,
    metadataOnly: _metadataOnly,
    ...settable
  } = controllerSchema.shape;
  return [environment.read(controllerDefaultsShape), environment.read(settable, ['controller', name])];
}
