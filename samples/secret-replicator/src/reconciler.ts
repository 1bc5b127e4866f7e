import {
  ControllerConfiguration,
  ErrorStatusUpdateControl,
  isMarkedForDeletion,
  KubernetesBulkDependentResource,
  setCondition,
  UpdateControl,
  Workflow,
  type Context,
  type Reconciler,
} from '@steersman/core';
import { Namespace, Secret } from '@steersman/core/kinds';
import { CONSENT_LABEL, SecretReplication } from './secret-replication.ts';

/** The Secret, if it may be copied. Reading it is enough for the replication to run again when it changes. */
async function sourceOf({ spec }: SecretReplication, context: Context<SecretReplication>) {
  const secret = await context.get(Secret, spec.source);
  const consents = secret?.metadata.labels?.[CONSENT_LABEL] === 'true';
  // A token is an account's identity, and Kubernetes would delete or refill its copies.
  return consents && secret.type !== 'kubernetes.io/service-account-token' ? secret : undefined;
}

/** A dependent never changes or deletes an object that is not its own, so a Secret that has the name is safe. */
const copies = new KubernetesBulkDependentResource(Secret, {
  name: 'copies',
  // A Secret's type is immutable, and the source may come back with another.
  onImmutableChange: 'recreate',
  async desired(replication: SecretReplication, context) {
    const { spec } = replication;
    const secret = await sourceOf(replication, context);
    if (!secret) return [];
    const namespaces = await context.list(Namespace, { labelSelector: spec.namespaceSelector });
    return namespaces
      .filter((each) => each.metadata.name !== spec.source.namespace && !isMarkedForDeletion(each))
      .map((each) => ({
        // No labels, so a copy does not consent to being copied on.
        metadata: { name: spec.source.name, namespace: each.metadata.name },
        type: secret.type,
        data: secret.data,
      }));
  },
});

/** Keeps a copy of a Secret in each selected namespace, and nowhere else. */
@ControllerConfiguration({
  resource: SecretReplication,
  // The dependent brings the rights for Secrets.
  permissions: [{ resource: Namespace, verbs: ['list', 'watch'] }],
})
@Workflow({ dependents: [copies] })
export class SecretReplicationReconciler implements Reconciler<SecretReplication> {
  async reconcile(replication: SecretReplication, context: Context<SecretReplication>) {
    this.#countCopies(replication, context);
    if (!(await sourceOf(replication, context))) {
      setCondition(replication, {
        type: 'Ready',
        status: false,
        reason: 'SourceUnavailable',
        message: `The source must exist, have the label ${CONSENT_LABEL}=true, and be no service account token.`,
      });
    }
    return UpdateControl.patchStatus(replication);
  }

  /** One namespace's failure skips `reconcile`, while the others still get their copies. */
  updateErrorStatus(replication: SecretReplication, context: Context<SecretReplication>) {
    this.#countCopies(replication, context);
    return ErrorStatusUpdateControl.patchStatus(replication);
  }

  #countCopies(replication: SecretReplication, context: Context<SecretReplication>) {
    replication.status = { ...replication.status, copies: context.getSecondaryResources(copies).length };
  }
}
