import type { EventSourceHost } from '../../api/event-source.ts';
import type { Namespaces } from '../../api/options.ts';
import { keyOf, type KubernetesObject, type ObjectMeta } from '../../resource/object.ts';
import { parseObject } from '../../resource/parse.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { InformerEventSource } from '../../source/informer-event-source.ts';
import { resolveReferences, type References, type ResolvedReference } from '../../source/mappers.ts';
import { callOrLog } from '../../source/user-code.ts';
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
    super(type, {
      name,
      namespaces,
      secondaryToPrimaryMapper: primariesOf,
      // Only a referrer that goes or turns elsewhere can let a deletion go on.
      onAddFilter: () => false,
      onUpdateFilter: (now, before) =>
        JSON.stringify([now.metadata.ownerReferences, primariesOf(now)]) !==
        JSON.stringify([before.metadata.ownerReferences, primariesOf(before)]),
    });
    this.#primariesOf = primariesOf;
    this.#namespaces = namespaces;
  }

  /** The primary's referrers in a list that begins after this call. Primaries that are deleted together share lists. */
  async liveReferrersOf({ metadata }: P): Promise<ObjectMeta[]> {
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
      .map(({ referrer }) => referrer);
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
