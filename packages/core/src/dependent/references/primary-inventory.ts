import type { Context } from '../../api/context.ts';
import type { Inventory } from '../../api/inventory.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { isApiError } from '../../client/errors.ts';
import { isMarkedForDeletion, keyOf, type KubernetesObject } from '../../resource/object.ts';
import { editPrimary } from '../kubernetes/primary-records.ts';

/**
 * The kinds that a controller's primaries refer to, for an operator that has no Lease to record them on. Each primary
 * lists them in an annotation, so they become known as the primaries run.
 */
export class PrimaryInventory implements Inventory {
  readonly #annotation: string;
  readonly #trigger: (primaryKey: string) => void;
  readonly #current = new Set<string>();
  /** The entries of earlier releases whose objects have yet to be released, each with the primaries that list it. */
  readonly #former = new Map<string, Set<string>>();
  readonly #released = new Set<string>();
  #isRefused = false;

  constructor(annotation: string, trigger: (primaryKey: string) => void) {
    this.#annotation = annotation;
    this.#trigger = trigger;
  }

  read(): string[] {
    return [...this.#current, ...this.#former.keys()];
  }

  add(entries: readonly string[]): void {
    for (const entry of entries) this.#current.add(entry);
  }

  /** The primaries that list one of the entries run again, and so drop it. */
  remove(entries: readonly string[]): void {
    for (const entry of entries) {
      this.#released.add(entry);
      for (const key of this.#former.get(entry) ?? []) this.#trigger(key);
      this.#former.delete(entry);
    }
  }

  isLargerOnPeers(): boolean {
    return false;
  }

  /** Reads a primary's annotation and brings it up to date. `onFormer` is called if it has an entry that is news. */
  async exchange<P extends KubernetesObject>(context: Context<P>, onFormer: () => void): Promise<void> {
    const primary = context.getPrimaryResource();
    const stored = primary.metadata.annotations?.[this.#annotation] ?? '';
    const { isPlan, isUnitRun } = internalsOf(context);
    if ((stored === '' && this.#current.size === 0) || isPlan || isUnitRun) return;
    const former = stored
      .split(',')
      .filter((entry) => entry && !this.#current.has(entry) && !this.#released.has(entry));
    const known = this.#former.size;
    for (const entry of former)
      this.#former.set(entry, (this.#former.get(entry) ?? new Set<string>()).add(keyOf(primary.metadata)));
    if (this.#former.size > known) onFormer();
    const wanted = [...this.#current, ...former].toSorted().join();
    if (wanted === stored || this.#isRefused) return;
    if (isMarkedForDeletion(primary) || context.isPrimaryResourceDeleted()) return;
    await editPrimary(context, ({ metadata }) => {
      metadata.annotations = { ...metadata.annotations, [this.#annotation]: wanted };
      if (wanted === '') delete metadata.annotations[this.#annotation];
    }).catch((error: unknown) => {
      // An operator may have no right to write another project's primaries, and this run does not need the record.
      if (!isApiError(error, 403)) throw error;
      this.#isRefused = true;
      context.log.warn(
        { err: error },
        'The kinds that primaries refer to cannot be recorded, so a release that drops one would leave its finalizers. ' +
          'Turn on leader election, or grant "patch" on the primaries.',
      );
    });
  }
}
