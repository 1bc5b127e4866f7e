import type { Duration, KubernetesClient, KubernetesObject, Logger } from '@steersman/core';
import type { LabelSelector } from '@steersman/core/kinds';

/** What is being done to an object. An apply or a patch is a `CREATE` or an `UPDATE`. */
export type Operation = 'CREATE' | 'UPDATE' | 'DELETE';

/** Who sent a request, as the API server has authenticated them. */
export interface UserInfo {
  readonly username: string;
  readonly uid?: string;
  readonly groups?: readonly string[];
  readonly extra?: Readonly<Record<string, readonly string[]>>;
}

/** What a handler is told beside the object, and how it answers. */
export interface AdmissionRequest<T extends KubernetesObject> {
  readonly operation: Operation;
  /** The stored object. Absent in a `CREATE`. */
  readonly oldObject: T | undefined;
  /** `'status'` or `'scale'`, if the write came through one. */
  readonly subresource: string | undefined;
  readonly user: UserInfo;
  /** Nothing will be stored, so the handler must change nothing elsewhere either. */
  readonly dryRun: boolean;
  /** Reads from the API server. Declare what it reads in the option `permissions`. */
  readonly client: Pick<KubernetesClient, 'get' | 'list' | 'getSubresource'>;
  readonly log: Logger;
  /** Aborts when the handler's time is up. */
  readonly signal: AbortSignal;
  /** Refuses the request once the handler returns. Call it for each problem. `field` is a path such as `'spec.size'`. */
  readonly deny: (message: string, field?: string) => void;
  /** Shows the sender a warning, whether or not the request is refused. */
  readonly warn: (message: string) => void;
}

/**
 * An object as a mutating handler gets it. In a `CREATE` the server has not yet set `uid` and `creationTimestamp`, nor
 * made a `name` from `generateName`, as it does for the Pods of a ReplicaSet.
 */
export type IncomingObject<T extends KubernetesObject> = {
  [K in keyof T]: K extends 'metadata'
    ? Omit<T[K], 'name' | 'uid' | 'creationTimestamp'> & {
        name?: string;
        uid?: string;
        creationTimestamp?: string;
      }
    : T[K];
};

/** Looks at an object that is about to be written or deleted. If it throws or takes too long, that is refused. */
export type AdmissionHandler<T extends KubernetesObject, Subject = T> = (
  object: Subject,
  request: AdmissionRequest<T>,
) => void | Promise<void>;

/** Which requests a webhook sees, and what happens if it cannot answer. */
export interface AdmissionOptions {
  /** Shown in refusals, and needed to tell two webhooks of one type apart. */
  name?: string;
  /**
   * By default all for a kind that the operator defines, all but `kube-system` for another project's, and all but
   * `kube-system` and the operator's own for a built-in kind.
   */
  namespaces?: 'all' | 'current' | readonly string[];
  /** Narrows `namespaces` by the namespaces' labels. */
  namespaceSelector?: LabelSelector;
  /** Only objects with these labels, before or after the write. */
  objectSelector?: LabelSelector;
  /** Also sees writes to the status subresource. */
  includeStatus?: boolean;
  /** Also sees updates that only remove finalizers or change nothing. It can then keep an object from being deleted. */
  includeFinalizerRemoval?: boolean;
  /** How long the handler may take: 5 s by default, 29 s at most. */
  timeout?: Duration;
  /** What the API server does if it cannot reach the webhook. `'Fail'` by default. */
  failurePolicy?: 'Fail' | 'Ignore';
}

/** Options of `Webhooks.validate`. Give `handler`, `enforceSchema` or both. */
export interface ValidateOptions<T extends KubernetesObject> extends AdmissionOptions {
  /** In a `DELETE` it gets the object that is to be deleted. */
  handler?: AdmissionHandler<T>;
  /** Refuses a new or changed `spec` that fails the type's zod schema, refinements included, ahead of `handler`. */
  enforceSchema?: boolean;
  /** `CREATE` and `UPDATE` by default. */
  operations?: readonly Operation[];
}

/** Options of `Webhooks.mutate`. */
export interface MutateOptions<T extends KubernetesObject> extends AdmissionOptions {
  /** Changes the object in place. The server has not validated it yet, so required fields may be missing. */
  handler: AdmissionHandler<T, IncomingObject<T>>;
  /** `CREATE` and `UPDATE` by default. */
  operations?: readonly Exclude<Operation, 'DELETE'>[];
  /** With `'IfNeeded'` it is called once more if a later webhook changes the object. `'Never'` by default. */
  reinvocationPolicy?: 'Never' | 'IfNeeded';
}
