import type { KubernetesObject, Manifest } from '../../resource/object.ts';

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
