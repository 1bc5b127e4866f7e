import { conditionsSchema, defineResource, getCondition, Operator } from '@steersman/core';
import type { Context, ResourceOf } from '@steersman/core';
import { waitFor } from '@steersman/testing';
import type { useTestCluster } from '@steersman/testing/jest';
import * as z from 'zod';
import { captureLog } from '../support/log.fixture.ts';

export const GROUP = 'reconciling.steersman.dev';
export const FINALIZER = `tasks.${GROUP}/finalizer`;

export const Task = defineResource({
  group: GROUP,
  version: 'v1',
  kind: 'Task',
  spec: z.object({
    // The server cannot check a refinement, so it stores what the operator refuses.
    size: z
      .int()
      .refine((size) => size !== 13, 'is unlucky')
      .default(1),
    note: z.string().optional(),
  }),
  status: z.object({
    id: z.string().optional(),
    phase: z
      .string()
      .refine((phase) => phase !== 'invalid')
      .optional(),
    observedGeneration: z.int().optional(),
    conditions: conditionsSchema,
  }),
});
export type Task = ResourceOf<typeof Task>;

/** Holds a run until the test opens it. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => (open = resolve));
  const state = { isReached: false };
  return {
    open,
    pass: () => ((state.isReached = true), opened),
    reached: () => waitFor(() => state.isReached),
  };
}

/** What the tests of one file do again and again. */
export function rigFor(env: ReturnType<typeof useTestCluster>) {
  const get = (name = 'a') => env.client.get(Task, name);
  const create = (name = 'a', metadata = {}, spec = {}) =>
    env.client.create(Task, { metadata: { name, ...metadata }, spec });
  let markers = 0;

  /** An operator behind a fault proxy, with a record of the runs of its controllers. */
  async function operate(operatorOptions = {}) {
    const proxy = await env.startProxy();
    const log = captureLog();
    const operator = new Operator({
      kubeConfig: proxy.kubeConfig,
      logger: log.logger,
      namespaces: [env.namespace],
      retry: { initialInterval: 10 },
      shutdownTimeout: 0,
      ...operatorOptions,
    });
    const runs: { phase: string; primary: any; reasons: string[]; context: Context<any> }[] = [];
    const seenMarkers = new Set<string>();
    const recorded = (phase: string, method: any) => (primary: any, context: Context<any>) => {
      if (primary.metadata.name.startsWith('marker')) return void seenMarkers.add(primary.metadata.name);
      const reasons = context.triggers.map(({ reason }) => reason);
      runs.push({ phase, primary: structuredClone(primary), reasons, context });
      return method?.(primary, context);
    };
    const rig = {
      proxy,
      log,
      operator,
      runs,
      register(reconciler: any = {}, options = {}) {
        const cleaner = reconciler.cleanup && { cleanup: recorded('cleanup', reconciler.cleanup) };
        const reconcile = recorded('reconcile', reconciler.reconcile);
        operator.register({ ...reconciler, reconcile, ...cleaner }, { resource: Task, ...options });
        return rig;
      },
      start: () => env.start(operator).then(() => rig),
      ran: (count: number) =>
        waitFor(
          () => runs.length,
          (length) => length >= count,
        ),
      /** The operator's writes to one Task. */
      writes: (name = 'a') => proxy.requests({ verb: 'write', resource: Task, name }),
      /** Sends a new object through the same watch and queue, so that any run that was due has begun. */
      async flush(type: any = Task) {
        const name = `marker-${markers++}`;
        await env.client.create(type, { metadata: { name }, ...(type.spec && { spec: {} }) });
        await waitFor(() => seenMarkers.has(name));
      },
    };
    return rig;
  }

  return {
    get,
    create,
    operate,
    start: async (reconciler = {}, options = {}) => (await operate()).register(reconciler, options).start(),
    patch: (patch: object, name = 'a') => env.client.patch(Task, name, patch),
    patchStatus: (status: object) => env.client.patch(Task, 'a', { status }, { subresource: 'status' }),
    remove: (name = 'a') => env.client.delete(Task, name),
    gone: (name = 'a') => waitFor(async () => (await get(name)) === undefined),
    /** The Task, once its Ready condition has this reason for its current generation. */
    ready: (reason = 'ReconcileSucceeded', name = 'a') =>
      waitFor(
        () => get(name),
        (task) => {
          const ready = getCondition(task, 'Ready');
          return ready?.reason === reason && ready.observedGeneration === task?.metadata.generation;
        },
      ),
  };
}
