import { describe, expect, test } from '@jest/globals';
import {
  crdPresent,
  createWorkflow,
  DeleteControl,
  isDeleted,
  isReady,
  KubernetesDependentResource,
  Operator,
  WorkflowError,
} from '@steersman/core';
import {
  ConfigMap,
  CustomResourceDefinition,
  DaemonSet,
  Deployment,
  Job,
  PersistentVolumeClaim,
  Secret,
  StatefulSet,
} from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import {
  App,
  configMap,
  FINALIZER,
  foreignKind,
  harnessFor,
  podTemplate,
  workload,
} from './harness.fixture.ts';

const env = useTestCluster({ crds: [App] });
const { start, create, change, ready, get, exists, gone, names, setFinalizers } = harnessFor(env);

const isOn = (app) => app.spec.on;
const explicit = (name) => configMap(name, { garbageCollected: false });
const failing = (name, thrown = new Error('broken')) =>
  configMap(name, { desired: () => Promise.reject(thrown) });
const statesOf = ({ dependents }) => Object.fromEntries(dependents.map(({ name, state }) => [name, state]));

describe('reconciling', () => {
  test('runs after initContext and before reconcile, and hands results on', async () => {
    const first = configMap('first', {
      desired: (_, { locals }) => ({ data: { from: locals.get('from') } }),
    });
    const second = new KubernetesDependentResource(Secret, {
      desired: (_, { workflow }) => ({ stringData: workflow.resultOf(first).resource.data }),
    });
    let result;
    const readyPostcondition = ({ data }) => ({ met: true, detail: atob(data.from) });
    await start([{ dependent: second, dependsOn: [first], readyPostcondition }, first], {
      reconciler: {
        initContext: (_, { locals }) => void locals.set('from', 'init'),
        reconcile: (_, { workflow }) => {
          result = workflow.resultOf(second);
        },
      },
    });
    await create();
    await ready();
    expect(result).toMatchObject({
      state: 'ready',
      operation: 'created',
      resource: { kind: 'Secret' },
      conditions: { readyPostcondition: { met: true, detail: 'init' } },
    });
  });

  test('waits for workloads to be ready, says so in Ready, and still calls reconcile', async () => {
    const specs = new Map([
      [Deployment, workload()],
      [StatefulSet, workload()],
      [DaemonSet, workload()],
      [Job, { spec: { template: podTemplate({}, { restartPolicy: 'Never' }) } }],
      [
        PersistentVolumeClaim,
        { spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } } },
      ],
    ]);
    const workloads = [...specs].map(
      ([type, spec]) => new KubernetesDependentResource(type, { desired: () => spec }),
    );
    const rig = await start([
      ...workloads.map((dependent) => ({ dependent, readyPostcondition: isReady })),
      { dependent: configMap('last'), dependsOn: workloads },
    ]);
    await create();
    const { status, message } = await ready('WaitingForDependents');
    expect(status).toBe('False');
    expect(message).toMatch(
      /^DaemonSet: .*; Deployment: .*; Job: .*Claim: it is not bound yet; StatefulSet: /,
    );
    expect(statesOf(rig.runs[0].result)).toMatchObject({ Job: 'waiting', last: 'blocked' });
    expect(await names(ConfigMap)).toEqual([]);

    for (const type of specs.keys())
      await env.cluster.markReady(type, { name: 'app', namespace: env.namespace });
    await ready();
    expect(await names(ConfigMap)).toEqual(['last']);
    expect(rig.log.problems()).toEqual([]);
  });

  test('deletes an unwanted branch leaves first, waiting for each postcondition', async () => {
    const [parent, child] = [configMap('parent'), configMap('child')];
    await start([
      { dependent: parent, reconcilePrecondition: isOn },
      { dependent: child, dependsOn: [parent], deletePostcondition: isDeleted },
    ]);
    await create();
    await ready();
    await setFinalizers(ConfigMap, 'child', ['example.com/hold']);
    expect((await change({ on: false }, 'WaitingForDependents')).message).toMatch(/^child: .*being deleted$/);
    expect(await names(ConfigMap)).toEqual(['child', 'parent']);
    await setFinalizers(ConfigMap, 'child', null);
    await gone(ConfigMap, 'parent');
  });

  test('gathers what dependents and conditions throw, skips reconcile, and retries', async () => {
    let isBroken = true;
    let reconciles = 0;
    const condition = () => {
      // oxlint-disable-next-line typescript/only-throw-error -- users' code may throw anything
      if (isBroken) throw 'text';
      return true;
    };
    const rig = await start(
      [
        configMap('healthy'),
        { dependent: configMap('a'), activationCondition: condition },
        { dependent: configMap('b'), reconcilePrecondition: condition },
        { dependent: configMap('c'), readyPostcondition: condition },
      ],
      {
        reconciler: {
          reconcile: () => {
            reconciles++;
          },
        },
      },
    );
    await create();
    expect((await ready('ReconcileFailed')).message).toBe('a: text; b: text; c: text');
    expect(rig.runs[0].error).toBeInstanceOf(WorkflowError);
    expect([...rig.runs[0].error.byDependent.keys()]).toEqual(['a', 'b', 'c']);
    expect(reconciles).toBe(0);
    expect(await names(ConfigMap)).toEqual(['c', 'healthy']);
    isBroken = false;
    await ready();
  });
});

