import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import type { SecondarySource } from '../../api/event-source.ts';
import { callback, filterShape, namespacesSchema } from '../../api/option-schemas.ts';
import type { Filters, Namespaces } from '../../api/options.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import type { Propagation } from '../../client/request-options.ts';
import type { KubernetesObject, Manifest } from '../../resource/object.ts';
import type { FieldPath } from './field-paths.ts';
import type { FixedField } from './field-tokens.ts';
import { serviceAccountSchema, type ServiceAccountOption } from './object-client.ts';
import { deletionPolicySchema, type DeletionPolicy } from './retention.ts';

/** How a dependent treats the Kubernetes objects that it writes. Its filters decide which of their events cause a run. */
export interface KubernetesObjectOptions<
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
  /**
   * `'Retain'` keeps the objects when the primary is deleted, or no longer wants them. With that or a function, they
   * have no owner reference, whatever `garbageCollected` says, and count as holding data. `'Delete'` by default.
   */
  deletionPolicy?: DeletionPolicy<P>;
  /** Where the objects may be. By default in the controller's namespaces. */
  namespaces?: Namespaces;
  /** Reads, writes and deletes the objects as this service account, so that a primary grants no more than its author has. */
  serviceAccount?: ServiceAccountOption<P>;
  /** Takes over an existing object of the desired name that has no owner. */
  adopt?: boolean;
  /**
   * Deletes objects that `desired` no longer names, and all of them while something that the dependent depends on is
   * not wanted. On by default, except for what holds data: PersistentVolumeClaims, PersistentVolumes,
   * snapshots, Namespaces, CRDs, create-only objects and Secrets with fixed fields.
   */
  prune?: boolean;
  /** Fields that another manager, such as an autoscaler, is in charge of. `desired` gives only their first value. */
  cede?: readonly FieldPath[] | ((primary: P) => readonly FieldPath[]);
  /**
   * Fields that keep the value that they have. `desired` gives it only while there is none or, for an entry
   * `{ field, token }`, when the token changes.
   */
  fixedAtCreation?: readonly FixedField<P>[];
  /**
   * What to do when the server refuses a change to an immutable field. By default the refusal is reported, and so it is
   * for an object that `deletionPolicy` retains.
   */
  onImmutableChange?: 'report' | 'recreate' | { recreate: Propagation };
  /** Restarts the workload's pods, or replaces the bare Pod, when the content of these dependents' or sources' objects changes. */
  rollOnChange?: readonly SecondarySource<KubernetesObject, P>[];
  /** Decides whether an update is needed, in place of the drift detection by `managedFields`. */
  match?(actual: T, desired: T, primary: P, context: Context<P>): MaybePromise<boolean>;
}

const fieldPath = z.union([z.string().min(1), z.array(z.string()).min(1)]);

/** A dependent's name. It stands before the `@` in the annotation that records it. */
export const dependentName = z
  .string()
  .regex(/^[^@]{1,100}$/, 'must be 1 to 100 characters, none of them "@"');

/** Checks the options of a Kubernetes dependent at run time. */
export const optionsSchema = z.strictObject({
  desired: callback,
  name: dependentName.optional(),
  createOnly: z.boolean().optional(),
  garbageCollected: z.boolean().optional(),
  deletionPolicy: deletionPolicySchema.optional(),
  namespaces: namespacesSchema.optional(),
  serviceAccount: serviceAccountSchema.optional(),
  adopt: z.boolean().optional(),
  prune: z.boolean().optional(),
  cede: z
    .union([z.array(fieldPath), callback], `must be a list of fields, such as ['spec.replicas']`)
    .optional(),
  fixedAtCreation: z
    .array(
      z.union(
        [fieldPath, z.strictObject({ field: fieldPath, token: callback })],
        `must be a field, such as 'stringData.password', or { field, token }`,
      ),
    )
    .optional(),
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
});

/** Options of a {@link KubernetesDependentResource}. */
export interface KubernetesDependentOptions<
  T extends KubernetesObject,
  P extends KubernetesObject,
  D,
> extends KubernetesObjectOptions<T, P> {
  // A property, not a method, so that its parameter decides P over a wider input in `rollOnChange`.
  /** The object as it should be. Its name and namespace default to the primary's. Called on each run. */
  desired: (primary: P, context: Context<P>) => D;
}

