/**
 * Claims fields in order to remove them.
 *
 * An apply removes only what its manager has applied before. To remove anything else, we first patch nothing but
 * `managedFields`, so that our entry holds that field and no other entry does. The apply that follows leaves the field
 * out, and the server removes it. The patch changes no content, so a workload rolls once and has no state in between.
 *
 * Suppose that someone runs `kubectl set env` on a variable for which we apply a `valueFrom`:
 *
 * 1. Our apply restores `valueFrom` beside kubectl's `value`, and the server refuses the two together.
 * 2. Dry runs show that removing `value`, and nothing else, makes the object valid (`conflict-search.ts`).
 * 3. We claim `value` and apply again.
 *
 * Some fields draw no refusal, and are claimed before the first apply: a predecessor's (`predecessors.ts`), defaults
 * that follow a field which we change (`sticky-fields.ts`), and those that we drop while an update shares them.
 *
 * If the process dies between the two writes, the object still does not match, and the next run applies. That holds
 * because we claim a desired field only in a takeover, where the object also lacks our annotations or owner reference.
 */
import { ApiError } from '../../client/errors.ts';
import { idOf, type KubernetesObject, type ManagedFieldsEntry } from '../../resource/object.ts';
import { HASH_ANNOTATION } from '../../resource/stored-names.ts';
import { isEmpty, jsonEqual, type Path } from '../../util/json.ts';
import { previewApply, previewPatch } from './apply-preview.ts';
import { findConflictingParts, largestAccepted } from './conflict-search.ts';
import type { DependentEntry, DependentScope } from './dependent-source.ts';
import type { DesiredObject } from './desired-object.ts';
import { emptiedParts, patchToEmpty } from './emptied-parts.ts';
import { parseFieldOwners } from './field-owners.ts';
import { withField } from './field-paths.ts';
import {
  childrenOf,
  describeFieldSetPath,
  isApplyOf,
  isAtOrBelow,
  isItemName,
  isMember,
  keepMembers,
  membersOf,
  nodeAt,
  partAt,
  setOf,
  toFieldSetPath,
  withClaims,
  withMembers,
  type Applier,
  type FieldSetPath,
} from './field-set.ts';
import { holdsData } from './holds-data.ts';
import { objectClientOf } from './object-client.ts';
import {
  isOtherReference,
  leftoversOf,
  predecessorsIn,
  withNamesakeSetApart,
  type Takeover,
} from './predecessors.ts';
import { isImmutableChange, isRejection } from './refusals.ts';
import { staleDefaults } from './sticky-fields.ts';

type Entries = readonly ManagedFieldsEntry[];

/** Without this annotation, Helm would delete the object when it leaves its chart. */
const HELM_RESOURCE_POLICY = ['metadata', 'annotations', 'helm.sh/resource-policy'];

/** The hash is safe to claim, since a match needs its value and not only its ownership. */
const HASH_PATH = ['f:metadata', 'f:annotations', `f:${HASH_ANNOTATION}`];

/** Claims what stands in the way of one apply. Each method returns the new version of the object, if it wrote one. */
export class FieldClaims<T extends KubernetesObject, P extends KubernetesObject> {
  readonly #scope: DependentScope<T, P>;
  readonly #desired: DesiredObject;
  readonly #actual: DependentEntry<T>;
  readonly #object: T;
  readonly #body: KubernetesObject;
  readonly #fieldManager: string;
  /** The object with its whole `managedFields`, which the cache does not keep. */
  #live: T | undefined;
  #removable: T | undefined;

  /** `object` is `actual`, parsed, and `body` is what will be applied. */
  constructor(
    scope: DependentScope<T, P>,
    desired: DesiredObject,
    actual: DependentEntry<T>,
    object: T,
    body: KubernetesObject,
  ) {
    this.#scope = scope;
    this.#desired = desired;
    this.#actual = actual;
    this.#object = object;
    this.#body = body;
    this.#fieldManager = scope.context.configuration.fieldManager;
  }

