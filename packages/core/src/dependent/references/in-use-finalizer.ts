import { storedNameOf } from '../../api/configuration.ts';
import { IN_USE_FINALIZER_PREFIX } from '../../resource/stored-names.ts';
import { managedByValue, type ControllerNames } from '../kubernetes/owner.ts';

/**
 * The finalizer that a controller puts on the objects that its primaries refer to. There is one for the controller, and
 * not one for each primary, because thousands of primaries may share an object.
 */
export function inUseFinalizerOf(controller: ControllerNames): string {
  return IN_USE_FINALIZER_PREFIX + managedByValue(storedNameOf(controller));
}
