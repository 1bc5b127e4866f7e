import * as kinds from '../../resource/kinds.ts';
import { splitApiVersion, type ResourceType } from '../../resource/resource-type.ts';
import { groupKindOf, type KindName } from './kind-order.ts';

/** Made on first use, so that a bundle without this dependent can still drop the kinds that it does not import. */
let byGroupKind: Map<string, ResourceType> | undefined;

/** The built-in kind of this name and group. Its version may be another. */
export function builtInKind(name: KindName): ResourceType | undefined {
  byGroupKind ??= new Map(Object.values<ResourceType>(kinds).map((type) => [groupKindOf(type), type]));
  return byGroupKind.get(groupKindOf(name));
}

/** The group, version and kind that a manifest names. */
export function namesIn({ apiVersion, kind }: KindName): Pick<ResourceType, 'group' | 'version' | 'kind'> {
  return { ...splitApiVersion(apiVersion), kind };
}
