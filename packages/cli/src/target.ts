import type { InstallationTarget } from '@steersman/core';
import { projectOf } from './entry.ts';

/** The command-line options that describe the operator's Deployment. */
export interface TargetOptions {
  name?: string;
  namespace?: string;
  /** The pods' environment variables, each as `NAME=VALUE`. */
  env?: string[];
}

/** The label by which an operator's pods are found. */
export const NAME_LABEL = 'app.kubernetes.io/name';

/** The Deployment that the options describe. */
export function targetOf(entry: string, options: TargetOptions): InstallationTarget {
  const name = options.name ?? projectOf(entry).name;
  return { name, namespace: options.namespace ?? `${name}-system`, podLabels: { [NAME_LABEL]: name } };
}

/** The environment variables that the `--env` options set. */
export function environmentOf({ env = [] }: TargetOptions): Record<string, string> {
  return Object.fromEntries(
    env.map((pair) => [pair.slice(0, pair.indexOf('=')), pair.slice(pair.indexOf('=') + 1)]),
  );
}
