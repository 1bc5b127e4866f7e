import type { KubernetesObject } from '../../resource/object.ts';
import type { DependentEntry, DependentScope } from './dependent-source.ts';

/**
 * The objects that `desired` can see through `getSecondaryResource` during one run.
 *
 * `desired` may keep a value, such as a password, by reading it from its own object. But only its result tells which
 * object that is, and the dependent's source may not show that one yet: after a rename, an adoption, or while the cache
 * is behind. Such an object is not written on that result. It is shown to `desired`, which is asked once more.
 */
export class DesiredView<T extends KubernetesObject, P extends KubernetesObject> {
  /** By key, the existing objects that `desired` has named without seeing them. */
  readonly missed = new Map<string, DependentEntry<T>>();
  readonly #scope: DependentScope<T, P>;
  readonly #visible: readonly DependentEntry<T>[];
  #visibleUids: Set<string> | undefined;
  #hasShown = false;

  /** Make it just before `desired` is called. */
  constructor(scope: DependentScope<T, P>) {
    this.#scope = scope;
    this.#visible = scope.source.current(scope.primary);
  }

  /** Whether the object has to be shown to `desired` before it may be written. If so, it is added to `missed`. */
  misses(entry: DependentEntry<T>): boolean {
    if (this.#hasShown || this.#scope.options.createOnly) return false;
    if ((this.#visibleUids ??= new Set(this.#visible.map(({ uid }) => uid))).has(entry.uid)) return false;
    this.missed.set(entry.key, entry);
    return true;
  }

  /** Calls `desired` with the missed objects among the dependent's secondary resources. */
  async showMissed<R>(desired: () => Promise<R>): Promise<R> {
    const { source, owner } = this.#scope;
    this.#hasShown = true;
    source.beingTakenOver.set(owner, [...this.missed.values()]);
    try {
      return await desired();
    } finally {
      source.beingTakenOver.delete(owner);
    }
  }
}
