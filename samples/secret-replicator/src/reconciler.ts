import {
  ControllerConfiguration,
  ErrorStatusUpdateControl,
  isMarkedForDeletion,
  KubernetesBulkDependentResource,
  Mappers,
  matchesLabelSelector,
  ReadOnlyBulkDependentResource,
  ReadOnlyDependentResource,
  setCondition,
  UpdateControl,
  Workflow,
  type Context,
  type Reconciler,
} from '@steersman/core';
import { Namespace, Secret } from '@steersman/core/kinds';
import { CONSENT_LABEL, SecretReplication } from './secret-replication.ts';

const source = new ReadOnlyDependentResource(Secret, {
  name: 'source',
  labelSelector: `${CONSENT_LABEL}=true`,
  // A token is an account's identity, and Kubernetes would delete or refill its copies.
  fieldSelector: 'type!=kubernetes.io/service-account-token',
  primaryToSecondaryMapper: ({ spec }: SecretReplication) => spec.source,
});

const namespaces = new ReadOnlyBulkDependentResource(Namespace, {
  name: 'namespaces',
  metadataOnly: true,
  secondaryToPrimaryMapper: Mappers.toAllPrimaries(),
});

/** A dependent never changes or deletes an object that is not its own, so a Secret that has the name is safe. */
const copies = new KubernetesBulkDependentResource(Secret, {
  name: 'copies',
  // A Secret's type is immutable, and the source may come back with another.
  onImmutableChange: 'recreate',
  desired({ spec }: SecretReplication, context) {
    const secret = context.getSecondaryResource(source);
    if (!secret) return [];
    return context
      .getSecondaryResources(namespaces)
      .filter((each) => matchesLabelSelector(spec.namespaceSelector, each) && !isMarkedForDeletion(each))
      .filter((each) => each.metadata.name !== spec.source.namespace)
      .map((each) => ({
        // No labels, so a copy does not consent to being copied on.
        metadata: { name: spec.source.name, namespace: each.metadata.name },
        type: secret.type,
        data: secret.data,
      }));
  },
});

/** Keeps a copy of a Secret in each selected namespace, and nowhere else. */
@ControllerConfiguration({ resource: SecretReplication })
@Workflow({ dependents: [source, namespaces, { dependent: copies, dependsOn: [source, namespaces] }] })
export class SecretReplicationReconciler implements Reconciler<SecretReplication> {
  reconcile(replication: SecretReplication, context: Context<SecretReplication>) {
    this.#countCopies(replication, context);
    if (!context.getSecondaryResource(source)) {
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
