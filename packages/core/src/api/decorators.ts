// oxlint-disable-next-line import/no-unassigned-import -- it adds the metadata functions to Reflect
import 'reflect-metadata/lite';
import type { KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import type { ControllerOptions } from './options.ts';
import type { Reconciler } from './reconciler.ts';
import type { WorkflowOptions } from './workflow.ts';

const CONTROLLER = Symbol.for('steersman.controller');
const WORKFLOW = Symbol.for('steersman.workflow');

/**
 * A class decorator for reconcilers of `P`, or of `Primary`, which is `P` with its `uid` and `namespace` present.
 * Standard decorators pass a context as well, and legacy ones do not.
 */
export type ReconcilerDecorator<P extends KubernetesObject, Primary extends KubernetesObject = P> = (
  target: abstract new (...parameters: never[]) => Reconciler<P> | Reconciler<Primary>,
  context?: unknown,
) => void;

/**
 * Sets the options of a reconciler's controller. Those given to `register` override them.
 *
 * @example
 * ```ts
 * import { ControllerConfiguration, type Context, type PrimaryOf, type Reconciler } from '@steersman/core';
 * import { Pod } from '@steersman/core/kinds';
 *
 * @ControllerConfiguration({ resource: Pod, name: 'pod-logger', labelSelector: 'app=shop' })
 * class PodLogger implements Reconciler<PrimaryOf<typeof Pod>> {
 *   reconcile(pod: PrimaryOf<typeof Pod>, context: Context<PrimaryOf<typeof Pod>>) {
 *     context.log.info({ uid: pod.metadata.uid }, 'Saw a Pod');
 *   }
 * }
 * ```
 */
export function ControllerConfiguration<P extends KubernetesObject, Primary extends KubernetesObject = P>(
  options: ControllerOptions<P> & { resource: ResourceType<P, KubernetesObject, Primary> },
): ReconcilerDecorator<P, Primary> {
  return (target) => Reflect.defineMetadata(CONTROLLER, options, target);
}

/**
 * Gives a reconciler dependents, which are reconciled before each `reconcile` and removed before `cleanup`.
 *
 * @example
 * ```ts
 * import { KubernetesDependentResource, Workflow, type Reconciler } from '@steersman/core';
 * import { ConfigMap, Deployment, Service } from '@steersman/core/kinds';
 *
 * declare const settings: KubernetesDependentResource<ConfigMap, Service>;
 * declare const server: KubernetesDependentResource<Deployment, Service>;
 *
 * @Workflow({ dependents: [settings, { dependent: server, dependsOn: [settings] }] })
 * class ServiceReconciler implements Reconciler<Service> {
 *   reconcile() {}
 * }
 * ```
 */
export function Workflow<P extends KubernetesObject, const Rs extends readonly unknown[]>(
  options: WorkflowOptions<P, Rs>,
): ReconcilerDecorator<P> {
  return (target) => Reflect.defineMetadata(WORKFLOW, options, target);
}

/** What the decorators recorded on a reconciler's class, or on one that it extends. */
export function decoratedOptions<P extends KubernetesObject>(
  reconciler: Reconciler<P>,
): { controller: ControllerOptions<P> | undefined; workflow: WorkflowOptions<P> | undefined } {
  const target: object = reconciler.constructor ?? Object;
  return {
    controller: Reflect.getMetadata(CONTROLLER, target) as ControllerOptions<P> | undefined,
    workflow: Reflect.getMetadata(WORKFLOW, target) as WorkflowOptions<P> | undefined,
  };
}
