import {
  ControllerConfiguration,
  KubernetesDependentResource,
  TerminalError,
  Workflow,
  type Reconciler,
  type Reduced,
} from '@steersman/core';
import { Deployment, PodDisruptionBudget } from '@steersman/core/kinds';

/** On a Deployment: how many of its Pods may be evicted at a time, such as `1` or `25%`. */
export const MAX_UNAVAILABLE = 'samples.steersman.dev/max-unavailable';

// The pod template is most of a Deployment, and kubectl keeps a second copy of it in an annotation.
const transform = ({ metadata, spec }: Deployment) => ({
  metadata: { annotations: { [MAX_UNAVAILABLE]: metadata.annotations?.[MAX_UNAVAILABLE] } },
  spec: { selector: spec?.selector },
});
type Workload = Reduced<Deployment, typeof transform>;

const allowanceOf = ({ metadata }: Workload) => metadata.annotations?.[MAX_UNAVAILABLE]?.trim();

const budget = new KubernetesDependentResource(PodDisruptionBudget, {
  name: 'budget',
  desired(deployment: Workload) {
    const allowance = allowanceOf(deployment) ?? '';
    // No schema checks an annotation. A budget of 0 would keep every node from being drained.
    if (!/^([1-9]\d{0,5}|([1-9]\d?|100)%)$/.test(allowance))
      throw new TerminalError(`${MAX_UNAVAILABLE} must be a number above 0, or a share such as 25%.`);
    const maxUnavailable = allowance.endsWith('%') ? allowance : Number(allowance);
    return { spec: { selector: deployment.spec?.selector, maxUnavailable } };
  },
});

/** Gives each Deployment that asks for it a PodDisruptionBudget. */
@ControllerConfiguration({
  resource: Deployment,
  name: 'disruption-budgets',
  transform,
})
@Workflow({
  dependents: [
    {
      dependent: budget,
      reconcilePrecondition: (deployment: Workload) => allowanceOf(deployment) !== undefined,
    },
  ],
})
export class BudgetReconciler implements Reconciler<Workload> {
  /** The workflow does all the work. A Deployment's status belongs to Kubernetes. */
  reconcile() {}
}