describe('handleExceptionsInReconciler', () => {
  const workflow = { handleExceptionsInReconciler: true };

  test('hands the errors to reconcile, and does not retry', async () => {
    const rig = await start([failing('a')], { workflow, retry: { initialInterval: 1 } });
    await create();
    expect((await ready('ReconcileFailed')).message).toBe('a: broken');
    await rig.run();
    expect(rig.runs).toMatchObject([
      { error: undefined, result: { isComplete: false, error: { message: 'a: broken' } } },
      { error: undefined },
    ]);
  });

  test('keeps the finalizer after a failed delete', async () => {
    const errors = [];
    const cleanup = (_, context) => {
      errors.push(context.workflow.result.error);
    };
    const rig = await start([explicit('a')], { workflow, reconciler: { cleanup } });
    await create();
    await ready();
    const refusal = rig.proxy.respond({ verb: 'delete' }, { status: 403, message: 'refused' });
    await env.client.delete(App, 'app');
    await ready('CleanupFailed');
    expect(errors[0].message).toContain('refused');
    refusal.remove();
    await gone(App);
    expect(await names(ConfigMap)).toEqual([]);
  });
});

describe('explicitInvocation', () => {
  const workflow = { explicitInvocation: true };
  const reconcile = async (app, context) => {
    if (app.spec.on) await context.workflow.reconcile();
  };

  test('runs only when asked, and cleans up by itself without a Cleaner', async () => {
    await start([explicit('a')], { workflow, reconciler: { reconcile } });
    await create({ on: false });
    await ready();
    expect(await names(ConfigMap)).toEqual([]);
    await change({ on: true });
    expect(await names(ConfigMap)).toEqual(['a']);
    await env.client.delete(App, 'app');
    await gone(App);
    expect(await names(ConfigMap)).toEqual([]);
  });

  test('leaves the cleanup and the finalizer to a Cleaner', async () => {
    const cleanup = async (app, context) =>
      !app.spec.on && (await context.workflow.cleanup()).isComplete
        ? DeleteControl.defaultDelete()
        : DeleteControl.noFinalizerRemoval();
    await start([explicit('a')], { workflow, reconciler: { reconcile, cleanup } });
    await create();
    await ready();
    await env.client.delete(App, 'app');
    await ready('CleanupPending');
    expect(await names(ConfigMap)).toEqual(['a']);
    await env.client.patch(App, 'app', { spec: { on: false } });
    await gone(App);
    expect(await names(ConfigMap)).toEqual([]);
  });

  test('is needed to invoke the workflow', async () => {
    await start([configMap('a')], { reconciler: { reconcile } });
    await create();
    expect((await ready('ReconcileFailed')).message).toContain('"explicitInvocation: true"');
  });
});

