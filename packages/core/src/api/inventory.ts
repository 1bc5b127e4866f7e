import type { NamespaceSet } from '../cache/resource-cache.ts';
import { qualifiedName, type ResourceType } from '../resource/resource-type.ts';
import { storedNameOf } from './configuration.ts';
import type { ResolvedConfiguration } from './options.ts';

/**
 * What a controller's releases have used: the kinds of its objects, or the names of its finalizer. A release that has
 * dropped a kind has mostly lost its permissions on it too, so only this record can tell it that something may be left.
 */
export interface Inventory {
  /** Absent if no release has recorded any. */
  read(): string[] | undefined;
  /** Like `remove`, this sends no request of its own. */
  add(entries: readonly string[]): void;
  remove(entries: readonly string[]): void;
  /** Whether a replica that works beside this one has added an entry that this one has not, as during a rollout. */
  isLargerOnPeers(): boolean;
}

/** The name of the inventory that holds the names of a controller's finalizer. */
export function finalizerInventoryOf(
  configuration: Pick<ResolvedConfiguration, 'name' | 'resource' | 'fieldManager'>,
): string {
  return `${storedNameOf(configuration)}/finalizers`;
}

/** The name of the inventory that holds a controller's selectors. An empty entry stands for none. */
export function selectorInventoryOf(
  configuration: Pick<ResolvedConfiguration, 'name' | 'resource' | 'fieldManager'>,
): string {
  return `${storedNameOf(configuration)}/selectors`;
}

/** Stands for all namespaces in an entry. */
export const EVERYWHERE = '*';

/** `<plural>.<group>`, followed by `/<namespace>` if the dependent names its own. */
export function inventoryEntriesOf(type: ResourceType, namespaces: NamespaceSet | undefined): string[] {
  const kind = qualifiedName(type);
  if (!namespaces) return [kind];
  return (namespaces === 'all' ? [EVERYWHERE] : namespaces).map((namespace) => `${kind}/${namespace}`);
}

/** The reverse of {@link inventoryEntriesOf}. */
export function parseInventoryEntry(entry: string): { kind: string; namespaces: NamespaceSet | undefined } {
  const [kind = '', namespace] = entry.split('/');
  if (namespace === undefined) return { kind, namespaces: undefined };
  return { kind, namespaces: namespace === EVERYWHERE ? 'all' : [namespace] };
}
