import type { KubernetesObject, Manifest } from '../resource/object.ts';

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

/**
 * `D`, with `never` for each field that `T` lacks, at any depth. TypeScript checks a function's result only for
 * missing fields, so without this a misspelt one would compile. `D` is the whole result, promise and all: inferred
 * from inside a union, it would stand for only one branch of a ternary.
 */
export type Exact<D, T> = unknown extends T
  ? D
  : D extends Promise<infer Result>
    ? Promise<Exact<Result, T>>
    : D extends readonly (infer Item)[]
      ? readonly Exact<Item, T extends readonly (infer Allowed)[] ? Allowed : never>[]
      : D extends object
        ? { [K in keyof D]: K extends KeysOf<T> ? Exact<D[K], ValueOf<T, K>> : never }
        : D;
