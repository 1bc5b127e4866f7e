import { hash } from 'node:crypto';
import type { KubernetesObject } from '@steersman/core';
import {
  FINISHED_JOBS_ANNOTATION,
  HAS_DATA_ANNOTATION,
  HASH_ANNOTATION,
  isJsonObject,
  type JsonObject,
} from '@steersman/core/tooling';

/** A value in a {@link Tree}. */
export type Leaf = string | number | boolean;

/**
 * A trial's state in the form in which it is compared. The keys on the way to a value, joined, are its path:
 * `ConfigMap`, `/example`, `.data` and `.size`. What is empty, null or masked is left out.
 */
export type Tree = Leaf | Branch;

/** An inner node of a {@link Tree}. */
export type Branch = ReadonlyMap<string, Tree>;

/** The root key of what `observe` returns. */
export const OBSERVED = 'observed';

const TIME = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)/g;
const UID = /[\da-f]{8}-?[\da-f]{4}-?[\da-f]{4}-?[\da-f]{4}-?[\da-f]{12}/g;
/** They count or summarise an object's history, which differs by design between two ways to one state. */
const HISTORY_ANNOTATIONS = [
  FINISHED_JOBS_ANNOTATION,
  HAS_DATA_ANNOTATION,
  HASH_ANNOTATION,
  'deployment.kubernetes.io/revision',
  'deprecated.daemonset.template.generation',
];

/** Tests whether a path is one of `patterns`, or lies below one. */
export function pathMatcher(patterns: readonly string[]): (path: string) => boolean {
  if (patterns.length === 0) return () => false;
  const sources = patterns.map((pattern) => pattern.replace(/[^\w*]/g, '\\$&').replaceAll('*', '.*'));
  const expression = new RegExp(`^(?:${sources.join('|')})(?:$|[./[])`, 's');
  return (path) => expression.test(path);
}

/** The text in each value of a Secret. */
export function secretValuesOf(secret: object): [key: string, text: string][] {
  const { data = {} } = secret as { data?: Record<string, string | null> };
  return Object.entries(data).map(([key, value]) => {
    const text = Buffer.from(value ?? '', 'base64').toString();
    // Binary values would all decode to much the same text.
    return [key, text.includes('\ufffd') ? (value ?? '') : text];
  });
}

/** Builds {@link Tree}s, without what differs between any two trials: the namespace, UIDs, times and versions. */
export class TreeBuilder {
  readonly #namespace: string;
  readonly #isMasked: (path: string) => boolean;
  readonly #describeUid: (uid: string) => string | undefined;

  /** `describeUid` is given a UID without its dashes. */
  constructor(
    namespace: string,
    isMasked: (path: string) => boolean,
    describeUid: (uid: string) => string | undefined,
  ) {
    this.#namespace = namespace;
    this.#isMasked = isMasked;
    this.#describeUid = describeUid;
  }

  normalize(text: string): string {
    return text
      .replace(UID, (uid) => this.#describeUid(uid.replaceAll('-', '')) ?? uid)
      .replaceAll(this.#namespace, '<namespace>')
      .replace(TIME, '<time>');
  }

  ofObject(object: KubernetesObject, path: string, keepsStatus: boolean): Tree | undefined {
    return this.#build(contentOf(object, keepsStatus), path, true);
  }

  /** Lists count as sets here, because a fault changes the order in which an external service gets its requests. */
  ofObserved(observed: unknown): Tree | undefined {
    const plain = (_: string, value: unknown): unknown => {
      const tag = Object.prototype.toString.call(value);
      if (tag === '[object Map]') return Object.fromEntries(value as Map<string, unknown>);
      if (tag === '[object Set]') return [...(value as Set<unknown>)];
      return typeof value === 'bigint' ? String(value) : value;
    };
    return this.#build(JSON.parse(JSON.stringify(observed, plain) ?? 'null'), OBSERVED, false);
  }

  #build(value: unknown, path: string, isOrdered: boolean): Tree | undefined {
    if (value === null || value === undefined || this.#isMasked(path)) return undefined;
    if (typeof value !== 'object') return typeof value === 'string' ? this.normalize(value) : (value as Leaf);
    const branch = new Map<string, Tree>();
    for (const [rawKey, child] of entriesOf(value, isOrdered)) {
      const key = this.normalize(rawKey);
      const tree = this.#build(child, path + key, isOrdered);
      if (tree === undefined) continue;
      const base = key === '[]' ? `[#${hash('sha1', textOf(tree))}]` : key;
      let unique = base;
      for (let copy = 2; branch.has(unique); copy++) unique = `${base}#${copy}`;
      branch.set(unique, tree);
    }
    return branch.size > 0 ? branch : undefined;
  }
}

/** The items of a list are known by their names where they have names, or else by position or by content. */
function entriesOf(value: object, isOrdered: boolean): [key: string, child: unknown][] {
  if (!Array.isArray(value)) return Object.entries(value).map(([key, child]) => [`.${key}`, child]);
  for (const field of ['name', 'type']) {
    const names = value.map((item) => (isJsonObject(item) ? item[field] : undefined));
    if (names.every((name) => typeof name === 'string'))
      return value.map((item, at) => [`[${names[at]}]`, item]);
  }
  return value.map((item, index) => [isOrdered ? `[${index}]` : '[]', item]);
}

/** Equal trees have equal texts. */
export function textOf(tree: Tree | undefined): string {
  if (typeof tree !== 'object') return JSON.stringify(tree) ?? '';
  return `{${[...tree]
    .map(([key, child]) => `${JSON.stringify(key)}:${textOf(child)}`)
    .sort()
    .join()}}`;
}

function contentOf(object: KubernetesObject, keepsStatus: boolean): JsonObject {
  const { metadata, status, apiVersion: _, ...rest } = object as KubernetesObject & { status?: unknown };
  const { name, labels, ownerReferences, finalizers, deletionTimestamp, generation } = metadata;
  const annotations = Object.entries(metadata.annotations ?? {}).filter(
    ([key]) => !HISTORY_ANNOTATIONS.includes(key),
  );
  const relative = (key: string, value: unknown): unknown =>
    key === 'observedGeneration' ? (value === generation ? 'current' : 'out of date') : value;
  const isCoreKind = (kind: string): boolean => object.apiVersion === 'v1' && object.kind === kind;
  // The server and the scheduler pick these from a range that is small enough for two clean runs to agree by chance.
  const allocated = (key: string, value: unknown): unknown =>
    /^(clusterIPs?|nodePort|healthCheckNodePort|nodeName)$/.test(key) && String(value) !== 'None'
      ? '<allocated>'
      : value;
  return {
    ...(isCoreKind('Service') || isCoreKind('Pod')
      ? (JSON.parse(JSON.stringify(rest), allocated) as JsonObject)
      : rest),
    ...(isCoreKind('Secret') && { data: Object.fromEntries(secretValuesOf(object)) }),
    metadata: {
      name,
      labels,
      annotations: Object.fromEntries(annotations),
      ownerReferences,
      finalizers: finalizers?.toSorted(),
      deletionTimestamp,
    },
    status: keepsStatus && status !== undefined ? JSON.parse(JSON.stringify(status), relative) : undefined,
  };
}
