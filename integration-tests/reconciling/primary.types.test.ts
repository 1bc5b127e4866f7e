import { expect, test } from '@jest/globals';
import {
  createWorkflow,
  defineResource,
  ErrorStatusUpdateControl,
  InformerEventSource,
  KubernetesDependentResource,
  Operator,
  UpdateControl,
  type Context,
  type KubernetesObject,
  type NamespacedObjectMeta,
  type Reconciler,
  type ResourceOf,
  type Stored,
} from '@steersman/core';
import { ConfigMap, Node, Pod, Secret } from '@steersman/core/kinds';
import { testObject } from '@steersman/testing';
import * as z from 'zod';

// The compiler checks this file: a wrong type, or an expected error that is missing, fails the type check.

const App = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'App',
  spec: z.object({ size: z.int() }),
  status: z.object({ size: z.int() }),
});
type App = ResourceOf<typeof App>;

const texts = (..._values: string[]) => {};

export function partsThatSuitAnyKindLeaveThePrimaryItsType(operator: Operator) {
  const pods = new InformerEventSource(Pod);
  const workflow = createWorkflow({
    dependents: [new KubernetesDependentResource(Secret, { desired: () => ({}) })],
  });
  const forAnyKind = (_primary: KubernetesObject) => {};
  operator.register(
    { prepareEventSources: () => [pods, workflow], reconcile: (app) => texts(app.spec.size.toFixed()) },
    { resource: App },
  );
  operator.register(
    {
      initContext: forAnyKind,
      updateErrorStatus: forAnyKind,
      cleanup: forAnyKind,
      reconcile: (app) => texts(app.spec.size.toFixed()),
    },
    { resource: App },
  );
  const ofSecrets = new InformerEventSource(Pod, {
    primaryToSecondaryMapper: (secret: Secret) => secret.metadata.name,
  });
  // @ts-expect-error a source for another primary
  operator.register({ prepareEventSources: () => [ofSecrets], reconcile() {} }, { resource: App });
}

export function builtInPrimariesHaveWhatTheServerSets(operator: Operator) {
  const helper = (_map: ConfigMap, _context: Context<ConfigMap>): UpdateControl<ConfigMap> =>
    UpdateControl.noUpdate();
  const copy = new KubernetesDependentResource(Secret, { desired: (_map: ConfigMap) => ({}) });
  operator.register(
    {
      reconcile(map, context) {
        texts(map.metadata.uid, map.metadata.creationTimestamp, map.metadata.namespace);
        return helper(map, context);
      },
    },
    { resource: ConfigMap, workflow: { dependents: [copy] } },
  );
  operator.register({ reconcile: helper }, { resource: ConfigMap });
  operator.register(
    { reconcile: (pod: Stored<Pod, NamespacedObjectMeta>) => texts(pod.metadata.namespace) },
    { resource: Pod },
  );
  operator.register({ reconcile: (node) => texts(node.metadata.uid) }, { resource: Node });
  // @ts-expect-error a Node is in no namespace
  operator.register({ reconcile: (node) => texts(node.metadata.namespace) }, { resource: Node });
}

export class ControlsTakeFreshMetadata implements Reconciler<App> {
  reconcile(app: App): UpdateControl<App> {
    return UpdateControl.patchStatus({ ...app, metadata: { name: app.metadata.name }, status: { size: 1 } });
  }
  updateErrorStatus(app: App): ErrorStatusUpdateControl<App> {
    return ErrorStatusUpdateControl.patchStatus({ ...app, metadata: { name: app.metadata.name } });
  }
}

export function updateTakesFreshMetadata(app: App, { client }: Context<App>) {
  const { name, resourceVersion } = app.metadata;
  return client.update(App, { ...app, metadata: { name, resourceVersion } });
}

test('a test object has the metadata that its type promises', () => {
  const { uid, creationTimestamp, namespace } = testObject(App, { spec: { size: 1 } }).metadata;
  texts(uid, creationTimestamp, namespace);
  expect([uid, creationTimestamp, namespace]).toEqual([
    expect.any(String),
    expect.stringMatching(/:\d\dZ$/),
    'default',
  ]);
});
