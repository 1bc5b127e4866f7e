/**
 * Lets several primaries desire one Namespace or CRD.
 *
 * 1. The first primary owns the object, like any other.
 * 2. Each further one is a sharer. Under a field manager of its own, it applies an annotation that names it, and those
 *    of its labels and annotations to which no other primary has given another value.
 * 3. A sharer that goes applies nothing under that manager, which removes what only it has asked for.
 * 4. An owner that goes hands the object to a sharer, and deletes it only if there is none. It does not ask whether
 *    that sharer still exists: one that was deleted with `Retain` has left its mark, and its data.
 *
 * Steps 3 and 4 are locked to the version that they have looked at. So the object is not deleted under a primary that
 * is just joining, nor handed to one that is just leaving.
 */
import { hash } from 'node:crypto';
import { internalsOf } from '../../api/run-internals.ts';
import type { KubernetesClient } from '../../client/client.ts';
import { isObjectNotFound } from '../../client/errors.ts';
import { keyOf, type KubernetesObject, type UntypedObject } from '../../resource/object.ts';
import {
  DEPENDENT_ANNOTATION,
  OWNER_ANNOTATION,
  SHARED_WITH_ANNOTATION_PREFIX,
} from '../../resource/stored-names.ts';
import { valueAt } from '../../util/json.ts';
import { isBeingDeleted, type DependentEntry, type DependentScope } from '../kubernetes/dependent-source.ts';
import { digest, type DesiredObject } from '../kubernetes/desired-object.ts';
import { objectClientOf } from '../kubernetes/object-client.ts';
import { ObjectResult } from '../kubernetes/object-reconciler.ts';
import { ObjectWriter } from '../kubernetes/object-writer.ts';
import { ownerKeyOf, OwnershipError } from '../kubernetes/owner.ts';
import { isOutdated } from '../kubernetes/refusals.ts';
import { sharersOf, type KindSource, type Sharer } from './kind-source.ts';

type Entry = DependentEntry<UntypedObject>;
type Result = ObjectResult<UntypedObject>;

/** One label or annotation. */
interface Item {
  readonly map: 'labels' | 'annotations';
  readonly key: string;
  readonly value: string;
}

/** Primaries that are deleted together all write to the object, and each attempt lets at least one of them through. */
const MAX_ATTEMPTS = 10;

/** One primary's work on objects that it may share, during one run. */
export class SharedObjects<P extends KubernetesObject> {
  readonly #scope: DependentScope<UntypedObject, P>;
  readonly #source: KindSource<P>;
  readonly #writer: ObjectWriter<UntypedObject, P>;
  readonly #primaryKey: string;
  /** The annotation that names this primary as a sharer. */
  readonly #mark: string;
  /** What the field managers of all sharers begin with. A field manager has at most 128 characters. */
  readonly #managerPrefix: string;
  readonly #fieldManager: string;
  readonly #formerNames: readonly string[];

