import { expect } from '@jest/globals';
import {
  defineResource,
  Operator,
  UpdateControl,
  type OperatorEvent,
  type OperatorOptions,
  type RegisterOptions,
  type ResourceOf,
  type Context,
} from '@steersman/core';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { z } from 'zod';
import { captureLog } from '../support/log.fixture.ts';

export const Job = defineResource({
  group: 'production.steersman.dev',
  version: 'v1',
  kind: 'Job',
  // A refinement is not in the CRD, so the server stores what the operator finds invalid.
  spec: z.object({ text: z.string().refine((text) => text !== 'invalid', 'is not allowed') }),
  status: z.object({ by: z.string().optional(), text: z.string().optional() }),
});
export type Job = ResourceOf<typeof Job>;

export const CONTROLLER = 'jobs.v1.production.steersman.dev';
export const LEASE = 'jobs.production.steersman.dev';

/** For tests that wait for a Lease to run out. */
export const QUICK = { leaseDuration: '2s', renewDeadline: '1500ms', retryPeriod: '200ms' } as const;
/** No timer fires within a test, so whatever happens is caused by an event. */
export const NEVER = { leaseDuration: '1h', renewDeadline: '50m', retryPeriod: '10m' } as const;

export interface ReplicaOptions extends OperatorOptions {
  during?: (job: Job, context: Context<Job>) => unknown;
  reconciler?: object;
  controller?: RegisterOptions<Job>;
}

/** A promise that the test resolves. */
export function gate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

export function useProduction() {
  const env = useTestCluster({ crds: [Job] });

  /** An operator that writes its name and the spec's text into each Job's status. */
  function define(name: string, { during, reconciler, controller, ...options }: ReplicaOptions = {}) {
    const log = captureLog();
    const runs: string[] = [];
    const events: OperatorEvent[] = [];
    const lease = { leaseNamespace: env.namespace, identity: name };
    const operator = new Operator({
      kubeConfig: env.kubeConfig,
      logger: log.logger,
      namespaces: [env.namespace],
      port: 0,
      explainPort: 0,
      ...options,
      leaderElection: typeof options.leaderElection === 'object' && { ...lease, ...options.leaderElection },
      sharding: options.sharding && { ...lease, ...options.sharding },
    });
    operator.events$.subscribe((event) => events.push(event));
    operator.register(
      {
        async reconcile(job: Job, context: Context<Job>) {
          runs.push(job.metadata.name);
          await during?.(job, context);
          job.status = { by: name, text: job.spec.text };
          return UpdateControl.patchStatus(job);
        },
        ...reconciler,
      },
      { resource: Job, ...controller },
    );
    const leads = () => operator.getRuntimeInfo().isLeader;
    const shards = () => operator.getRuntimeInfo().shards;
    const metrics = async () => parseMetrics(await operator.metricsRegistry!.metrics());
    return { name, operator, runs, events, log, leads, shards, metrics };
  }

  async function start(name: string, options?: ReplicaOptions) {
    const replica = define(name, options);
    await env.start(replica.operator);
    return replica;
  }

  /** Starts it by `run()`, and calls the ports that it has opened. */
  async function serve(options?: ReplicaOptions) {
    const replica = define('a', options);
    const running = replica.operator.run();
    env.defer(() => replica.operator.stop().then(() => running));
    const { fields: ports } = await waitFor(() =>
      replica.log.lines.find(({ message }) => message === 'Listening'),
    );
    const get = async (path: string, port: number = ports.port) => {
      const response = await fetch(`http://127.0.0.1:${port}${path}`);
      return { status: response.status, body: await response.text() };
    };
    return { ...replica, running, ports, get };
  }

  const create = (name: string, text = 'one', labels?: Record<string, string>) =>
    env.client.create(Job, { metadata: { name, labels }, spec: { text } });
  const edit = (name: string, text: string) => env.client.patch(Job, name, { spec: { text } });
  const done = (name: string, status: Job['status'] = { text: 'one' }) =>
    eventually(async () => expect((await env.client.get(Job, name))?.status).toMatchObject(status));

  return { env, define, start, serve, create, edit, done };
}

/** The value of each series, by its name and labels as they are printed. */
export function parseMetrics(text: string) {
  const samples = text.split('\n').filter((line) => line && !line.startsWith('#'));
  return Object.fromEntries(
    samples.map((line) => [line.slice(0, line.lastIndexOf(' ')), Number(line.slice(line.lastIndexOf(' ')))]),
  );
}