/**
 * The options, as the compiler checks them. If `desired` returns an `Unknown` field, its type becomes that text alone,
 * which makes the error one line long. A plain conditional type would do that too, but TypeScript resolves one before
 * it has inferred P, and an unannotated `context` would lose the primary's type. So the `Pick` types the function's
 * parameters, and the last branch, which is never taken, is where P and the result are inferred from.
 */
export type CheckedOptions<
  T extends KubernetesObject,
  P extends KubernetesObject,
  Result,
  Unknown,
> = KubernetesObjectOptions<T, P> &
  Pick<KubernetesDependentOptions<T, P, Result>, [Unknown] extends [never] ? 'desired' : never> &
  ([Unknown] extends [never]
    ? unknown
    : [Unknown] extends [string]
      ? { desired: Unknown }
      : KubernetesDependentOptions<T, P, Result>);

/** An object as a dependent wants it. Its kind, owner reference, namespace and name are filled in. */
export type Desired<T extends KubernetesObject> = {
  [K in keyof Manifest<T> as K extends 'status' ? never : K]: Written<Manifest<T>[K]>;
};

/** `T` as one may write it: a list may be read-only, and a key of a map may be `undefined`, which leaves it out. */
type Written<T> = unknown extends T
  ? T
  : T extends readonly (infer Item)[]
    ? readonly Written<Item>[]
    : T extends object
      ? { [K in keyof T]: Written<WithNumbers<K, T[K]>> | (string extends K ? undefined : never) }
      : T;

/** The server sends each quantity as text, but takes a number too, and `kube.quantity()` may give one. */
type WithNumbers<Key, Value> = Key extends 'requests' | 'limits' | 'hard' | 'capacity'
  ? Value extends Record<string, string>
    ? string extends keyof Value
      ? Record<string, string | number>
      : Value
    : Value
  : Value;

/** What `desired` returns. Without `then`, a promise of anything would pass for an object with no required field. */
export type DesiredResult<T extends KubernetesObject> = (Desired<T> & { then?: never }) | Promise<Desired<T>>;

type KeysOf<T> = T extends unknown ? keyof T : never;
type ValueOf<T, K> = T extends unknown ? (K extends keyof T ? T[K] : never) : never;

/** How deep fields are checked. Without a limit, a recursive type such as a CRD's schema would never end. */
type MaxDepth = 24;

/** The path of each field of `D` that `T` lacks, such as `.spec.ports[].nam`. */
type UnknownPaths<D, T, Above extends unknown[] = []> = unknown extends T | D
  ? never
  : Above['length'] extends MaxDepth
    ? never
    : D extends Promise<infer Result>
      ? UnknownPaths<Result, T, [...Above, 0]>
      : D extends readonly (infer Item)[]
        ? `[]${UnknownPaths<Item, T extends readonly (infer Allowed)[] ? Allowed : never, [...Above, 0]>}`
        : D extends string | number | boolean | null | undefined
          ? never
          : {
              [K in keyof D & string]: K extends KeysOf<T>
                ? `.${K}${UnknownPaths<D[K], ValueOf<T, K>, [...Above, 0]>}`
                : `.${K}`;
            }[Exclude<keyof D & string, 'then'>];

/**
 * A text for each field of `D` that `T` lacks, at any depth, or `never` if there is none. The compiler shows it in
 * its error. TypeScript itself checks a function's result only for missing fields, so a misspelt one would compile.
 * `D` is the whole result, promise and all: inferred from inside a union, it would stand for only one branch of a
 * ternary.
 */
export type UnknownField<D, T> = `Unknown field ${UnknownPaths<D, T>}`;

/** `D` if it is allowed. Otherwise `Allowed`, so that the compiler explains the difference. */
export type Checked<D, Allowed> = [D] extends [Allowed] ? D : Allowed;

/**
 * Any value. As the bound of a type parameter it keeps `'RSA'` from being inferred as `string`, at any depth, because
 * TypeScript keeps a literal wherever the bound has some literal of its kind. The kind's own type cannot serve as that
 * bound, since it is still being inferred in the same call.
 */
export type KeepLiterals =
  | ''
  | 0
  | boolean
  | {}
  | null
  | undefined
  | [KeepLiterals?, ...KeepLiterals[]]
  | Promise<KeepLiterals>
  | { [field: string]: KeepLiterals };
