import type { EventSourceHost } from '../../api/event-source.ts';
import { KubernetesClient } from '../../client/client.ts';
import { isObjectNotFound } from '../../client/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';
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

/** The name of the inventory that holds a controller's references, each as `<dependent>@<entry for its kind>`. */
export function referenceInventoryOf(controller: ControllerNames): string {
  return `${nameWithoutVersion(controller)}/references`;
}

/**
 * Whether a replica of another release is at work that has a reference which this one lacks. Only that replica can tell
 * which objects its primaries need, so this one releases none meanwhile.
 */
export function hasPeerWithOtherReferences<P extends KubernetesObject>(host: EventSourceHost<P>): boolean {
  return host.runtime.inventoryOf?.(referenceInventoryOf(host.configuration)).isLargerOnPeers() ?? false;
}

/** The field manager would not do. Controllers of two kinds may share one, and would release each other's objects. */
function nameWithoutVersion({ name, resource }: ControllerNames): string {
  return name === resource.id ? qualifiedName(resource) : name;
}

/** The framework's own client, which a unit test does not have to stub. */
export function clientOf<P extends KubernetesObject>(
  { runtime: { pool, writer, guard }, configuration }: EventSourceHost<P>,
  primaryKey?: string,
): KubernetesClient {
  return new KubernetesClient({
    connection: pool.connection,
    writer: (write) => writer.write(write, { guard: () => guard(primaryKey) }),
    isCacheUnreliable: (type, key) => writer.isCacheUnreliable(type, key),
    namespace: undefined,
    fieldManager: configuration.fieldManager,
  });
}

/** Lets a write pass whose object has gone. */
export function unlessNotFound(error: unknown): undefined {
  if (!isObjectNotFound(error)) throw error;
}
