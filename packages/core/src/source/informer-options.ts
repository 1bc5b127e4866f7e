import * as z from 'zod';
import type { Indexer } from '../api/event-source.ts';
import { callback, filterShape, namespacesSchema, selectorShape } from '../api/option-schemas.ts';
import type { DeepPartial, Filters, Namespaces } from '../api/options.ts';
import type { KubeConfigSource } from '../client/auth/kube-config.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { PrimaryToSecondaryMapper, SecondaryToPrimaryMapper } from './mappers.ts';

/** Options of an `InformerEventSource` for objects of type `T` and primaries of type `P`. */
export interface InformerEventSourceOptions<
  T extends KubernetesObject,
  P extends KubernetesObject,
  Index extends string,
> extends Filters<T> {
  name?: string;
  /** Which primaries an object belongs to. With neither mapper, those that own it. */
  secondaryToPrimaryMapper?: SecondaryToPrimaryMapper<T, P>;
  /** Which objects a primary refers to. A change to one triggers the primaries that name it, found by index. */
  primaryToSecondaryMapper?: PrimaryToSecondaryMapper<P>;
  /**
   * Caches every object, as `list` needs. Without it, a source whose only mapper is `primaryToSecondaryMapper`, and that
   * has no `indexers`, holds only the objects that primaries refer to.
   */
  cacheAll?: boolean;
  /** For `byIndex`. */
  indexers?: Record<Index, Indexer<T>>;
  /** By default it follows the controller's, also when they change. */
  namespaces?: Namespaces;
  labelSelector?: string;
  fieldSelector?: string;
  /** Fetches and keeps only metadata. Any change to an object still triggers. */
  metadataOnly?: boolean;
  /** Reduces a copy of each object before it is cached. Its identity, version, owners and deletion mark are kept. */
  transform?: (object: T) => DeepPartial<T>;
  /** Watches another cluster. Owner references do not reach there, so a mapper is needed. */
  kubeConfig?: KubeConfigSource;
}

/** Checks {@link InformerEventSourceOptions}. */
export const informerOptionsSchema = z
  .strictObject({
    name: z.string().min(1).optional(),
    namespaces: namespacesSchema.optional(),
    cacheAll: z.boolean().optional(),
    metadataOnly: z.boolean().optional(),
    transform: callback.optional(),
    kubeConfig: z.unknown().optional(),
    secondaryToPrimaryMapper: callback.optional(),
    primaryToSecondaryMapper: callback.optional(),
    indexers: z.record(z.string(), callback).optional(),
    ...selectorShape,
    ...filterShape,
  })
  .refine(
    ({ kubeConfig, secondaryToPrimaryMapper, primaryToSecondaryMapper }) =>
      !kubeConfig || (secondaryToPrimaryMapper ?? primaryToSecondaryMapper) !== undefined,
    'owner references do not reach into another cluster, so "kubeConfig" needs a mapper',
  );
