import type { Context } from '../../api/context.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { attemptAll } from '../kubernetes/object-writer.ts';
import type { KindDependent, Removal } from './kind-dependent.ts';
import { groupKindOf, type KindName } from './kind-order.ts';
import type { WatchedKinds } from './watched-kinds.ts';

/**
 * Calls `remove` for each kind, in the reverse of the order in which kinds are applied. A stage begins once the objects
 * of the last have gone. A kind with nothing left is no longer watched from then on, since its CRD may be next.
 *
 * @param isUsed - Whether the kind is still desired in this version.
 */
export async function removeInReverse<P extends KubernetesObject>(
  kinds: WatchedKinds<P>,
  primary: P,
  context: Context<P>,
  remove: (kind: KindDependent<P>) => Promise<Removal>,
  isUsed: (name: KindName) => boolean = () => false,
): Promise<Removal> {
  const removals: Removal[] = [];
  let waitingFor: string | undefined;
  for (const stage of kinds.stagesInReverse) {
    const removeKind = (name: KindName) => async (): Promise<void> => {
      const kind = kinds.get(name) as KindDependent<P>;
      // Each version of a kind shows all its objects.
      const isSuperseded = stage.some((other) => groupKindOf(other) === groupKindOf(name) && isUsed(other));
      if (isSuperseded && !isUsed(name)) return kinds.release(kind);
      const removal = await remove(kind);
      removals.push(removal);
      if (removal.waitingFor !== undefined) waitingFor ??= `${name.kind} ${removal.waitingFor}`;
      else if (!isUsed(name) && !kind.source.holdsAnyOf(primary)) await kinds.release(kind);
    };
    await attemptAll(context.signal, stage.map(removeKind));
    if (waitingFor !== undefined) break;
  }
  return {
    operation: removals.some(({ operation }) => operation === 'deleted') ? 'deleted' : 'unchanged',
    resource: removals.flatMap(({ resource }) => resource ?? []),
    waitingFor,
    isOrphaned: removals.some(({ isOrphaned }) => isOrphaned),
  };
}
