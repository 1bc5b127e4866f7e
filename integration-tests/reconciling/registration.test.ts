import { describe, expect, test } from '@jest/globals';
import * as core from '@steersman/core';
import {
  ConfigurationError,
  ControllerConfiguration,
  defineResource,
  KubernetesDependentResource,
  Operator,
} from '@steersman/core';
import { ConfigMap, Namespace } from '@steersman/core/kinds';
import { transformSync } from 'esbuild';
import { runInThisContext } from 'node:vm';
import { captureLog } from '../support/log.fixture.ts';

const names = { group: 'example.com', kind: 'Site' };
const resource = defineResource({ ...names, version: 'v1' });
const reconciler = { reconcile() {} };
const cleaner = { ...reconciler, cleanup() {} };
const allEvents = { resource, triggerReconcilerOnAllEvents: true };

const operator = (options = {}) => new Operator({ logger: captureLog().logger, ...options });
const configurationOf = (instance, options = {}) =>
  operator({ concurrency: 5, timeout: 5 }).register(instance, options).getRegisteredControllers()[0]!
    .configuration;

describe('decorators', () => {
  const source = `(({ ControllerConfiguration, Workflow }, resource, dependents) => {
    @ControllerConfiguration({ resource, concurrency: 7 })
    @Workflow({ dependents })
    class Decorated { reconcile() {} }
    return new Decorated();
  })`;

  test.each([
    ['standard', false],
    ['legacy', true],
  ])('%s ones record the options and the workflow', (_, experimentalDecorators) => {
    const tsconfigRaw = { compilerOptions: { experimentalDecorators } };
    const { code } = transformSync(source, { loader: 'ts', target: 'es2023', tsconfigRaw });
    const create = runInThisContext(`(code) => eval(code)`)(code);
    expect(configurationOf(create(core, resource, []))).toMatchObject({
      name: 'sites.v1.example.com',
      concurrency: 7,
    });
    expect(() => configurationOf(create(core, resource, ['no dependent']))).toThrow(ConfigurationError);
  });

  test("they override the operator's options, give way to those of register, and are inherited", () => {
    @ControllerConfiguration({ resource, concurrency: 7, labelSelector: 'a=b' })
    class Base {
      reconcile() {}
    }
    class Derived extends Base {}
    expect(configurationOf(new Derived(), { labelSelector: 'c=d' })).toMatchObject({
      timeout: 5,
      concurrency: 7,
      labelSelector: 'c=d',
    });
  });
});

test.each([
  [{ resource: undefined }, 'no "resource" option'],
  [{ resource: 'Site' }, 'option "resource": must be a resource type'],
  [{ resource: ConfigMap }, 'option "name" is required'],
  [{ resource: ConfigMap, name: 'copier', manageStatus: true }, 'option "manageStatus"'],
  [{ name: 'My Controller' }, 'option "name"'],
  [{ namespace: 'team-a' }, /unknown option "namespace".* namespaces,/],
  [{ namespaces: 'team-a' }, 'option "namespaces"'],
  [{ namespaces: [] }, 'option "namespaces"'],
  [{ labelSelector: 'a in (b' }, 'option "labelSelector"'],
  [{ labelSelector: { a: 'b' } }, 'option "labelSelector"'],
  [{ fieldSelector: 'metadata.name' }, 'option "fieldSelector"'],
  [{ finalizerName: 'cleanup' }, 'option "finalizerName"'],
  [{ fieldManager: '' }, 'option "fieldManager"'],
  [{ concurrency: 0 }, 'option "concurrency"'],
  [{ timeout: '5 minutes' }, 'option "timeout": "5 minutes" is not a duration'],
  [{ maxReconciliationInterval: Number.NaN }, 'option "maxReconciliationInterval"'],
  [{ retry: { maxAttempt: 3 } }, 'option "retry": unknown option "maxAttempt"'],
  [{ retry: { intervalMultiplier: 0.5 } }, 'option "retry.intervalMultiplier"'],
  [{ retry: { initialInterval: 0 } }, 'option "retry.initialInterval"'],
  [{ retry: { initialInterval: '10m' } }, 'is longer than "retry.maxInterval"'],
  [{ rateLimit: { within: '1s' } }, 'option "rateLimit.maxReconciliations"'],
  [{ onUpdateFilter: true }, 'option "onUpdateFilter": must be a function'],
  [{ onDeleteFilter() {} }, 'unknown option "onDeleteFilter"'],
  [{ triggerReconcilerOnAllEvents: 'true' }, 'option "triggerReconcilerOnAllEvents"'],
])('register refuses %j', (options: object, message) => {
  const register = () => operator().register(reconciler, { resource, ...options });
  expect(register).toThrow(ConfigurationError);
  expect(register).toThrow(message);
});

test('register refuses a class, and an object without reconcile', () => {
  expect(() => configurationOf(class {}, { resource })).toThrow('Pass an instance');
  expect(() => configurationOf({}, { resource })).toThrow('a reconcile() method');
});

describe('two controllers', () => {
  const nextVersion = defineResource({ ...names, version: 'v2' });
  test.each([
    ['a name', reconciler, { resource }, 'Two controllers are named'],
    ['a finalizer', cleaner, { resource, name: 'second' }, 'would share the finalizer'],
    ['a finalizer across versions', cleaner, { resource: nextVersion }, 'would share the finalizer'],
    [
      'a finalizer that one manages by hand',
      reconciler,
      { ...allEvents, name: 'second' },
      'would share the finalizer',
    ],
    ['the status', reconciler, { resource, name: 'second', manageStatus: true }, 'both manage the status'],
  ])('cannot share %s', (_, second, options, message) => {
    const first = operator().register(cleaner, { resource, manageStatus: true });
    expect(() => first.register(second, options)).toThrow(message);
    expect(first.getRegisteredControllers().map((controller) => Object.keys(controller))).toEqual([
      ['configuration', 'namespaces', 'changeNamespaces', 'reconcileAll'],
    ]);
  });
});

test('all-events mode excludes a Cleaner and a dependent that needs the finalizer, but no other workflow', () => {
  const withDependent = (kind) => ({
    ...allEvents,
    workflow: { dependents: [new KubernetesDependentResource(kind, { desired: () => ({}) })] },
  });
  expect(() => configurationOf(cleaner, allEvents)).toThrow('A cleanup() method needs a managed finalizer');
  expect(() => configurationOf(reconciler, withDependent(Namespace))).toThrow('needs a managed finalizer');
  expect(configurationOf(reconciler, withDependent(ConfigMap)).triggerReconcilerOnAllEvents).toBe(true);
});
