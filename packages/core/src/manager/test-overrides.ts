import type { OperatorOptions } from './options.ts';

const OVERRIDE = Symbol.for('steersman.dev/operator-options');

type Override = (options: OperatorOptions) => OperatorOptions;

/**
 * Marks a kubeconfig, so that an operator that is created with it has its options passed through `override`.
 * `explore()` has users create their own operators, and the clock and the logger cannot be replaced afterwards.
 */
export function overrideOperatorOptions<K extends object>(kubeConfig: K, override: Override): K {
  return Object.assign(kubeConfig, { [OVERRIDE]: override });
}

/** The options after the override that their kubeconfig carries, if it carries one. */
export function withTestOverrides(options: OperatorOptions): OperatorOptions {
  const override = (options.kubeConfig as { [OVERRIDE]?: Override } | undefined)?.[OVERRIDE];
  return override ? override(options) : options;
}
