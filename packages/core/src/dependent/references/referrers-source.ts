import type { EventSourceHost } from '../../api/event-source.ts';
import type { Namespaces } from '../../api/options.ts';
import { keyOf, type KubernetesObject, type ObjectMeta } from '../../resource/object.ts';
import { parseObject } from '../../resource/parse.ts';
import { qualifiedName, type ResourceType } from '../../resource/resource-type.ts';
import { OWNER_ANNOTATION } from '../../resource/stored-names.ts';
import { InformerEventSource } from '../../source/informer-event-source.ts';
import { resolveReferences, type References, type ResolvedReference } from '../../source/mappers.ts';
import { callOrLog } from '../../source/user-code.ts';
import { ownerValue } from '../kubernetes/owner.ts';
import { listLive } from './live-list.ts';

/** What a {@link ReferrersSource} watches. */
export interface ReferrersSourceOptions<T> {
  readonly name: string;
  readonly reference: (referrer: T) => References;
  readonly namespaces: Namespaces | undefined;
}

/** One reference to a primary, and the object that holds it. */
interface Referral extends ResolvedReference {
  readonly referrer: ObjectMeta;
}

/** A {@link ReferrersSource} of any kinds. */
export type AnyReferrersSource = ReferrersSource<KubernetesObject, KubernetesObject>;

/** Watches the objects that refer to primaries, and asks the server for those that the watch has yet to show. */
export class ReferrersSource<
  T extends KubernetesObject,
  P extends KubernetesObject,
> extends InformerEventSource<T, P> {
  readonly #primariesOf: (referrer: T) => References;
  readonly #namespaces: Namespaces | undefined;
  #lastList: Promise<unknown> = Promise.resolve();
  /** The list that has not begun yet. All who ask until then share it. */
  #nextList: Promise<Referral[]> | undefined;

  constructor(type: ResourceType<T>, { name, reference, namespaces }: ReferrersSourceOptions<T>) {
    const primariesOf = (referrer: T): References => reference(parseObject(type, referrer).object);
    const stanceOf = (referrer: T): string => {
      const { ownerReferences, deletionTimestamp } = referrer.metadata;
      return JSON.stringify([ownerReferences, deletionTimestamp, primariesOf(referrer)]);
    };
    super(type, {
      name,
      namespaces,
      secondaryToPrimaryMapper: primariesOf,
      // Only a referrer that is deleted or turns elsewhere can let a deletion go on.
      onAddFilter: () => false,
      onUpdateFilter: (now, before) => stanceOf(now) !== stanceOf(before),
    });
    this.#primariesOf = primariesOf;
    this.#namespaces = namespaces;
  }

  /** The primary's referrers, as far as the cache shows them. */
  referrersTo(primary: KubernetesObject): ObjectMeta[] {
    // A failing watch may be hiding a referrer.
    if (this.failure) throw this.failure;
    return this.getSecondaryResources(primary as P)
      .map(({ metadata }) => metadata)
      .filter((referrer) => holdsUp(referrer, primary));
  }

  /** The running sources, of any controller of this operator, whose referrers the cleanup of this object waits for. */
  guardsOf(type: ResourceType, metadata: ObjectMeta): AnyReferrersSource[] {
    return (this.running?.host.runtime.operatorSources() ?? []).filter(
      (source): source is AnyReferrersSource =>
        source instanceof ReferrersSource && source.#guards(type, metadata),
    );
  }

  /** The primary's referrers in a list that begins after this call. Primaries that are deleted together share lists. */
  async liveReferrersOf(primary: P): Promise<ObjectMeta[]> {
    const { metadata } = primary;
    this.#nextList ??= this.#lastList.then(() => {
      this.#nextList = undefined;
      return this.running
        ? this.#list(this.running.host)
        : Promise.reject(new Error('The source has stopped.'));
    });
    this.#lastList = this.#nextList.catch(() => {});
    const primaryKey = keyOf(metadata);
    return (await this.#nextList)
      .filter(({ key, uid = metadata.uid }) => key === primaryKey && uid === metadata.uid)
      .map(({ referrer }) => referrer)
      .filter((referrer) => holdsUp(referrer, primary));
  }

  #guards(type: ResourceType, { namespace, finalizers = [] }: ObjectMeta): boolean {
    if (!this.running) return false;
    const { configuration, runtime } = this.running.host;
    return (
      qualifiedName(configuration.resource) === qualifiedName(type) &&
      finalizers.includes(configuration.finalizerName) &&
      runtime.primaries.covers(namespace)
    );
  }

  /** Keeps only the references to primaries that are being deleted, since there may be very many others. */
  #list(host: EventSourceHost<P>): Promise<Referral[]> {
    const { configuration, runtime, log } = host;
    return listLive(host, this.resourceType, this.#namespaces, (object) => {
      const { metadata: referrer } = object;
      if (!this.running?.cache.covers(referrer.namespace)) return [];
      const references = callOrLog(log, `The reference of "${this.name}"`, keyOf(referrer), [], () =>
        resolveReferences(this.#primariesOf(object), configuration.resource, referrer.namespace),
      );
      return references
        .filter(({ key }) => runtime.primaries.get(key)?.marked !== false)
        .map((reference) => ({ ...reference, referrer }));
    });
  }
}

/** What the primary owns goes only with it or after it, so waiting for that would never end. */
function holdsUp(referrer: ObjectMeta, primary: KubernetesObject): boolean {
  const { uid } = primary.metadata;
  return (
    referrer.uid !== uid &&
    referrer.annotations?.[OWNER_ANNOTATION] !== ownerValue(primary) &&
    !referrer.ownerReferences?.some((owner) => owner.uid === uid)
  );
}
