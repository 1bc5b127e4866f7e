import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import type { SecondarySource } from '../../api/event-source.ts';
import { callback, filterShape, namespacesSchema } from '../../api/option-schemas.ts';
import type { Filters, Namespaces } from '../../api/options.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import type { Propagation } from '../../client/request-options.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { FieldPath } from './field-paths.ts';

/** How a dependent treats the Kubernetes objects that it writes. Its filters decide which of their events cause a run. */
export interface ManagedObjectOptions<
  T extends KubernetesObject,
  P extends KubernetesObject,
> extends Filters<T> {
  /** The kind by default. It is recorded in each object, so that a dependent removes only its own. */
  name?: string;
  /** Creates the object if it is missing and never updates it, as for a generated password. */
  createOnly?: boolean;
  /**
   * True by default: an owner reference leaves deletion to the cluster, wherever one is possible. If false, the
   * object has none, and the primary's finalizer stays until the object is gone.
   */
  garbageCollected?: boolean;
  /** Where the objects may be. By default in the controller's namespaces. */
  namespaces?: Namespaces;
  /** Takes over an existing object of the desired name that has no owner. */
  adopt?: boolean;
  /**
   * Deletes objects that `desired` no longer names, and all of them while something that the dependent depends on is
   * not wanted. On by default, except for what holds data: claims, volumes, snapshots, namespaces, CRDs, create-only
   * objects and Secrets with fixed fields.
   */
  prune?: boolean;
  /** Fields that another manager, such as an autoscaler, is in charge of. `desired` gives only their first value. */
  cede?: readonly FieldPath[] | ((primary: P) => readonly FieldPath[]);
  /** Fields that keep the value that they have. `desired` gives it only while there is none. */
  fixedAtCreation?: readonly FieldPath[];
  /** What to do when the server refuses a change to an immutable field. By default the refusal is reported. */
  onImmutableChange?: 'report' | 'recreate' | { recreate: Propagation };
  /** Restarts the workload's pods when the content of these dependents' or sources' objects changes. */
  rollOnChange?: readonly SecondarySource<KubernetesObject, P>[];
  /** Decides whether an update is needed, in place of the ownership matcher. */
  match?(actual: T, desired: T, primary: P, context: Context<P>): MaybePromise<boolean>;
}

const fieldPaths = z.array(z.union([z.string().min(1), z.array(z.string()).min(1)]));

/** A dependent's name. It stands before the `@` in the annotation that records it. */
export const dependentName = z
  .string()
  .regex(/^[^@]{1,100}$/, 'must be 1 to 100 characters, none of them "@"');

/** The options of {@link ManagedObjectOptions}, and `desired`. */
export const managedObjectShape = {
  desired: callback,
  name: dependentName.optional(),
  createOnly: z.boolean().optional(),
  garbageCollected: z.boolean().optional(),
  namespaces: namespacesSchema.optional(),
  adopt: z.boolean().optional(),
  prune: z.boolean().optional(),
  cede: z.union([fieldPaths, callback], `must be a list of fields, such as ['spec.replicas']`).optional(),
  fixedAtCreation: fieldPaths.optional(),
  onImmutableChange: z
    .union(
      [
        z.enum(['report', 'recreate']),
        z.strictObject({ recreate: z.enum(['Background', 'Foreground', 'Orphan']) }),
      ],
      `must be 'report', 'recreate' or { recreate: 'Background' | 'Foreground' | 'Orphan' }`,
    )
    .optional(),
  rollOnChange: z
    .array(
      z.custom(
        (from) =>
          typeof from === 'object' &&
          from !== null &&
          ('getSecondaryResources' in from || 'createEventSource' in from),
        'must be a dependent or an event source',
      ),
    )
    .optional(),
  match: callback.optional(),
  ...filterShape,
};
