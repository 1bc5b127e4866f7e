// The public entry of `@steersman/core`. Its snapshot is api/core.api.md.

// Resource types and objects
export { ConfigurationError, TerminalError } from './util/errors.ts';
export type { Logger, LogMethod } from './util/logger.ts';
export {
  isMarkedForDeletion,
  type KubernetesObject,
  type ManagedFieldsEntry,
  type Manifest,
  type NamespacedObjectMeta,
  type ObjectMeta,
  type OwnerReference,
  type ResourceID,
  type Stored,
  type StoredObjectMeta,
  type UntypedObject,
} from './resource/object.ts';
export type { ResourceOf, ResourceType, Scope } from './resource/resource-type.ts';
export {
  conditionsSchema,
  getCondition,
  isConditionTrue,
  removeCondition,
  setCondition,
  type Condition,
  type ConditionUpdate,
} from './resource/conditions.ts';
export { toCustomResourceDefinition } from './crd/crd.ts';
export { defineResource, untypedResource } from './resource/define-resource.ts';
export * as kube from './crd/kube.ts';
export { matchesLabelSelector } from './resource/label-selector.ts';
export type { PrinterColumn, ResourceOptions, ValidationRule } from './resource/resource-options.ts';
export type { Permission } from './resource/permission.ts';

// The client
export type { KubernetesClient } from './client/client.ts';
export type {
  DeleteOptions,
  ListOptions,
  MergePatch,
  Propagation,
  Target,
  WriteOptions,
} from './client/request-options.ts';
export type { WatchEvent } from './client/reads.ts';
export { createClient, type ClientOptions, type StandaloneClient } from './client/create-client.ts';
export { ApiError, ConnectionError, isApiError, type StatusCause } from './client/errors.ts';
export type { KubeConfigSource } from './client/auth/kube-config.ts';
export type { JsonPatchOperation } from './client/write.ts';

// What a reconciler implements and is given
export type { Context, PrimaryReference, RecordedEvent, RetryInfo, Trigger } from './api/context.ts';
export { DeleteControl, ErrorStatusUpdateControl, UpdateControl } from './api/controls.ts';
export { ControllerConfiguration, Workflow } from './api/decorators.ts';
export type { DeleteResult, DependentResource, ReconcileResult, WorkflowStep } from './api/dependent.ts';
export type {
  EventSource,
  EventSourceContext,
  EventSourceHost,
  EventSourceRetriever,
  Indexer,
  PrimaryCache,
  PrimaryChange,
  ResourceEventSource,
} from './api/event-source.ts';
export { ExpectationManager, type Expectation, type ExpectationResult } from './api/expectations.ts';
export type {
  ControllerOptions,
  Filters,
  Namespaces,
  RateLimitOptions,
  ResolvedConfiguration,
  RetryOptions,
} from './api/options.ts';
export type { Cleaner, Reconciler } from './api/reconciler.ts';
export type {
  ConditionDetails,
  DependentResult,
  WorkflowContext,
  WorkflowNode,
  WorkflowOptions,
  WorkflowResult,
} from './api/workflow.ts';

// Event sources
export { InformerEventSource, type InformerEventSourceOptions } from './source/informer-event-source.ts';
export { Mappers, type PrimaryToSecondaryMapper, type SecondaryToPrimaryMapper } from './source/mappers.ts';
export type { FetchContext } from './source/external/external-source.ts';
export {
  CachingInboundEventSource,
  SimpleInboundEventSource,
} from './source/external/inbound-event-sources.ts';
export { ObservableEventSource } from './source/external/observable-event-source.ts';
export { PerResourcePollingEventSource } from './source/external/per-resource-polling-event-source.ts';
export { PollingEventSource } from './source/external/polling-event-source.ts';

// Dependent resources and workflows
export {
  KubernetesBulkDependentResource,
  KubernetesDependentResource,
} from './dependent/kubernetes/kubernetes-dependent.ts';
export { OwnershipError } from './dependent/kubernetes/owner.ts';
export { crdPresent } from './workflow/crd-present.ts';
export type { Desired, KubernetesDependentOptions } from './dependent/kubernetes/options.ts';
export {
  ReadOnlyBulkDependentResource,
  ReadOnlyDependentResource,
} from './dependent/kubernetes/read-only-dependent.ts';
export { isDeleted, isReady } from './workflow/readiness.ts';
export { WorkflowError } from './workflow/workflow-run.ts';
export { createWorkflow, type StandaloneWorkflow } from './workflow/workflow.ts';
export {
  ExternalBulkDependentResource,
  ExternalDependentResource,
} from './dependent/external/external-dependent.ts';
export type { ExternalBulkDependentOptions, ExternalDependentOptions } from './dependent/external/options.ts';

// The operator
export type { LeaderElectionOptions, ShardingOptions } from './coordination/options.ts';
export type {
  ExtensionHost,
  Installation,
  InstallationTarget,
  OperatorExtension,
} from './manager/extension.ts';
export type { OperatorEvent } from './telemetry/events.ts';
export type { Explanation } from './telemetry/explain.ts';
export {
  Operator,
  type RegisteredController,
  type RegisterOptions,
  type RuntimeInfo,
} from './manager/operator.ts';
export type { OperatorOptions } from './manager/options.ts';
export type { Clock } from './util/clock.ts';
export type { Duration } from './util/duration.ts';
