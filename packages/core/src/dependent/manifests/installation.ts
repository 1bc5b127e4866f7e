import type { Context } from '../../api/context.ts';
import type { ReconcileResult, WorkflowStep } from '../../api/dependent.ts';
import type { CustomResourceDefinition } from '../../resource/kinds.ts';
import { idOf, type KubernetesObject, type UntypedObject } from '../../resource/object.ts';
import { coversKind } from '../../resource/permission.ts';
import { qualifiedName } from '../../resource/resource-type.ts';
import { TerminalError } from '../../util/errors.ts';
import { isReady } from '../../workflow/readiness.ts';
import type { DesiredObject } from '../kubernetes/desired-object.ts';
import type { ObjectReconciler, ObjectResult } from '../kubernetes/object-reconciler.ts';
import { attemptAll } from '../kubernetes/object-writer.ts';
import { repetitionError, type KindDependent } from './kind-dependent.ts';
import {
  DEFINITION,
  groupKindOf,
  isContainerKind,
  kindDefinedBy,
  NAMESPACE,
  versionedKindOf,
  type KindName,
} from './kind-order.ts';
import type { ManifestGroup } from './manifest-groups.ts';
import type { ManifestsSource } from './manifests-source.ts';
import type { WatchedKinds } from './watched-kinds.ts';

/** One piece of work. If it fails, the later ones are still tried. */
type Step = () => Promise<unknown>;

/** What an {@link Installation} works with. */
export interface InstallationOptions<P extends KubernetesObject> {
  readonly source: ManifestsSource<P>;
  readonly kinds: WatchedKinds<P>;
  readonly primary: P;
  readonly context: Context<P>;
  readonly step: WorkflowStep | undefined;
  /** Calls `desired`. */
  readonly render: () => Promise<ManifestGroup[]>;
}

/**
 * Applies one primary's manifests, during one run. An object that fails holds up only what lives in it: the objects of
 * a Namespace, and those of a CRD's kind.
 */
export class Installation<P extends KubernetesObject> {
  readonly #options: InstallationOptions<P>;
  /** By group, kind and key. An object that has been named but not applied has no result. */
  readonly #results = new Map<string, { subject: string; result?: ObjectResult<UntypedObject> }>();
  /** The kinds that are watched and recorded, so that their objects may be written. */
  readonly #prepared = new Map<ManifestGroup, KindDependent<P>>();
  /** The UIDs of the objects that `desired` could see. */
  #seen = new Set<string>();
  #groups: ManifestGroup[] = [];
  #waitingFor: string | undefined;

  constructor(options: InstallationOptions<P>) {
    this.#options = options;
  }

  /** Applies all that can be applied, and then throws if anything has failed. */
  async apply(): Promise<ReconcileResult<UntypedObject[]>> {
    const { source, primary, render } = this.#options;
    this.#seen = source.visibleUidsOf(primary);
    this.#groups = await render();
    await attemptAll(this.#options.context.signal, this.#steps());
    const applied = [...this.#results.values()];
    const did = (operation: string): boolean => applied.some(({ result }) => result?.operation === operation);
    return {
      operation: did('updated') ? 'updated' : did('created') ? 'created' : 'unchanged',
      waitingFor: this.#waitingFor,
      get resource() {
        return applied.flatMap(({ result }) => result?.resource ?? []);
      },
      get changedFields() {
        return applied.flatMap(({ subject, result }) =>
          (result?.changedFields ?? []).map((path) => `${subject} ${path}`),
        );
      },
    };
  }

  /** Whether `desired` has named this object, in any version. */
  isDesired(name: KindName, key: string): boolean {
    return this.#results.has(idFor(name, key));
  }

  /** Whether `desired` has returned any object of this kind in this version. */
  usesKind(name: KindName): boolean {
    return this.#groups.some((group) => versionedKindOf(group) === versionedKindOf(name));
  }

  /** The generator goes on only when the last step has ended, so each step can use what the earlier ones have found. */
  *#steps(): Generator<Step> {
    const groups = this.#groups;
    const definitions = new Map(
      groups
        .filter((group) => groupKindOf(group) === DEFINITION)
        .flatMap(({ manifests }) => manifests)
        .map((crd) => [kindDefinedBy(crd), crd.metadata.name]),
    );
    const isDefinedHere = (group: KindName): boolean =>
      !isContainerKind(group) && definitions.has(groupKindOf(group));
    yield* this.#prepare(
      groups.filter((group) => !isDefinedHere(group)),
      definitions,
    );
    for (const group of groups.filter(isContainerKind)) yield* this.#applyGroup(group);
    yield* this.#prepare(groups.filter(isDefinedHere), definitions);
    for (const group of groups.filter((one) => !isContainerKind(one))) yield* this.#applyGroup(group);
  }

