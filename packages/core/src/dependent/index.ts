export { KubernetesBulkDependentResource } from './bulk-dependent.ts';
export { OwnershipError } from './claims.ts';
export { crdPresent } from './crd-present.ts';
export type { Desired } from './desired.ts';
export { KubernetesDependentResource, type KubernetesDependentOptions } from './kubernetes-dependent.ts';
export { ReadOnlyBulkDependentResource, ReadOnlyDependentResource } from './read-only-dependent.ts';
export { isDeleted, isReady } from './readiness.ts';
export { WorkflowError } from './workflow-run.ts';
export { createWorkflow, type StandaloneWorkflow } from './workflow.ts';
