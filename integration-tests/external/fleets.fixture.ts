import { beforeEach, expect } from '@jest/globals';
import {
  getCondition,
  Operator,
  type Context,
  type DependentResource,
  type OperatorOptions,
  type WorkflowNode,
} from '@steersman/core';
import { ConfigMap, Secret } from '@steersman/core/kinds';
import { eventually } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { captureLog } from '../support/log.fixture.ts';
import { Fleet, startService, type Service } from './service.fixture.ts';

/** A cluster, a new service for each test, and what the tests do with them. */
export function useFleets() {
  const env = useTestCluster({ crds: [Fleet] });
  const readyOf = async (name: string) => {
    const fleet = await env.client.get(Fleet, name);
    return fleet?.status?.observedGeneration === fleet?.metadata.generation
      ? getCondition(fleet!, 'Ready')
      : undefined;
  };
  const world = {
    env,
    service: undefined as unknown as Service,
    start(
      dependent: DependentResource<unknown, Fleet> | WorkflowNode<unknown, Fleet>,
      options: OperatorOptions = {},
      reconcile: (fleet: Fleet, context: Context<Fleet>) => void = () => {},
    ) {
      const operator = new Operator({
        kubeConfig: env.kubeConfig,
        namespaces: [env.namespace],
        logger: captureLog().logger,
        retry: { initialInterval: 20, maxInterval: 100 },
        shutdownTimeout: 0,
        ...options,
      });
      return env.start(
        operator.register({ reconcile }, { resource: Fleet, workflow: { dependents: [dependent] } }),
      );
    },
    create: (name: string, servers = ['a', 'b'], size = 1) =>
      env.client.create(Fleet, { metadata: { name }, spec: { servers, size } }),
    ready: (name: string) =>
      eventually(async () => expect(await readyOf(name)).toMatchObject({ status: 'True' })),
    notReady: (name: string, message: string) =>
      eventually(async () => expect((await readyOf(name))?.message).toContain(message)),
    gone: (name: string) => eventually(async () => expect(await env.client.get(Fleet, name)).toBeUndefined()),
    states: async () => [...(await env.client.list(Secret)), ...(await env.client.list(ConfigMap))],
  };
  beforeEach(async () => {
    const service = (world.service = await startService());
    env.defer(() => service.close());
  });
  return world;
}
