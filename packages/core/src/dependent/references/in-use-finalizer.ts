import { qualifiedName } from '../../resource/resource-type.ts';
import { IN_USE_FINALIZER_PREFIX } from '../../resource/stored-names.ts';
import { managedByValue, type ControllerNames } from '../kubernetes/owner.ts';

/**
 * The finalizer that a controller puts on the objects that its primaries refer to. There is one for the controller, and
 * not one for each primary, because thousands of primaries may share an object.
 */
export function inUseFinalizerOf(controller: ControllerNames): string {
  return IN_USE_FINALIZER_PREFIX + managedByValue(nameWithoutVersion(controller));
}

/** The name of the inventory that holds the kinds on which a controller puts that finalizer. */
export function inUseInventoryOf(controller: ControllerNames): string {
  return `${nameWithoutVersion(controller)}/in-use`;
}

/** The field manager would not do. Controllers of two kinds may share one, and would release each other's objects. */
function nameWithoutVersion({ name, resource }: ControllerNames): string {
  return name === resource.id ? qualifiedName(resource) : name;
}
