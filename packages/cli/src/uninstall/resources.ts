import type { OwnerReference } from '@steersman/core';
import type { ClusterScan, ScannedObject } from '@steersman/core/tooling';

/** An operator's primaries and the objects that belong to them, at one moment. */
export class Resources {
  /**
   * The objects that belong to the operator. With `isShared`, other installations' primaries and their objects are left
   * out.
   */
  readonly items: readonly ScannedObject[];
  /** The primaries that are marked as the operator's or are of its own kinds, although no controller selects them. */
  readonly unselected: readonly ScannedObject[];
  readonly #all: readonly ScannedObject[];
  readonly #byUid: ReadonlyMap<string, ScannedObject>;
  readonly #ownKinds: ReadonlySet<string>;

  /** `ownKinds` names the kinds that the operator defines, each as `<kind>.<group>`. */
  constructor({ items }: ClusterScan, ownKinds: readonly string[], isShared: boolean) {
    this.#all = items;
    this.#byUid = new Map(items.map((item) => [item.metadata.uid, item]));
    this.#ownKinds = new Set(ownKinds);
    this.unselected = items.filter(
      (item) => item.roles.length > 0 && !isSelected(item) && (item.isOwnKind || item.finalizers.length > 0),
    );
    const isOthers = (uid = ''): boolean => {
      const item = this.#byUid.get(uid);
      return item !== undefined && item.roles.length > 0 && !isSelected(item);
    };
    // All installations put the same finalizer on what their primaries refer to, and remove it once nothing does.
    const othersNamespaces = new Set(this.unselected.map(({ metadata }) => metadata.namespace));
    const mayBeUsedByOthers = (item: ScannedObject): boolean =>
      item.inUse.length > 0 && item.roles.length === 0 && othersNamespaces.has(item.metadata.namespace);
    this.items = items.filter(
      (item) =>
        !isShared ||
        !(item.marks
          ? isOthers(item.marks.ownerUid)
          : isOthers(item.metadata.uid) ||
            mayBeUsedByOthers(item) ||
            this.ownReferencesOf(item).some(({ uid }) => isOthers(uid))),
    );
  }

  /**
   * The primaries that `--delete-data` deletes. Those of other projects' kinds are never among them. Nor is one that a
   * dependent has written: its owner's cleanup decides on that, and may retain it.
   */
  get roots(): ScannedObject[] {
    return this.items.filter((item) => item.isOwnKind && isSelected(item) && !item.marks);
  }

  /** The roots, and all that the garbage collector or a cleanup may delete with them. */
  get deletedWithRoots(): Set<ScannedObject> {
    const children = new Map<string, ScannedObject[]>();
    for (const item of this.#all) {
      for (const uid of ownersOf(item)) {
        if (!children.has(uid)) children.set(uid, []);
        children.get(uid)?.push(item);
      }
    }
    const deleted = new Set(this.roots);
    for (const { metadata } of deleted) {
      for (const child of children.get(metadata.uid) ?? []) {
        const isHeldByOther = ownersOf(child).some(
          (uid) => !deleted.has(this.#byUid.get(uid) as ScannedObject),
        );
        if (!isHeldByOther) deleted.add(child);
      }
    }
    return deleted;
  }

  /** The primaries that are being deleted, and are waiting for their cleanup. */
  get terminating(): ScannedObject[] {
    return this.items.filter(
      (item) =>
        isSelected(item) && item.metadata.deletionTimestamp && (item.isOwnKind || item.finalizers.length > 0),
    );
  }

  /** The objects that the garbage collector has yet to delete. It never would once their owner's CRD has gone. */
  get uncollected(): ScannedObject[] {
    return this.items.filter(
      (item) =>
        !item.metadata.deletionTimestamp &&
        this.ownReferencesOf(item).some(({ uid }) => !this.#byUid.has(uid)),
    );
  }

  /** Whether any object of this kind exists, in whichever installation. */
  hasObjectsOf(isOfKind: (item: ScannedObject) => boolean): boolean {
    return this.#all.some(isOfKind);
  }

  /** An object's references to owners of the operator's own kinds. */
  ownReferencesOf({ metadata }: Pick<ScannedObject, 'metadata'>): OwnerReference[] {
    return (metadata.ownerReferences ?? []).filter(({ kind, apiVersion }) =>
      this.#ownKinds.has(`${kind}.${apiVersion.split('/')[0]}`),
    );
  }
}

/** Whether one of the operator's controllers selects the object. */
function isSelected({ roles }: ScannedObject): boolean {
  return roles.some((role) => role.isSelected);
}

/** The UIDs of the owners whose deletion may delete the object too, through the garbage collector or a cleanup. */
function ownersOf({ metadata, marks }: ScannedObject): string[] {
  const references = metadata.ownerReferences?.map(({ uid }) => uid) ?? [];
  if (references.length > 0 || !marks) return references;
  return marks.deletionPolicy === 'Retain' || marks.standing === 'abandoned' ? [] : [marks.ownerUid];
}