describe('activation', () => {
  test('watches a kind for as long as any primary needs it, and leaves what was made', async () => {
    const secret = new KubernetesDependentResource(Secret, { desired: () => ({}) });
    const rig = await start([{ dependent: secret, activationCondition: isOn }]);
    await create({ on: false });
    await ready();
    expect(rig.proxy.count({ resource: Secret })).toBe(0);

    await create({}, 'other');
    await change({ on: true });
    await change({ on: false });
    await ready('ReconcileSucceeded', 'other');
    await env.client.delete(Secret, 'other');
    await exists(Secret, 'other');
    expect(rig.proxy.count({ verb: 'watch', resource: Secret })).toBe(1);

    await env.client.delete(App, 'other');
    await eventually(() => expect(rig.proxy.openWatches({ resource: Secret })).toBe(0));
    expect(await get(Secret)).toBeDefined();
  });

  test('gives no object, and no error, for the kind of an inactive dependent', async () => {
    const seen = [];
    const reconcile = (_, context) =>
      void seen.push(context.getSecondaryResource(ConfigMap), context.getSecondaryResources(ConfigMap));
    await start([{ dependent: configMap('a'), activationCondition: isOn }], { reconciler: { reconcile } });
    await create({ on: false });
    await ready();
    expect(seen).toEqual([undefined, []]);
  });

  test('starts the watch for a cleanup too, when that is the first run after a restart', async () => {
    const rig = await start([{ dependent: explicit('a'), activationCondition: isOn }]);
    await create();
    await ready();
    await rig.stop();
    await env.client.delete(App, 'app');
    await rig.restart();
    await gone(App);
    expect([await names(ConfigMap), rig.log.problems()]).toEqual([[], []]);
  });

  test.each([
    ['Addon', crdPresent],
    ['WrappedAddon', (type) => (app, context) => crdPresent(type)(app, context)],
  ])('notices the CRD of %s whenever it arrives or goes', async (kind, isServed) => {
    const { type: Addon, crd } = foreignKind(kind);
    const addon = new KubernetesDependentResource(Addon, { desired: () => ({ spec: { size: 2 } }) });
    const rig = await start([{ dependent: addon, activationCondition: isServed(Addon) }]);
    await create();
    await ready();
    expect(rig.runs[0].result.dependents[0]).toMatchObject({
      state: 'inactive',
      message: expect.stringContaining('does not serve'),
    });

    await env.cluster.installCrds(crd);
    expect((await exists(Addon)).spec.size).toBe(2);
    await env.client.delete(CustomResourceDefinition, crd.metadata.name);
    await waitFor(() => rig.runs.at(-1).result.dependents[0].state === 'inactive');
    await eventually(() => expect(rig.proxy.openWatches({ resource: Addon })).toBe(0));
  });
});

describe('standalone use', () => {
  test('keeps and deletes a dependent from reconcile, with no finalizer', async () => {
    const dependent = explicit('a');
    const reconcile = async (app, context) => {
      await (app.spec.on ? dependent.reconcile(app, context) : dependent.delete(app, context));
    };
    const rig = await start(undefined, { reconciler: { reconcile } });
    await create();
    await ready();
    await env.client.delete(ConfigMap, 'a');
    await exists(ConfigMap, 'a');
    await rig.expectSettled();
    expect((await get(App)).metadata.finalizers).toBeUndefined();
    await change({ on: false });
    expect(await names(ConfigMap)).toEqual([]);
  });

  test('runs a workflow from reconcile and cleanup, and reports it in Ready', async () => {
    const [parent, child] = [explicit('parent'), explicit('child')];
    const workflow = createWorkflow({
      dependents: [
        { dependent: parent, readyPostcondition: (_, app) => ({ met: app.spec.on, message: 'it is off' }) },
        { dependent: child, dependsOn: [parent] },
      ],
    });
    const rig = await start(undefined, {
      reconciler: {
        prepareEventSources: () => [workflow],
        reconcile: async (app, context) => {
          await workflow.reconcile(app, context);
        },
        cleanup: async (app, context) => {
          await workflow.cleanup(app, context);
        },
      },
    });
    expect(rig.proxy.count({ verb: 'list', resource: ConfigMap })).toBe(1);
    await create({ on: false });
    expect((await ready('WaitingForDependents')).message).toBe('parent: it is off');
    await change({ on: true });
    rig.proxy.clearLog();
    await env.client.delete(App, 'app');
    await gone(App);
    expect(rig.writes()).toEqual(['delete configmaps/child', 'delete configmaps/parent']);
  });

  test("gives the finalizer to a dependent of the user's own that can be deleted", async () => {
    const calls = [];
    const custom = {
      name: 'custom',
      reconcile: () => ({ operation: 'unchanged' }),
      delete: (app) => void calls.push(app.metadata.name),
    };
    await start([custom]);
    await create();
    await ready();
    expect((await get(App)).metadata.finalizers).toEqual([FINALIZER]);
    await env.client.delete(App, 'app');
    await gone(App);
    expect(calls).toEqual(['app']);
  });
});

describe('register', () => {
  const [a, b, c] = ['a', 'b', 'c'].map((name) => configMap(name));
  const node = (dependent, ...dependsOn) => ({ dependent, dependsOn });
  test.each([
    ['a cycle', [node(a, b), node(b, c), node(c, b)], 'cycle: "b" -> "c" -> "b"'],
    [
      'an unknown reference',
      [node(a, b)],
      '"a" -> "b": dependsOn names a dependent that is not in the workflow',
    ],
    ['a name used twice', [a, configMap('a')], 'two dependents named "a"'],
    ['a name in dependsOn', [a, node(b, 'a')], 'must be a dependent'],
    ['a misspelt condition', [{ dependent: a, readyPostCondition: isReady }], 'readyPostCondition'],
  ])('refuses %s', (_, dependents, message) => {
    const operator = new Operator({ kubeConfig: env.kubeConfig });
    expect(() => operator.register({ reconcile() {} }, { resource: App, workflow: { dependents } })).toThrow(
      message,
    );
  });
});