  *#prepare(groups: ManifestGroup[], definitions: ReadonlyMap<string, string>): Generator<Step> {
    const watched = new Map<ManifestGroup, KindDependent<P>>();
    for (const group of groups) {
      yield async () => {
        const kind = await this.#watch(group, definitions.get(groupKindOf(group)));
        if (kind) watched.set(group, kind);
      };
    }
    if (watched.size === 0) return;
    yield async () => {
      await this.#options.kinds.record();
      for (const [group, kind] of watched) this.#prepared.set(group, kind);
    };
  }

  /** Absent while the kind's CRD is not ready. */
  async #watch(
    group: ManifestGroup,
    definitionName: string | undefined,
  ): Promise<KindDependent<P> | undefined> {
    const { source, kinds } = this.#options;
    const definition = this.#results.get(`${DEFINITION} ${definitionName}`)?.result?.resource;
    if (definitionName !== undefined && !isContainerKind(group) && !isReady(definition).met) {
      this.#waitingFor ??= `CustomResourceDefinition "${definitionName}": ${isReady(definition).message}`;
      return undefined;
    }
    const known = kinds.get(group);
    const type =
      known?.resourceType ?? (await source.typeOf(group, definition as CustomResourceDefinition | undefined));
    if (type && source.anyKindOptions.kinds?.some((allowed) => coversKind(allowed, type)) === false)
      throw new TerminalError(
        `${qualifiedName(type)} are not among the "kinds" that "${source.anyKindOptions.name}" may install.`,
      );
    if (known) return known;
    const kind = await kinds.watch(type);
    if (kind) return kind;
    throw new Error(
      `The server does not serve ${group.kind} in ${group.apiVersion}. ` +
        `Check both, and install its CRD or add that to the manifests.`,
    );
  }

  *#applyGroup(group: ManifestGroup): Generator<Step> {
    const kind = this.#prepared.get(group);
    if (!kind) return;
    const { primary, context, step, render } = this.#options;
    const renderAgain = async (): Promise<UntypedObject[]> =>
      (await render()).find((other) => versionedKindOf(other) === versionedKindOf(group))?.manifests ?? [];
    let work: { reconciler: ObjectReconciler<UntypedObject, P>; objects: DesiredObject[] } | undefined;
    yield async () => {
      const reconciler = kind.reconcilerFor(primary, context, step);
      // `desired` may keep a value by reading it from its own object, but a kind is watched only once it has named that kind.
      const hasUnseen = kind.source.current(primary).some(({ uid }) => !this.#seen.has(uid));
      const objects = kind.toDesired(reconciler, hasUnseen ? await renderAgain() : group.manifests);
      const repeated = objects.find(({ key }) => this.isDesired(group, key));
      if (repeated) throw repetitionError(kind.source.describe(repeated.key));
      for (const { key } of objects)
        this.#results.set(idFor(group, key), { subject: kind.source.describe(key) });
      work = { reconciler, objects };
    };
    if (!work) return;
    const { reconciler, objects } = work;
    const { view } = reconciler;
    for (const desired of objects) yield () => this.#applyObject(kind, reconciler, desired);
    if (view.missed.size === 0) return;
    let revised: DesiredObject[] = [];
    yield async () => (revised = kind.toDesired(reconciler, await view.showMissed(renderAgain)));
    for (const desired of revised)
      if (view.missed.has(desired.key)) yield () => this.#applyObject(kind, reconciler, desired);
  }

  async #applyObject(
    kind: KindDependent<P>,
    reconciler: ObjectReconciler<UntypedObject, P>,
    desired: DesiredObject,
  ): Promise<void> {
    // A Namespace that has failed, or is waited for, is reported already.
    const namespace = this.#results.get(`${NAMESPACE} ${idOf(desired.key).namespace ?? ''}`);
    if (namespace && (!namespace.result || namespace.result.waitingFor !== undefined)) return;
    const subject = kind.source.describe(desired.key);
    const result = await kind.apply(reconciler, desired, this.#options.step);
    this.#results.set(idFor(kind.resourceType, desired.key), { subject, result });
    if (result.waitingFor !== undefined) this.#waitingFor ??= `${subject}: ${result.waitingFor}`;
  }
}

function idFor(name: KindName, key: string): string {
  return `${groupKindOf(name)} ${key}`;
}
