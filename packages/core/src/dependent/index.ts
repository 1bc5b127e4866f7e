export { KubernetesBulkDependentResource } from './kubernetes/bulk-dependent.ts';
export { OwnershipError } from './kubernetes/claims.ts';
export { crdPresent } from '../workflow/crd-present.ts';
export type { Desired } from './kubernetes/desired.ts';
export {
  KubernetesDependentResource,
  type KubernetesDependentOptions,
} from './kubernetes/kubernetes-dependent.ts';
export {
  ReadOnlyBulkDependentResource,
  ReadOnlyDependentResource,
} from './kubernetes/read-only-dependent.ts';
export { isDeleted, isReady } from '../workflow/readiness.ts';
export { WorkflowError } from '../workflow/workflow-run.ts';
export { createWorkflow, type StandaloneWorkflow } from '../workflow/workflow.ts';
export { ExternalBulkDependentResource, ExternalDependentResource } from './external/external-dependent.ts';
export type { ExternalBulkDependentOptions, ExternalDependentOptions } from './external/options.ts';
