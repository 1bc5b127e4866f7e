import {
  DeleteControl,
  UpdateControl,
  type Cleaner,
  type KubernetesObject,
  type Logger,
  type Reconciler,
  type RecordedEvent,
  type ResourceType,
  type WorkflowContext,
} from '@steersman/core';
import { InMemoryCluster, runInMemory, type RunCircumstances } from '@steersman/core/tooling';
import { checkStubs, withStubs, type ClientStubs } from './stub-client.ts';

/** Options of {@link runReconcile} and {@link runCleanup}. */
export interface UnitRunOptions<P extends KubernetesObject> extends RunCircumstances<P> {
  /** What is in the cluster besides the primary. The reconciler's sources find them by their own selectors and mappers. */
  objects?: readonly KubernetesObject[];
  /** Answers for `context.client`. A call that has none fails the test, even if the reconciler catches the error. */
  client?: ClientStubs;
  /** Takes the log, which is dropped otherwise. */
  logger?: Logger;
}

/** What a run without a cluster has decided. */
export interface UnitRun<P extends KubernetesObject, Control> {
  /** What the reconciler returned, or the control that returning nothing stands for. */
  readonly control: Control;
  /** The run's copy of the primary, with its changes. */
  readonly primary: P;
  readonly events: readonly RecordedEvent[];
  /** Each dependent's result, as the reconciler saw it. */
  readonly workflow: Pick<WorkflowContext, 'result' | 'resultOf'>;
  /** The objects that Kubernetes dependents would create, in order: all, or those of one kind. */
  intended<T extends KubernetesObject = KubernetesObject>(type?: ResourceType<T>): T[];
}

/**
 * Runs the managed workflow and `reconcile` once, with no cluster. It rejects with whatever fails the run.
 *
 * @example
 * ```ts
 * import { type Reconciler } from '@steersman/core';
 * import { ConfigMap, Service } from '@steersman/core/kinds';
 * import { runReconcile, testObject } from '@steersman/testing';
 *
 * declare const reconciler: Reconciler<Service>;
 *
 * const run = await runReconcile(reconciler, testObject(Service, { metadata: { name: 'web' } }));
 * console.log(run.primary.status, run.intended(ConfigMap));
 * ```
 */
export function runReconcile<P extends KubernetesObject>(
  reconciler: Reconciler<P>,
  primary: P,
  options: UnitRunOptions<NoInfer<P>> = {},
): Promise<UnitRun<P, UpdateControl<P>>> {
  return run(reconciler, primary, options, async (dispatcher, context) => {
    return (await dispatcher.callReconcile(context)) ?? UpdateControl.noUpdate();
  });
}

/** Marks the primary for deletion and runs `cleanup` once, with no cluster. Its managed dependents count as gone. */
export async function runCleanup<P extends KubernetesObject>(
  reconciler: Reconciler<P> & Cleaner<P>,
  primary: P,
  options: UnitRunOptions<NoInfer<P>> = {},
): Promise<UnitRun<P, DeleteControl>> {
  const deletionTimestamp = (options.clock?.date() ?? new Date()).toISOString();
  const marked = { ...primary, metadata: { deletionTimestamp, ...primary.metadata } };
  return run(reconciler, marked, options, async (dispatcher, context) => {
    return (await dispatcher.callCleanup(context, undefined)).control ?? DeleteControl.defaultDelete();
  });
}

/** These methods of the client are given no kind. */
const POD_METHODS = new Set(['logs', 'exec', 'evict']);

async function run<P extends KubernetesObject, Control>(
  reconciler: Reconciler<P>,
  primary: P,
  options: UnitRunOptions<P>,
  call: Parameters<typeof runInMemory<P, Control>>[4],
): Promise<UnitRun<P, Control>> {
  const { objects = [], client: stubs = {}, logger, clock } = options;
  checkStubs(stubs);
  [primary, ...objects].forEach(checkWhole);

  /** Mistakes that an operator would survive, or a reconciler might catch, and that a test has to show. */
  const mistakes: unknown[] = [];
  const cluster = new InMemoryCluster({
    objects: [...objects, primary],
    namespace: primary.metadata.namespace ?? 'default',
    clock,
    log: loggerFor(logger, mistakes),
    wrapClient: (client) =>
      withStubs(client, (method, parameters) => {
        if (stubs[method]) return Reflect.apply(stubs[method], stubs, parameters);
        const error = new Error(
          `client.${method}(${POD_METHODS.has(method) ? '' : parameters[0].kind}) was called, and this run has no cluster. Give the test a stub: { client: { ${method}: … } }.`,
        );
        mistakes.push(error);
        throw error;
      }),
  });
  const { control, context } = await runInMemory(cluster, reconciler, primary, options, call);
  if (mistakes.length > 0) throw mistakes[0];
  return {
    control,
    primary: context.getPrimaryResource(),
    workflow: context.workflow,
    events: cluster.events,
    intended: <T extends KubernetesObject>(type?: ResourceType<T>) =>
      cluster.applied.filter(
        ({ apiVersion, kind }) => !type || (apiVersion === type.apiVersion && kind === type.kind),
      ) as T[],
  };
}

function checkWhole(object: Partial<KubernetesObject> | undefined): void {
  if (object?.apiVersion && object.kind && object.metadata?.name && object.metadata.uid) return;
  throw new TypeError(
    'Each object needs its apiVersion, kind, name and UID. Make it with testObject(type, manifest).',
  );
}

/** The framework logs a mapper, filter or indexer that throws, and goes on. A test has to fail over it. */
function loggerFor(logger: Logger | undefined, mistakes: unknown[], isOfSource = false): Logger {
  const method =
    (level: 'debug' | 'info' | 'warn' | 'error') => (first: object | string, message?: string) => {
      if (level === 'error' && isOfSource && typeof first === 'object' && 'err' in first)
        mistakes.push(new Error(`${message}: ${(first.err as Error).message}`, { cause: first.err }));
      if (typeof first === 'string') logger?.[level](first);
      else logger?.[level](first, message ?? '');
    };
  return {
    debug: method('debug'),
    info: method('info'),
    warn: method('warn'),
    error: method('error'),
    child: (fields) => loggerFor(logger?.child(fields), mistakes, isOfSource || 'source' in fields),
  };
}