  /** Claims the fields that would outlive the apply unnoticed. An ordinary update has none, and sends nothing here. */
  async beforeApply(): Promise<T | undefined> {
    const { managedFields } = this.#actual.extracted;
    // No manager is on record, as in the cluster of a unit run, so there is none to take a field from.
    if (managedFields === '[]') return undefined;
    const owners = parseFieldOwners(managedFields, this.#fieldManager);
    const takeover = this.#takeover(owners.others.length > 0);
    const isNeeded =
      takeover !== undefined ||
      this.#emptiedParts(owners).length > 0 ||
      this.#staleDefaults(owners).length > 0 ||
      (owners.others.length > 0 && this.#droppedButShared(JSON.parse(managedFields) as Entries).length > 0);
    if (!isNeeded) return undefined;

    const live = await this.#read();
    const before = live.metadata.managedFields ?? [];
    let entries = takeover ? await this.#withoutPredecessors(before, takeover) : before;
    entries = this.#claim(entries, this.#droppedButShared(entries));
    const newOwners = parseFieldOwners(JSON.stringify(entries), this.#fieldManager);
    entries = this.#claim(entries, this.#staleDefaults(newOwners));
    const emptied = this.#emptiedParts(newOwners);
    const preview = emptied.length > 0 && previewApply(live, this.#body, entries, this.#fieldManager);
    const toEmpty = emptied.filter((path) => path[0] !== 'f:metadata' && isEmpty(partAt(preview, path)));
    if (toEmpty.length > 0) return this.#store(this.#release(entries, toEmpty), patchToEmpty(live, toEmpty));
    return jsonEqual(entries, before) ? undefined : this.#store(entries);
  }

  /** Claims the fields that make the apply invalid. Claims none unless a dry run has shown that this is enough. */
  async afterRefusal(refusal: unknown): Promise<T | undefined> {
    const live = await this.#read();
    const entries = live.metadata.managedFields ?? [];
    const body = this.#body;
    const preview = previewApply(live, body, entries, this.#fieldManager);
    const parts = await findConflictingParts(
      { body, preview, entries, refusal, mayRemove: (path) => this.#mayRemove(path) },
      (removed) => this.#try(this.#claim(entries, removed)),
    );
    if (parts.length === 0) return undefined;
    const stored = await this.#store(this.#claim(entries, parts));
    this.#log('loses fields that conflict with its desired state', parts);
    return stored;
  }

  #takeover(hasOtherManagers: boolean): Takeover | undefined {
    const { owner, hash, ownerType } = this.#actual.extracted;
    const isNew = owner === undefined || hash === undefined;
    if (!isNew && (!hasOtherManagers || ownerType || !this.#desired.refersToPrimary)) return undefined;
    const { primary, options } = this.#scope;
    const isAdopted = options.adopt ?? false;
    return { fieldManager: this.#fieldManager, primaryUid: primary.metadata.uid, isNew, isAdopted };
  }

  /** Claims what the predecessors have left over, and inherits their share in what we apply. */
  async #withoutPredecessors(stored: Entries, takeover: Takeover): Promise<Entries> {
    const entries = takeover.isNew ? withNamesakeSetApart(stored, this.#fieldManager) : stored;
    const predecessors = predecessorsIn(entries, takeover);
    if (predecessors.length === 0) return entries;
    const rest = entries.filter((entry) => !predecessors.includes(entry));
    const others = rest.filter((entry) => !isApplyOf(entry, this.#fieldManager));
    const leftovers = leftoversOf(predecessors, others, this.#body, (path) => this.#mayRemove(path));
    const leftoverSet = setOf(leftovers);
    const staysTheirs = (path: FieldSetPath): boolean =>
      isAtOrBelow(leftoverSet, path) || !this.#mayRemove(path);
    const remaining = [...rest, ...predecessors.flatMap((entry) => keepMembers(entry, staysTheirs))];
    const inherited = predecessors
      .flatMap(({ fieldsV1 }) => membersOf(fieldsV1))
      .filter((path) => !staysTheirs(path) && partAt(this.#body, path) !== undefined);
    // Our entry must not be empty, or the server may give every field to a manager of its own, "before-first-apply".
    const released = withMembers(remaining, [...inherited, HASH_PATH], this.#applier);
    // A leftover that cannot be changed, such as a claim's storage class, must not block or replace the object.
    const removed = await largestAccepted(
      leftovers,
      async (chosen) => !isImmutableChange(await this.#try(this.#claim(released, chosen))),
    );
    if (removed.length > 0) this.#log('is taken over, and loses fields that are not desired', removed);
    const kept = leftovers.filter((path) => !removed.includes(path));
    if (kept.length > 0) this.#log('keeps immutable fields that are not desired', kept);
    return this.#claim(released, removed);
  }

  /**
   * The parts that we no longer apply, and that would stay because an update once set the same value, as a restore
   * from a backup does. Another manager's apply is different: it says that this manager still wants the field.
   */
  #droppedButShared(entries: Entries): FieldSetPath[] {
    const ours = entries.find((entry) => isApplyOf(entry, this.#fieldManager));
    return membersOf(ours?.fieldsV1).filter((path) => {
      const sharers = entries.filter((entry) => entry !== ours && nodeAt(entry.fieldsV1, path));
      const isSameValue = ({ operation, subresource, fieldsV1 }: ManagedFieldsEntry): boolean => {
        const node = nodeAt(fieldsV1, path);
        const isWhole = isItemName(path.at(-1) ?? '') ? isMember(node) : childrenOf(node).length === 0;
        return operation === 'Update' && !subresource && isWhole;
      };
      const isShared = sharers.length > 0 && sharers.every(isSameValue);
      return isShared && partAt(this.#body, path) === undefined && this.#mayRemove(path);
    });
  }

  #emptiedParts({ ours }: { ours: unknown }): FieldSetPath[] {
    return this.#desired.settings.type.origin === 'builtIn' ? [] : emptiedParts(this.#body, ours);
  }

  #staleDefaults(owners: { ours: unknown; others: readonly unknown[] }): FieldSetPath[] {
    const { type } = this.#desired.settings;
    return staleDefaults({ type, body: this.#body, stored: () => this.#object, owners })
      .map((path) => toFieldSetPath(this.#object, path))
      .filter((path) => partAt(this.#body, path) === undefined && partAt(this.#object, path) !== undefined)
      .filter((path) => this.#mayRemove(path));
  }

  /** Whether the part neither is nor holds something that we must leave alone. */
  #mayRemove(path: FieldSetPath): boolean {
    const { options, primary } = this.#scope;
    const { type, ceded, fixed } = this.#desired.settings;
    const data: Path[] = holdsData(type, options) ? [['data'], ['binaryData']] : [];
    this.#removable ??= [...ceded, ...fixed, ...data, HELM_RESOURCE_POLICY].reduce(
      (rest, kept) => withField(rest, kept, undefined),
      this.#object,
    );
    return (
      !isOtherReference(path, primary.metadata.uid) &&
      jsonEqual(partAt(this.#object, path), partAt(this.#removable, path))
    );
  }

  #claim(entries: Entries, paths: readonly FieldSetPath[]): Entries {
    return withClaims(entries, paths, this.#applier);
  }

  /**
   * Gives up our share in parts that a patch empties. The server puts a default straight back, and if that is the value
   * that we had applied, we would still own it. The apply would then remove the part's last key after all.
   */
  #release(entries: Entries, parts: readonly FieldSetPath[]): Entries {
    const released = setOf(parts);
    return entries.flatMap((entry) =>
      isApplyOf(entry, this.#fieldManager)
        ? keepMembers(entry, (path) => !isAtOrBelow(released, path))
        : [entry],
    );
  }

  get #applier(): Applier {
    return { fieldManager: this.#fieldManager, apiVersion: this.#body.apiVersion };
  }

  /** The refusal that the apply would meet if the object had these entries. Nothing is stored. */
  async #try(entries: Entries): Promise<ApiError | undefined> {
    const { options, context, source } = this.#scope;
    const live = await this.#read();
    const patch = previewPatch(live, previewApply(live, this.#body, entries, this.#fieldManager));
    try {
      await objectClientOf(options, context).patch(source.resourceType, idOf(this.#desired.key), patch, {
        dryRun: true,
      });
      return undefined;
    } catch (error) {
      if (isRejection(error)) return error;
      throw error;
    }
  }

  async #read(): Promise<T> {
    if (this.#live) return this.#live;
    const { options, context, source } = this.#scope;
    const live = await objectClientOf(options, context).get(source.resourceType, idOf(this.#desired.key));
    // The owner was checked for one version only. A conflict sends the caller back to that check.
    if (live?.metadata.resourceVersion !== this.#actual.resourceVersion || !live) {
      const message = `${source.describe(this.#desired.key)} has been changed by someone else meanwhile.`;
      throw new ApiError({ code: 409, reason: 'Conflict', message });
    }
    return (this.#live = live);
  }

  async #store(managedFields: Entries, content?: object): Promise<T> {
    const { options, context, source } = this.#scope;
    const { resourceVersion } = (await this.#read()).metadata;
    const metadata = { resourceVersion, managedFields: [...managedFields] };
    const target = idOf(this.#desired.key);
    const stored = await objectClientOf(options, context).patch<KubernetesObject>(
      source.resourceType,
      target,
      {
        ...content,
        metadata,
      },
    );
    return (this.#live = stored as T);
  }

  #log(predicate: string, paths: readonly FieldSetPath[]): void {
    const { context, source } = this.#scope;
    const message = `${source.describe(this.#desired.key)} ${predicate}`;
    context.log.info({ fields: paths.map(describeFieldSetPath) }, message);
  }
}
