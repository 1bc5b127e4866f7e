import type { Context } from '../../api/context.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { ManagedObjectOptions } from './managed-options.ts';
import type { ManagedSource } from './managed-source.ts';

/** One dependent, for one primary, in one run: what each part of the work on its objects needs to know. */
export interface Assignment<T extends KubernetesObject, P extends KubernetesObject> {
  readonly options: ManagedObjectOptions<T, P>;
  readonly source: ManagedSource<T, P>;
  readonly primary: P;
  /** The primary, as in the owner annotation. */
  readonly owner: string;
  readonly context: Context<P>;
}
