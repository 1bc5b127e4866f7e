import type { Registry } from 'prom-client';
import type { KubernetesClient } from '../client/client.ts';
import type { KubeConfigSource } from '../client/auth/kube-config.ts';
import type { Logger } from '../util/logger.ts';
import type { CustomResourceDefinition } from '../resource/kinds.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { Permission } from '../resource/permission.ts';
import type { Clock } from '../util/clock.ts';

/** What an operator gives to an extension that it starts. */
export interface ExtensionHost {
  /** It writes whether or not this replica leads. */
  readonly client: KubernetesClient;
  /** The operator's option of this name. `client` closes as `stop` is called; a client made from this need not. */
  readonly kubeConfig: KubeConfigSource | undefined;
  /** The namespace that the operator runs in. */
  readonly namespace: string;
  readonly log: Logger;
  readonly clock: Clock;
  /** The registry behind `/metrics`, which the extension's own metrics can join. Absent with `metrics: false`. */
  readonly metricsRegistry?: Registry | undefined;
}

/** Something that runs in every replica beside the controllers, such as a webhook server. */
export interface OperatorExtension {
  readonly name: string;
  /** Called before the caches are filled, since reading them may take a conversion webhook. */
  start(host: ExtensionHost): Promise<void>;
  /** Called after the last run has ended, also if `start` failed or has not returned yet. */
  stop(): Promise<void>;
  /** Why it is not working, which makes the replica unready. */
  readonly failure?: Error | undefined;
  /**
   * Whether a Service routes requests to it. A Service reaches only ready pods, and the caches may need those very
   * requests, so the replica's readiness then follows the `failure` of such extensions alone.
   */
  readonly servesRequests?: boolean;
  /** What it needs in a cluster, for `steersman manifests` and `steersman dev`. It must contact nothing. */
  installation?(target: InstallationTarget): Installation;
}

/** The Deployment that an operator runs as. Its pods find its name in the variable `OPERATOR_NAME`. */
export interface InstallationTarget {
  readonly name: string;
  readonly namespace: string;
  /** The labels of its pods. */
  readonly podLabels: Readonly<Record<string, string>>;
}

/** What an extension adds to an operator's manifests. */
export interface Installation {
  readonly objects?: readonly KubernetesObject[];
  /** They take the place of the CRDs of the same names that the controllers' kinds would give. */
  readonly customResourceDefinitions?: readonly CustomResourceDefinition[];
  readonly permissions?: readonly Permission[];
  readonly ports?: readonly { readonly name: string; readonly containerPort: number }[];
}
