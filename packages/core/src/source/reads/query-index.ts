import type { CacheEntry } from '../../cache/entry.ts';
import type { EntryIndexer, ResourceCache } from '../../cache/resource-cache.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { field } from '../../util/json.ts';
import type { LabelQuery } from './label-query.ts';

/** A label selector in one namespace, or in all. */
export interface Query {
  readonly namespace: string | undefined;
  readonly labels: LabelQuery;
}

/** The queries that demand values for the same label keys. */
interface Shape<Q> {
  /** An object's values for those keys, as one text. Absent if it lacks one of them. */
  readonly valuesOf: (object: KubernetesObject) => string | undefined;
  readonly indexer: EntryIndexer<KubernetesObject, unknown>;
  readonly byValues: Map<string, Set<Q>>;
}

/**
 * Matches queries against a cache's objects, in both directions. Each primary may have a selector of its own, so neither
 * direction may take time in proportion to all queries or all objects.
 */
export class QueryIndex<Q extends Query> {
  readonly #cache: ResourceCache;
  readonly #shapes = new Map<string, Shape<Q>>();

  constructor(cache: ResourceCache) {
    this.#cache = cache;
  }

  add(query: Q): void {
    const id = shapeIdOf(query);
    const shape = this.#shapes.get(id) ?? shapeOf<Q>(query);
    this.#shapes.set(id, shape);
    const values = demandedValues(query);
    shape.byValues.set(values, (shape.byValues.get(values) ?? new Set()).add(query));
  }

  delete(query: Q): void {
    const [id, values] = [shapeIdOf(query), demandedValues(query)];
    const shape = this.#shapes.get(id);
    const queries = shape?.byValues.get(values);
    if (queries?.delete(query) && queries.size === 0) shape?.byValues.delete(values);
    if (shape?.byValues.size !== 0) return;
    this.#shapes.delete(id);
    this.#cache.dropIndex(shape.indexer);
  }

  /** The objects in the query's namespace that have the labels which it demands. Its other terms are not tested. */
  candidatesOf(query: Q): CacheEntry[] {
    const shape = this.#shapes.get(shapeIdOf(query));
    return shape ? this.#cache.lookUp(shape.indexer, demandedValues(query)) : [];
  }

  /** The queries that select the object. */
  matching(entry: CacheEntry): Q[] {
    if (this.#shapes.size === 0) return [];
    const object = entry.read();
    return [...this.#shapes.values()]
      .flatMap(({ valuesOf, byValues }) => [...(byValues.get(valuesOf(object) ?? '') ?? [])])
      .filter(({ labels }) => labels.selects(object));
  }
}

function shapeIdOf({ namespace, labels }: Query): string {
  return JSON.stringify([namespace !== undefined, ...labels.equalities.map(([key]) => key)]);
}

function demandedValues({ namespace, labels }: Query): string {
  return JSON.stringify([namespace, ...labels.equalities.map(([, value]) => value)]);
}

function shapeOf<Q>(query: Query): Shape<Q> {
  const isInNamespace = query.namespace !== undefined;
  const keys = query.labels.equalities.map(([key]) => key);
  const valuesOf = ({ metadata }: KubernetesObject): string | undefined => {
    const values = keys.map((key) => field(metadata.labels, key));
    if (values.includes(undefined)) return undefined;
    return JSON.stringify([isInNamespace ? metadata.namespace : undefined, ...values]);
  };
  const indexer = (entry: CacheEntry): string[] => {
    const values = valuesOf(entry.read());
    return values === undefined ? [] : [values];
  };
  return { valuesOf, indexer, byValues: new Map() };
}
