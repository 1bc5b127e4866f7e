import type { Context } from '../../api/context.ts';
import type { DependentResource } from '../../api/dependent.ts';
import type {
  DependentResult,
  ManagedWorkflow,
  WorkflowContext,
  WorkflowResult,
} from '../../api/workflow.ts';
import { ConfigurationError } from '../../util/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';

/** The workflows of one run: it invokes the managed one, and gathers the results of all. */
export class RunWorkflow<P extends KubernetesObject> implements WorkflowContext {
  readonly results = new Map<object, DependentResult>();
  result: WorkflowResult | undefined;
  readonly #managed: ManagedWorkflow<P> | undefined;
  readonly #context: Context<P>;
  /** A primary that is marked or gone must not get new dependents. */
  readonly #isLeaving: boolean;

  constructor(
    { workflow }: { workflow: ManagedWorkflow<P> | undefined },
    context: Context<P>,
    isLeaving: boolean,
  ) {
    this.#managed = workflow;
    this.#context = context;
    this.#isLeaving = isLeaving;
  }

  resultOf<R, Q extends KubernetesObject>(
    dependent: DependentResource<R, Q>,
  ): DependentResult<R> | undefined {
    return this.results.get(dependent) as DependentResult<R> | undefined;
  }

  async reconcile(): Promise<WorkflowResult> {
    const managed = this.#explicit('reconcile');
    if (this.#isLeaving) return { dependents: [], isComplete: true, error: undefined };
    return this.invoke(managed, 'reconcile');
  }

  async cleanup(): Promise<WorkflowResult> {
    return this.invoke(this.#explicit('cleanup'), 'cleanup');
  }

  /** Runs the managed workflow, and throws its errors unless the reconciler has asked to handle them. */
  async invoke(managed: ManagedWorkflow<P>, phase: 'reconcile' | 'cleanup'): Promise<WorkflowResult> {
    const result = (this.result = await managed[phase](this.#context.getPrimaryResource(), this.#context));
    if (result.error && !managed.handleExceptionsInReconciler) throw result.error;
    return result;
  }

  #explicit(method: string): ManagedWorkflow<P> {
    if (this.#managed?.explicitInvocation) return this.#managed;
    throw new ConfigurationError(
      `context.workflow.${method}() needs a workflow with "explicitInvocation: true".`,
    );
  }
}
