import { randomBytes } from 'node:crypto';
import {
  conditionsSchema,
  defineResource,
  Operator,
  type RegisterOptions,
  type ResourceOf,
} from '@steersman/core';
import type { TrialOperatorContext } from '@steersman/testing';
import * as z from 'zod';

export const App = defineResource({
  group: 'explore.steersman.dev',
  version: 'v1',
  kind: 'App',
  spec: z.object({ size: z.int().min(0).max(3), note: z.string().optional() }),
  status: z.object({
    id: z.string().optional(),
    phase: z.string().optional(),
    size: z.int().optional(),
    observedGeneration: z.int().optional(),
    conditions: conditionsSchema,
  }),
});
export type App = ResourceOf<typeof App>;

export type AppReconciler = Parameters<typeof Operator.prototype.register<App, []>>[0];

/** The `operator` option, for a reconciler that each process makes anew. */
export function operatorOf(make: () => AppReconciler, options: RegisterOptions<App> = {}) {
  return ({ kubeConfig, namespace }: TrialOperatorContext) =>
    new Operator({ kubeConfig }).register(make(), { resource: App, namespaces: [namespace], ...options });
}

/** The metadata of an object that the garbage collector deletes with the App. */
export function ownedBy({ metadata }: App, name?: string) {
  const owner = { apiVersion: App.apiVersion, kind: App.kind, name: metadata.name, uid: metadata.uid };
  return { name: name as string, ownerReferences: [{ ...owner, controller: true }] };
}

export interface Server {
  id: string;
  namespace: string;
  key: string;
  size?: number;
  password?: string;
}

/** A service outside the cluster, which chooses its own ids. A create with a known key returns the first result. */
export class Cloud {
  servers: Server[] = [];

  create(server: Omit<Server, 'id' | 'key'>, key = randomBytes(8).toString('hex')): Server {
    const known = this.servers.find((each) => each.key === key);
    if (known) return known;
    const created = { ...server, key, id: `srv-${randomBytes(8).toString('hex')}` };
    this.servers.push(created);
    return created;
  }

  delete(isDoomed: (server: Server) => boolean): void {
    this.servers = this.servers.filter((server) => !isDoomed(server));
  }

  readonly observe = ({ namespace }: { namespace: string }): Server[] =>
    this.servers.filter((server) => server.namespace === namespace);
}
