import {
  DeleteControl,
  UpdateControl,
  type Cleaner,
  type Context,
  type KubernetesObject,
  type Logger,
  type Reconciler,
  type RecordedEvent,
  type ResourceType,
  type WorkflowContext,
} from '@steersman/core';
import { GivenObjects, jsonCopy, runOffline, type RunCircumstances } from '@steersman/core/tooling';
import { checkStubs, stubClient, type ClientStubs } from './stub-client.ts';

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

/** Runs the managed workflow and `reconcile` once, with no cluster. It rejects with whatever fails the run. */
export function runReconcile<P extends KubernetesObject>(
  reconciler: Reconciler<P>,
  primary: P,
  options: UnitRunOptions<NoInfer<P>> = {},
): Promise<UnitRun<P, UpdateControl<P>>> {
  return run(reconciler, primary, options, async (context) => {
    const returned = await reconciler.reconcile(context.getPrimaryResource(), context);
    return controlOf<UpdateControl<P>>(returned, UpdateControl.noUpdate());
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
  return run(reconciler, marked, options, async (context) => {
    const returned = await reconciler.cleanup(context.getPrimaryResource(), context);
    return controlOf(returned, DeleteControl.defaultDelete());
  });
}

function controlOf<C extends object>(returned: unknown, byDefault: C): C {
  const control = returned ?? byDefault;
  if (control instanceof byDefault.constructor) return control as C;
  throw new TypeError(`The reconciler must return its ${byDefault.constructor.name}, or nothing.`);
}

async function run<P extends KubernetesObject, Control>(
  reconciler: Reconciler<P>,
  primary: P,
  options: UnitRunOptions<P>,
  work: (context: Context<P>) => Promise<Control>,
): Promise<UnitRun<P, Control>> {
  const { objects = [], client: stubs = {}, logger } = options;
  checkStubs(stubs);
  [primary, ...objects].forEach(checkWhole);
  const given = new GivenObjects(primary.metadata.namespace ?? 'default');
  for (const object of objects) given.add(jsonCopy(object));

  const events: RecordedEvent[] = [];
  const intended: KubernetesObject[] = [];
  /** Mistakes that an operator would survive, or a reconciler might catch, and that a test has to show. */
  const mistakes: unknown[] = [];
  const store = (type: ResourceType, body: KubernetesObject): KubernetesObject => {
    const object = jsonCopy({ ...body, metadata: { ...body.metadata, resourceVersion: undefined } });
    intended.push(object);
    return given.add(actualOf(object, given.find(type, object.metadata)));
  };
  const client = stubClient((method, call) => {
    const [type] = call;
    if (stubs[method]) return Reflect.apply(stubs[method], stubs, call);
    const error = new Error(
      `client.${method}(${type.kind}) was called, and this run has no cluster. Give the test a stub: { client: { ${method}: … } }.`,
    );
    mistakes.push(error);
    throw error;
  }, store);
  const log = loggerFor(logger, mistakes);
  const recordEvent = (event: RecordedEvent): void => void events.push({ type: 'Normal', ...event });

  const result = await runOffline(
    reconciler,
    primary,
    options,
    { given, client, log, recordEvent },
    async (context) => ({
      control: await work(context),
      primary: context.getPrimaryResource(),
      workflow: context.workflow,
      events,
      intended: <T extends KubernetesObject>(type?: ResourceType<T>) =>
        intended.filter(
          ({ apiVersion, kind }) => !type || (apiVersion === type.apiVersion && kind === type.kind),
        ) as T[],
    }),
  );
  if (mistakes.length > 0) throw mistakes[0];
  return result;
}

/** A dependent's object as the run finds it: the given one if there is one, stamped as the dependent's own. */
function actualOf(intended: KubernetesObject, given: KubernetesObject | undefined): KubernetesObject {
  const { metadata } = intended;
  return {
    ...(given ?? intended),
    metadata: {
      uid: `uid-of-${intended.kind}-${metadata.namespace}-${metadata.name}`,
      generation: 1,
      ...given?.metadata,
      ...metadata,
      labels: { ...given?.metadata.labels, ...metadata.labels },
      annotations: { ...given?.metadata.annotations, ...metadata.annotations },
    },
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
