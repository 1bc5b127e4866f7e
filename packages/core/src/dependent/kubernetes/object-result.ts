import type { ReconcileResult } from '../../api/dependent.ts';
import type { CacheEntry } from '../../cache/entry.ts';
import { contentChangesBetween } from '../../util/json.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import {
  CONTENT_VERSION_ANNOTATION,
  HASH_ANNOTATION,
  INPUTS_CHECK_LABEL,
} from '../../resource/stored-names.ts';

const BOOKKEEPING = new Set<unknown>([HASH_ANNOTATION, INPUTS_CHECK_LABEL, CONTENT_VERSION_ANNOTATION]);

/** What became of one object. Most runs never look at the object, so it is parsed only on demand. */
export class ObjectResult<T extends KubernetesObject> implements ReconcileResult<T> {
  readonly operation: ReconcileResult<T>['operation'];
  readonly waitingFor: string | undefined;
  readonly #entry: Pick<CacheEntry<T>, 'read'> | undefined;
  readonly #before: Pick<CacheEntry<T>, 'read'> | undefined;
  #resource: T | undefined;

  constructor(
    operation: ReconcileResult<T>['operation'],
    entry: Pick<CacheEntry<T>, 'read'> | undefined,
    details?: { waitingFor?: string; before?: Pick<CacheEntry<T>, 'read'> },
  ) {
    this.operation = operation;
    this.waitingFor = details?.waitingFor;
    this.#entry = entry;
    this.#before = details?.before;
  }

  get resource(): T | undefined {
    return (this.#resource ??= this.#entry?.read());
  }

  get changedFields(): string[] | undefined {
    if (!this.#before || !this.#entry) return undefined;
    return contentChangesBetween(this.#before.read(), this.#entry.read())
      .filter(({ path }) => path[0] !== 'status' && !BOOKKEEPING.has(path.at(-1)))
      .map(({ path }) => path.join('.'));
  }
}
