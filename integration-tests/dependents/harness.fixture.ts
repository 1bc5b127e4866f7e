import { EventEmitter, once } from 'node:events';
import { expect } from '@jest/globals';
import {
  conditionsSchema,
  defineResource,
  getCondition,
  KubernetesDependentResource,
  Operator,
  untypedResource,
} from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { z } from 'zod';
import { captureLog } from '../support/log.fixture.ts';

export const GROUP = 'dependents.steersman.dev';
export const FINALIZER = `apps.${GROUP}/finalizer`;
export const LABEL = 'steersman.dev/managed-by';

export const App = defineResource({
  group: GROUP,
  version: 'v1',
  kind: 'App',
  spec: z.object({
    value: z.string().default('one'),
    on: z.boolean().default(true),
    names: z.array(z.string()).default([]),
  }),
  status: z.object({ observedGeneration: z.int().optional(), conditions: conditionsSchema }),
});

/** Another project's kind, with a list that is atomic, one that is keyed, and a free-form object. */
export function foreignKind(kind) {
  const type = untypedResource({ apiVersion: `${GROUP}/v1`, kind });
  const text = { type: 'string' };
  const spec = {
    size: { type: 'integer', default: 1 },
    tags: { type: 'array', items: text },
    parts: {
      type: 'array',
      'x-kubernetes-list-type': 'map',
      'x-kubernetes-list-map-keys': ['name'],
      items: { type: 'object', required: ['name'], properties: { name: text, value: text } },
    },
    free: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
  };
  const openAPIV3Schema = { type: 'object', properties: { spec: { type: 'object', properties: spec } } };
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${type.plural}.${GROUP}` },
    spec: {
      group: GROUP,
      scope: 'Namespaced',
      names: { kind, plural: type.plural },
      versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema } }],
    },
  };
  return { type, crd };
}

/** A dependent whose ConfigMap has the dependent's name, and the primary's value. */
export const configMap = (name, options = {}) =>
  new KubernetesDependentResource(ConfigMap, {
    name,
    desired: (app) => ({ metadata: { name }, data: { value: app.spec.value } }),
    ...options,
  });

export const podTemplate = (container = {}, pod = {}) => ({
  metadata: { labels: { app: 'web' } },
  spec: { containers: [{ name: 'web', image: 'web:1', ...container }], ...pod },
});

export const workload = (container = {}, spec = {}) => ({
  spec: { selector: { matchLabels: { app: 'web' } }, template: podTemplate(container), ...spec },
});

/** Runs one operator for the App "app", behind a proxy that counts its requests. */
export function harnessFor(env) {
  const get = (type, target = 'app') => env.client.get(type, target);
  const tools = {
    get,
    create: (spec = {}, name = 'app') => env.client.create(App, { metadata: { name }, spec }),
    exists: (type, target = 'app') => waitFor(() => get(type, target)),
    gone: (type, target = 'app') =>
      waitFor(
        () => get(type, target),
        (object) => object === undefined,
      ),
    names: async (type) => (await env.client.list(type)).map(({ metadata }) => metadata.name),
    setFinalizers: (type, target, finalizers) => env.client.patch(type, target, { metadata: { finalizers } }),
    /** The `Ready` condition, once it speaks of the current generation with this reason. */
    ready: (reason = 'ReconcileSucceeded', name = 'app') =>
      eventually(async () => {
        const app = await get(App, name);
        const condition = getCondition(app, 'Ready');
        expect(condition).toMatchObject({ reason, observedGeneration: app.metadata.generation });
        return condition;
      }),
    change: async (spec, reason?) => {
      await env.client.patch(App, 'app', { spec });
      return tools.ready(reason);
    },
  };

  let ticks = 0;
  async function start(dependents, { reconciler = {}, workflow = {}, ...options } = {}) {
    const proxy = await env.startProxy();
    const log = captureLog();
    const ends = new EventEmitter();
    const runs = [];
    const record = (app, context, error?) => {
      runs.push({ app, error, triggers: context.triggers, result: context.workflow.result });
      ends.emit(`tick ${app.metadata.annotations?.tick}`);
    };
    const launch = (current) =>
      env.start(
        new Operator({ kubeConfig: proxy.kubeConfig, logger: log.logger }).register(
          {
            ...reconciler,
            async reconcile(app, context) {
              const control = await reconciler.reconcile?.(app, context);
              record(app, context);
              return control;
            },
            updateErrorStatus: record,
          },
          {
            resource: App,
            namespaces: [env.namespace],
            retry: { initialInterval: 50, maxInterval: 200 },
            workflow: current ? { dependents: current, ...workflow } : undefined,
            ...options,
          },
        ),
      );
    let operator = await launch(dependents);
    const rig = {
      proxy,
      log,
      runs,
      stop: () => operator.stop(),
      changeNamespaces: (namespaces) => operator.getRegisteredControllers()[0].changeNamespaces(namespaces),
      /** Starts a new operator, perhaps with the dependents of a later version. */
      async restart(next = dependents) {
        await operator.stop();
        operator = await launch(next);
      },
      /** Forces a run, and waits for it. */
      async run() {
        const tick = String(++ticks);
        const ended = once(ends, `tick ${tick}`);
        await env.client.patch(App, 'app', { metadata: { annotations: { tick } } });
        await ended;
        return runs.at(-1);
      },
      /** The writes that have been sent, as `<verb> <plural>/<name>`, but for those to primaries, their markers and events. */
      writes: () =>
        proxy
          .requests({ verb: 'write' })
          .filter(
            ({ resource, query }) => !['apps', 'podtemplates', 'events'].includes(resource) && !query.dryRun,
          )
          .map(({ verb, resource, name }) => `${verb} ${resource}/${name}`),
      /** Ten forced runs send no request at all, and a restart sends no write. */
      async expectSettled() {
        await rig.run();
        await rig.run();
        proxy.clearLog();
        for (let count = 0; count < 10; count++) await rig.run();
        expect(proxy.requests().map(({ verb, path }) => `${verb} ${path}`)).toEqual([]);
        await rig.restart();
        await rig.run();
        await rig.run();
        expect(proxy.requests({ verb: 'write' }).map(({ verb, path }) => `${verb} ${path}`)).toEqual([]);
      },
    };
    return rig;
  }
  return { ...tools, start };
}
