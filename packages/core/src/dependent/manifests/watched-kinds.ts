import type { Context } from '../../api/context.ts';
import { internalsOf } from '../../api/run-internals.ts';
import type { KubernetesObject, UntypedObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { MANIFEST_KINDS_ANNOTATION } from '../../resource/stored-names.ts';
import { toError } from '../../util/errors.ts';
import { builtInKind } from './built-in-kinds.ts';
import type { KindDependent } from './kind-dependent.ts';
import { groupKindOf, stageOf, versionedKindOf, type KindName } from './kind-order.ts';
import { KindRecord } from './kind-record.ts';
import type { ManifestsSource, SearchGap } from './manifests-source.ts';

/** A kind of which the primary may have objects. It has a `dependent` if it is watched, and otherwise an `error`. */
interface Kind<P extends KubernetesObject> {
  readonly name: KindName;
  readonly dependent?: KindDependent<P>;
  readonly error?: Error;
}

/** The kinds of which one primary may have objects, during one run. It keeps their watches and their record in step. */
export class WatchedKinds<P extends KubernetesObject> {
  readonly #source: ManifestsSource<P>;
  readonly #primary: P;
  readonly #context: Context<P>;
  readonly #record: KindRecord<P>;
  /** By versioned kind. */
  readonly #kinds = new Map<string, Kind<P>>();
  #gap: SearchGap | undefined;

  constructor(source: ManifestsSource<P>, primary: P, context: Context<P>) {
    this.#source = source;
    this.#primary = primary;
    this.#context = context;
    this.#record = new KindRecord(source.name, context);
  }

  /** Watches the kinds that earlier runs have written. One that cannot be watched fails only the work that needs it. */
  async watchEarlier(): Promise<void> {
    const isNew = this.#context.triggers.some(({ reason }) => reason === 'created');
    const { kinds } = this.#record;
    const { kinds: recorded, gap } =
      kinds || isNew ? { kinds: kinds ?? [] } : await this.#source.storedKindsOf(this.#primary);
    this.#gap = gap;
    if (gap) internalsOf(this.#context).runAgainBy(gap.retryAt);
    const known = new Set(recorded.map(groupKindOf));
    const cached = this.#source.cachedKindsOf(this.#primary).filter((name) => !known.has(groupKindOf(name)));
    await Promise.all([...recorded, ...cached].map((name) => this.#watchInAnyVersion(name)));
  }

  /**
   * For a cleanup, which may be the first run under a new name. Watches those of the desired kinds that dependents have
   * written which this release lacks, and returns those dependents' names.
   */
  async watchInherited(desired: readonly KindName[]): Promise<string[]> {
    const former = this.#record.all.filter(({ dependent }) =>
      this.#source.mayHaveBeen(dependent, this.#context),
    );
    const watched = new Set([...this.#kinds.values()].map(({ name }) => groupKindOf(name)));
    const missing = new Set(desired.map(groupKindOf).filter((kind) => !watched.has(kind)));
    if (!this.#record.kinds) {
      for (const name of former.flatMap(({ kinds }) => kinds))
        if (missing.delete(groupKindOf(name))) await this.#watchInAnyVersion(name);
    }
    return former.map(({ dependent }) => dependent);
  }

  /** Why the primary may have objects of further kinds, and the way out. No removal is complete until then. */
  get uncertainty(): string | undefined {
    return (
      this.#gap &&
      `the kinds of its objects are not on record, and ${this.#gap.reason.replace(/\.$/, '')}. To leave any such objects ` +
        `in the cluster, set the annotation ${MANIFEST_KINDS_ANNOTATION}='${this.#record.textWithoutKinds}'`
    );
  }

  /** The kind's dependent, if it is watched already. Throws if that has been tried in vain. */
  get(name: KindName): KindDependent<P> | undefined {
    const { dependent, error } = this.#kinds.get(versionedKindOf(name)) ?? {};
    if (error) throw error;
    return dependent;
  }

  /** Watches a kind, unless the server does not serve it. Call {@link record} before writing any of its objects. */
  async watch(type: ResourceType<UntypedObject> | undefined): Promise<KindDependent<P> | undefined> {
    const dependent = type && (await this.#source.watch(type, this.#context));
    if (dependent) this.#kinds.set(versionedKindOf(type), { name: type, dependent });
    return dependent;
  }

  /** Stops watching a kind. The record keeps it until the next {@link record}. */
  async release(dependent: KindDependent<P>): Promise<void> {
    this.#kinds.delete(versionedKindOf(dependent.resourceType));
    await this.#source.release(dependent, this.#context);
  }

  /** Writes the kinds to the primary, if they have changed. */
  async record(): Promise<void> {
    // No later run follows a unit run or a plan.
    if (this.#source.isUnitRun || internalsOf(this.#context).isPlan) return;
    // Without a record, later runs and processes search again.
    if (this.#gap) return;
    await this.#record.write([...this.#kinds.values()].map(({ name }) => name));
  }

  /** The kinds by their stage, the last stage first. */
  get stagesInReverse(): KindName[][] {
    const stages: KindName[][] = [];
    for (const { name } of this.#kinds.values())
      (stages[stageOf(name, builtInKind(name) !== undefined)] ??= []).push(name);
    return stages.filter(Boolean).toReversed();
  }

  /** Objects outlive the version that they were written in. */
  async #watchInAnyVersion(name: KindName): Promise<void> {
    try {
      if (!(await this.watch(await this.#source.typeOf(name))))
        await this.watch(await this.#source.inAnyVersion(name));
    } catch (cause) {
      const error = new Error(
        `The ${name.kind} objects of this primary cannot be read. ${toError(cause).message} To leave them in the cluster unmanaged, ` +
          `remove "${versionedKindOf(name)}" from the primary's annotation ${MANIFEST_KINDS_ANNOTATION}.`,
        { cause },
      );
      this.#kinds.set(versionedKindOf(name), { name, error });
    }
  }
}