  /** A mark under one of the `formerNames` counts as this dependent's. */
  constructor(scope: DependentScope<UntypedObject, P>, formerNames: readonly string[] = []) {
    this.#formerNames = formerNames;
    this.#scope = scope;
    this.#source = scope.source as KindSource<P>;
    this.#writer = new ObjectWriter(scope);
    this.#primaryKey = keyOf(scope.primary.metadata);
    const id = hash('sha256', this.#primaryKey, 'hex').slice(0, 20);
    this.#mark = SHARED_WITH_ANNOTATION_PREFIX + id;
    this.#managerPrefix = `${scope.context.configuration.fieldManager.slice(0, 100)}/shared-`;
    this.#fieldManager = this.#managerPrefix + id;
  }

  /** Shares the object if it is another primary's, and otherwise calls `asOwner`. */
  async reconcile(desired: DesiredObject, asOwner: () => Promise<Result>): Promise<Result> {
    const cached = this.#scope.source.entry(desired.key);
    if (cached && this.#isAnothers(cached)) return this.#share(desired, cached);
    try {
      return await asOwner();
    } catch (error) {
      const live = error instanceof OwnershipError ? await this.#writer.read(desired.key) : undefined;
      if (live && this.#isAnothers(live)) return this.#share(desired, live);
      throw error;
    }
  }

  /** Gives the object up, as its owner or as a sharer, and tells whether nothing is left to wait for. */
  async release(cached: Entry): Promise<boolean> {
    let entry: Entry | undefined = cached;
    for (let attempt = 1; entry; attempt++) {
      try {
        if (!this.#isAnothers(entry))
          return entry.uid !== cached.uid || (await this.#releaseAsOwner(entry, cached));
        if (this.#otherDependentIn(entry.read()) === undefined) await this.stopSharing(entry);
        return true;
      } catch (error) {
        if (!(isOutdated(error) || isObjectNotFound(error)) || attempt === MAX_ATTEMPTS) throw error;
        entry = await this.#writer.read(cached.key);
      }
    }
    return true;
  }

  /** Removes this primary's mark, and the labels and annotations that only it has applied as a sharer. */
  async stopSharing(entry: Entry): Promise<void> {
    const { key: name, uid, resourceVersion } = entry;
    if (entry.read().metadata.annotations?.[this.#mark] === undefined) return;
    const { metadata } = await this.#apply({ name, uid, resourceVersion });
    // After a restore, the mark belongs to whoever has created the object.
    if (metadata.annotations?.[this.#mark] !== undefined) await this.#annotate(metadata, {});
  }

  get #client(): KubernetesClient {
    return objectClientOf(this.#scope.options, this.#scope.context);
  }

  /**
   * Only a manifests dependent knows to look for sharers before it deletes an object. An object that has sharers is of such
   * a dependent whatever its name. After a rename it keeps the old one until its owner desires it again, if ever.
   */
  #isAnothers(entry: Entry): boolean {
    const { owner, hasController, deletion } = entry.extracted;
    if (owner === undefined || hasController || deletion === 'gone') return false;
    if (ownerKeyOf(owner) === this.#primaryKey) return false;
    return this.#source.hasWritten(entry) || sharersOf(entry.read()).length > 0;
  }

  #isThisPrimary({ owner }: Sharer): boolean {
    return ownerKeyOf(owner) === this.#primaryKey;
  }

  /** The dependent in this primary's mark, if it is not this one, as through another Secret for the same cluster. */
  #otherDependentIn(object: KubernetesObject): string | undefined {
    const dependent = sharersOf(object).find((sharer) => this.#isThisPrimary(sharer))?.dependent;
    return [this.#source.name, ...this.#formerNames].includes(dependent) ? undefined : dependent;
  }

  async #share(desired: DesiredObject, entry: Entry): Promise<Result> {
    const { source, context, owner } = this.#scope;
    const leaving = (): Error =>
      new Error(`${source.describe(entry.key)} is being deleted. It is created again once it has gone.`);
    if (isBeingDeleted(entry)) throw leaving();
    const wanted = itemsOf(desired);
    const through = source.isInMember || entry.extracted.dependent !== source.name ? ` ${source.name}` : '';
    const mark: Item = { map: 'annotations', key: this.#mark, value: `${owner} ${digest(wanted)}${through}` };
    const differing = (object: KubernetesObject): Item[] =>
      [mark, ...wanted].filter((item) => valueIn(object, item) !== item.value);
    const stateOf = (object: KubernetesObject): string =>
      digest([mark, differing(object).map((item) => [item, valueIn(object, item)])]);
    const { primaryState } = internalsOf(context);
    const id = `${source.resourceType.id} ${entry.uid}`;
    const cached = entry.read();
    if (differing(cached).length === 0 || primaryState.toleratedDrift?.get(id) === stateOf(cached))
      return new ObjectResult('unchanged', entry);

    // The cache does not know who has set a value.
    const live = await this.#client.get(source.resourceType, entry.key);
    if (!live) throw leaving();
    const other = this.#otherDependentIn(live);
    if (other !== undefined)
      internalsOf(context).member?.assertMayTakeOver(other, source.describe(entry.key));
    const taken = differing(live).filter((item) => item !== mark && this.#isSetByAnother(live, item));
    const needsWrite = differing(live).length > taken.length;
    const items = [mark, ...wanted.filter((item) => !taken.includes(item))];
    const mapOf = (name: Item['map']): Record<string, string> =>
      Object.fromEntries(items.filter(({ map }) => map === name).map(({ key, value }) => [key, value]));
    const metadata = {
      name: entry.key,
      uid: entry.uid,
      labels: mapOf('labels'),
      annotations: mapOf('annotations'),
    };
    const object = needsWrite ? await this.#apply(metadata) : live;
    if (object.metadata.deletionTimestamp) throw leaving();
    (primaryState.toleratedDrift ??= new Map()).set(id, stateOf(object));
    if (needsWrite && taken.length > 0) {
      const keys = taken.map(({ key }) => `"${key}"`).join(', ');
      const message = `${source.describe(entry.key)} is shared, and keeps another primary's value for ${keys}.`;
      context.recordEvent({ type: 'Warning', reason: 'SharedValueKept', message });
    }
    return new ObjectResult(needsWrite ? 'updated' : 'unchanged', { read: () => object }, { before: entry });
  }

  #isSetByAnother({ metadata }: KubernetesObject, { map, key }: Item): boolean {
    const { fieldManager } = this.#scope.context.configuration;
    return (metadata.managedFields ?? []).some(
      ({ manager = '', fieldsV1 }) =>
        (manager === fieldManager ||
          (manager.startsWith(this.#managerPrefix) && manager !== this.#fieldManager)) &&
        valueAt(fieldsV1, ['f:metadata', `f:${map}`, `f:${key}`]) !== undefined,
    );
  }

  async #releaseAsOwner(entry: Entry, cached: Entry): Promise<boolean> {
    const { source, primary } = this.#scope;
    const { key, uid, resourceVersion, extracted } = entry;
    if (ownerKeyOf(extracted.owner ?? '') !== this.#primaryKey) return true;
    if (!isBeingDeleted(entry)) {
      const heir = sharersOf(entry.read()).find((sharer) => !this.#isThisPrimary(sharer));
      if (heir !== undefined) {
        await this.#annotate(
          { name: key, uid, resourceVersion },
          {
            [OWNER_ANNOTATION]: heir.owner,
            ...(heir.dependent && { [DEPENDENT_ANNOTATION]: `${heir.dependent}@${key}` }),
          },
        );
        return true;
      }
      const outcome = await this.#client.delete(source.resourceType, key, { uid, resourceVersion });
      cached.extracted.deletion = outcome === 'terminating' ? 'terminating' : 'gone';
    }
    // The primary's own namespace goes only after the primary.
    const holdsPrimary = source.resourceType.kind === 'Namespace' && key === primary.metadata.namespace;
    return cached.extracted.deletion === 'gone' || holdsPrimary;
  }

  #apply(metadata: KubernetesObject['metadata']): Promise<UntypedObject> {
    const options = { fieldManager: this.#fieldManager, always: true };
    return this.#client.apply<UntypedObject, KubernetesObject>(
      this.#scope.source.resourceType,
      { metadata },
      options,
    );
  }

  /** Sets annotations, and removes this primary's mark. */
  async #annotate(
    { name, uid, resourceVersion }: KubernetesObject['metadata'],
    annotations: Record<string, string>,
  ): Promise<void> {
    await this.#client.patch<KubernetesObject>(this.#scope.source.resourceType, name, {
      metadata: { uid, resourceVersion, annotations: { ...annotations, [this.#mark]: null } },
    });
  }
}

function itemsOf({ content }: DesiredObject): Item[] {
  return (['labels', 'annotations'] as const).flatMap((map) =>
    Object.entries(content.metadata[map] ?? {})
      .filter(([, value]) => value !== undefined && value !== null)
      .map(([key, value]) => ({ map, key, value })),
  );
}

function valueIn({ metadata }: KubernetesObject, { map, key }: Item): string | undefined {
  return metadata[map]?.[key];
}
