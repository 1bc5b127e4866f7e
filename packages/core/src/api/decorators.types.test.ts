import { expect, test } from '@jest/globals';
import {
  ControllerConfiguration,
  KubernetesDependentResource,
  Operator,
  UpdateControl,
  Workflow,
  type Context,
  type PrimaryOf,
  type Reconciler,
} from '../index.ts';
import { ConfigMap, Node, Pod } from '../resource/kinds.ts';

type StoredPod = PrimaryOf<typeof Pod>;

const copy = new KubernetesDependentResource(ConfigMap, {
  desired: ({ metadata }: StoredPod) => ({ data: { uid: metadata.uid } }),
});

@ControllerConfiguration({ resource: Pod, name: 'pods' })
@Workflow({ dependents: [copy] })
class PodReconciler implements Reconciler<StoredPod> {
  reconcile(pod: StoredPod, context: Context<StoredPod>): UpdateControl<StoredPod> {
    context.log.info(pod.metadata.uid satisfies string);
    context.log.info(pod.metadata.namespace satisfies string);
    return UpdateControl.patchResource(pod);
  }
}

export function namespaceOf(node: PrimaryOf<typeof Node>): string {
  // @ts-expect-error A Node is in no namespace.
  return node.metadata.namespace;
}

test('a decorated class on a built-in kind has uid and namespace typed as present', () => {
  const operator = new Operator({ logLevel: 'silent' }).register(new PodReconciler());
  expect(operator.getRegisteredController('pods').configuration.resource).toBe(Pod);
});
