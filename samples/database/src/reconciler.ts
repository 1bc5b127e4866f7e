import {
  ControllerConfiguration,
  isReady,
  UpdateControl,
  Workflow,
  type Context,
  type Reconciler,
} from '@steersman/core';
import { Pod, type Job } from '@steersman/core/kinds';
import { Database, MEMBER_LABEL } from './database.ts';
import { backups, budget, claims, credentials, pods, service } from './dependents.ts';
import { ensureLeader } from './failover.ts';

/** A backup that is running does not make the Database unready, but one that has failed does. */
function hasNotFailed(jobs: Job[]) {
  const readiness = isReady(jobs);
  return readiness.failed ? readiness : true;
}

/** Runs each Database. */
@ControllerConfiguration({
  resource: Database,
  permissions: [{ resource: Pod, subresource: 'exec', verbs: ['create'] }],
})
@Workflow({
  explicitInvocation: true,
  dependents: [
    credentials,
    service,
    budget,
    { dependent: claims, readyPostcondition: isReady },
    { dependent: pods, readyPostcondition: isReady },
    { dependent: backups, dependsOn: [credentials], readyPostcondition: hasNotFailed },
  ],
})
export class DatabaseReconciler implements Reconciler<Database> {
  async reconcile(database: Database, context: Context<Database>) {
    // Failover comes first: no dependent's error can then hold it up, and the Service follows in the same run.
    const recorded = context.getSecondaryResource(service)?.spec?.selector?.[MEMBER_LABEL] || undefined;
    const leader = await ensureLeader(database, context.getSecondaryResources(pods), recorded, context);
    database.status = { ...database.status, leader };
    await context.workflow.reconcile();
    return UpdateControl.patchStatus(database);
  }
}
