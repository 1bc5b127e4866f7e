import type { EventSourceHost } from '../../api/event-source.ts';
import type { CacheEvent } from '../../cache/store.ts';
import { keyOf, type KubernetesObject, type UntypedObject } from '../../resource/object.ts';
import { MEMBER_MARK_PREFIX, SHARED_WITH_ANNOTATION_PREFIX } from '../../resource/stored-names.ts';
import { jsonEqual } from '../../util/json.ts';
import {
  KubernetesDependentSource,
  type DependentEntry,
  type DependentMetadata,
} from '../kubernetes/dependent-source.ts';
import { ownerKeyOf } from '../kubernetes/owner.ts';
import { isContainerKind } from './kind-order.ts';

type Entry = DependentEntry<UntypedObject>;

const MEMBER_SECRET = new RegExp(`(?<=^${MEMBER_MARK_PREFIX})[^:]*`);

/** Watches a manifests dependent's objects of one kind, and for a kind that can be shared, tells all who share one. */
export class KindSource<P extends KubernetesObject> extends KubernetesDependentSource<UntypedObject, P> {
  /** One primary's custom kind may break at any time. That must not make the whole operator unready. */
  override get failure(): Error | undefined {
    return this.resourceType.origin === 'builtIn' ? super.failure : undefined;
  }

  /** Why the watch is not working. */
  get watchFailure(): Error | undefined {
    return super.failure;
  }

  get isSynced(): boolean {
    return this.running?.isSynced ?? false;
  }

  get isShareable(): boolean {
    return isContainerKind(this.resourceType);
  }

  /** The objects that bear this primary's mark as a sharer, by default through this dependent. */
  sharedWith({ metadata }: P, dependent = this.name): Entry[] {
    if (!this.isShareable) return [];
    const entries = this.running?.cache.lookUp(bySharer, `${dependent}@${keyOf(metadata)}`) ?? [];
    return entries.filter(({ extracted }) => extracted.deletion !== 'gone');
  }

  /** Whether this dependent has written the object. In a member, it may have used another Secret for the same cluster. */
  hasWritten({ extracted: { dependent } }: Entry): boolean {
    return dependent?.replace(MEMBER_SECRET, '') === this.name?.replace(MEMBER_SECRET, '');
  }

  /** Whether the primary has or shares any object. */
  holdsAnyOf(primary: P): boolean {
    const isLeft = ({ extracted }: Entry): boolean => extracted.deletion !== 'gone';
    return this.objectsOf(primary).some(isLeft) || this.sharedWith(primary).length > 0;
  }

  override getSecondaryResources(primary: P): UntypedObject[] {
    const own = super.getSecondaryResources(primary);
    const shared = this.sharedWith(primary).filter(
      ({ uid }) => !own.some(({ metadata }) => metadata.uid === uid),
    );
    return [...own, ...shared.map((entry) => entry.read())];
  }

  /** A shared object has its owner's shard label, and the others may be in any shard. */
  protected override partitionSelector(host: EventSourceHost<P>): string | undefined {
    return this.isShareable ? undefined : super.partitionSelector(host);
  }

  protected override primariesOf(
    event: CacheEvent<UntypedObject, DependentMetadata>,
    host: EventSourceHost<P>,
    isInitial: boolean,
  ): string[] {
    const owners = super.primariesOf(event, host, isInitial);
    if (isInitial || !this.isShareable) return owners;
    const [now, before] = [event.entry.read(), event.previous?.read()];
    // A primary that comes through another Secret counts as one that leaves and one that joins.
    const namesIn = (object: KubernetesObject): string[] =>
      sharersOf(object).map(({ owner, dependent = '' }) => owner + dependent);
    const [sharers, former] = [namesIn(now), before ? namesIn(before) : []];
    const both = new Set(sharers.filter((one) => former.includes(one)));
    // Telling all sharers of each one that joins or leaves would take runs in the square of their number.
    const concernsAll =
      event.action === 'deleted' || !before || !jsonEqual(contentOf(now), contentOf(before));
    const concerned = [...sharers, ...former].filter((one) => concernsAll || !both.has(one));
    return [...new Set([...owners, ...concerned.map(ownerKeyOf)])];
  }
}

function isSharerMark([key]: [string, unknown]): boolean {
  return key.startsWith(SHARED_WITH_ANNOTATION_PREFIX);
}

/** A primary that shares an object with its owner. */
export interface Sharer {
  /** As in the owner annotation. */
  readonly owner: string;
  /** Its dependent, as in the marks. Absent if that is the owner's, but never in a member, where it names a Secret. */
  readonly dependent: string | undefined;
}

/** The primaries that share the object with its owner. */
export function sharersOf({ metadata }: KubernetesObject): Sharer[] {
  return Object.entries(metadata.annotations ?? {})
    .filter(isSharerMark)
    .map(([, value]) => {
      const [, owner = value, dependent] = /^(.*@\S*) \S*(?: (.+))?$/.exec(value) ?? [];
      return { owner, dependent };
    });
}

function bySharer(entry: Entry): string[] {
  return sharersOf(entry.read()).map(
    ({ owner, dependent = entry.extracted.dependent }) => `${dependent}@${ownerKeyOf(owner)}`,
  );
}

function contentOf({ metadata, status }: UntypedObject): unknown {
  const annotations = Object.entries(metadata.annotations ?? {}).filter((pair) => !isSharerMark(pair));
  return [metadata.labels, annotations, metadata.generation, metadata.deletionTimestamp, status];
}
