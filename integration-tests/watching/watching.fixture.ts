import { defineResource, Operator } from '@steersman/core';
import { eventually } from '@steersman/testing';
import { ConfigMap } from '@steersman/core/kinds';
import { expect } from '@jest/globals';
import * as z from 'zod';
import { captureLog } from '../support/log.fixture.ts';

const names = { group: 'watching.steersman.dev', version: 'v1' } as const;
const reference = z.object({
  name: z.string(),
  namespace: z.string().optional(),
  uid: z.string().optional(),
});
const spec = z.object({ refs: z.array(reference).default([]) });

export const App = defineResource({ ...names, kind: 'App', spec });
export const Fleet = defineResource({ ...names, kind: 'Fleet', scope: 'Cluster', spec });

export const nameOf = (object) => object.metadata.name;
export const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => [{ apiVersion, kind, name, uid }];

/** An operator whose runs are recorded. `look` says what a run expectToSee: by default, the names in the first source. */
export function watcher(
  env,
  sourcesOf,
  { look, kubeConfig = env.kubeConfig, ...options }: Record<string, any> = {},
) {
  const log = captureLog();
  const runs: { name: string; triggers: any[]; saw?: unknown }[] = [];
  let sources;
  const operator = new Operator({ kubeConfig, logger: log.logger }).register(
    {
      prepareEventSources: (context) => (sources = sourcesOf(context)),
      async reconcile(primary, context) {
        const run = { name: nameOf(primary), triggers: [...context.triggers] };
        try {
          const saw = look
            ? await look(primary, context)
            : context
                .getSecondaryResources(sources[0])
                .map(nameOf)
                .toSorted((a, b) => a.localeCompare(b));
          runs.push({ ...run, saw });
        } catch (error) {
          runs.push({ ...run, saw: (error as Error).message });
        }
      },
    },
    { resource: App, namespaces: [env.namespace], ...options },
  );
  const runsOf = (name) => runs.filter((run) => run.name === name);
  return {
    log,
    runs,
    runsOf,
    controller: operator.getRegisteredControllers()[0]!,
    start: () => operator.start(),
    stop: () => operator.stop(),
    /** Waits until the primary's latest run has seen this. */
    expectToSee: (name, saw) =>
      eventually(() => expect(runsOf(name).at(-1)?.saw).toEqual(saw), { timeout: '10s' }),
    /** The secondary events that have triggered the primary, such as `updated settings`. */
    eventsOf: (name) =>
      runsOf(name)
        .flatMap(({ triggers }) => triggers)
        .filter(({ reason }) => reason === 'secondary')
        .map(({ action, key }) => `${action} ${key?.split('/').at(-1)}`),
  };
}

/** Short ways to write the tests' objects. */
export function writers(env) {
  return {
    app: (name, refs: object[] = [], namespace?) =>
      env.client.create(App, { metadata: { name, namespace }, spec: { refs } }),
    map: (name, metadata = {}, data = {}) =>
      env.client.create(ConfigMap, { metadata: { name, ...metadata }, data }),
    change: (target, patch) => env.client.patch(ConfigMap, target, patch),
  };
}
