import * as z from 'zod';
import { controllerDefaultsShape } from '../api/configuration.ts';
import { parseOptions, positiveDuration, signedDuration } from '../api/option-schemas.ts';
import type { ControllerDefaults } from '../api/options.ts';
import type { KubeConfigSource } from '../client/kube-config.ts';
import type { Logger } from '../resource/logger.ts';
import type { Clock } from '../time/clock.ts';
import type { Duration } from '../time/duration.ts';

/** How an operator works. The options of {@link ControllerDefaults} apply to each controller that does not set them. */
export interface OperatorOptions extends ControllerDefaults {
  /** A client-node `KubeConfig` or a file's path. By default `KUBECONFIG`, the home folder, then the pod's account. */
  kubeConfig?: KubeConfigSource;
  /** pino, writing to standard output, by default. */
  logger?: Logger;
  /** How long `start` waits for the sources to be read. 2 minutes by default. */
  cacheSyncTimeout?: Duration;
  /** If false, `start` resolves though a source fails. Its controller is unhealthy, and starts once it can. */
  stopOnInformerErrorDuringStartup?: boolean;
  /** How long `stop` lets runs finish before it aborts them. 20 seconds by default. */
  shutdownTimeout?: Duration;
  /** A watch that is silent for this long is opened again. 2 minutes by default. */
  watchIdleTimeout?: Duration;
  /** For tests. */
  clock?: Clock;
}

const hasMethods =
  (...names: string[]) =>
  (value: unknown): boolean =>
    names.every((name) => typeof (value as Record<string, unknown> | null)?.[name] === 'function');

const schema = z.strictObject({
  kubeConfig: z
    .custom<KubeConfigSource>(
      (value) => typeof value === 'string' || hasMethods('getCurrentCluster')(value),
      'must be a KubeConfig of @kubernetes/client-node, or the path of a kubeconfig file',
    )
    .optional(),
  logger: z
    .custom<Logger>(
      hasMethods('debug', 'info', 'warn', 'error', 'child'),
      'must have the methods debug, info, warn, error and child',
    )
    .optional(),
  cacheSyncTimeout: positiveDuration.prefault('2m'),
  stopOnInformerErrorDuringStartup: z.boolean().default(true),
  shutdownTimeout: signedDuration.refine((value) => value >= 0, 'must not be negative').prefault('20s'),
  watchIdleTimeout: positiveDuration.prefault('2m'),
  clock: z.custom<Clock>(hasMethods('now', 'date', 'setTimer'), 'must be a Clock').optional(),
  ...controllerDefaultsShape,
});

/** An operator's options, checked. Times are in milliseconds. */
export type ResolvedOperatorOptions = Omit<z.output<typeof schema>, keyof ControllerDefaults> & {
  /** As they were given, so that a controller's own options can be laid over them. */
  readonly controllerDefaults: object;
};

/** Checks an operator's options, and fills in the defaults. */
export function resolveOperatorOptions(options: OperatorOptions): ResolvedOperatorOptions {
  const parsed = parseOptions(schema, options, 'Operator');
  const controllerDefaults = Object.fromEntries(
    Object.entries(options).filter(([key]) => key in controllerDefaultsShape),
  );
  return { ...parsed, controllerDefaults };
}
