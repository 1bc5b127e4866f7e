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
  type WithAnyMetadata,
} from './resource/object.ts';
export type { PrimaryOf, ResourceOf, ResourceType, Scope } from './resource/resource-type.ts';
export {
  getCondition,
  isConditionTrue,
  removeCondition,
  setCondition,
  type Condition,
  type ConditionUpdate,
  type WithConditions,
} from './resource/conditions.ts';
export { conditionsSchema } from './crd/conditions-schema.ts';
export { toCustomResourceDefinition } from './crd/crd.ts';
export { defineResource, untypedResource } from './resource/define-resource.ts';
export * as kube from './crd/kube.ts';
export { matchesLabelSelector } from './resource/label-selector.ts';
export type {
  DefinitionOptions,
  PrinterColumn,
  ResourceOptions,
  SpecSchema,
  ValidationRule,
} from './resource/resource-options.ts';
export { anyResource, type Permission } from './resource/permission.ts';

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
export {
  ExecError,
  type ContainerOptions,
  type EvictOptions,
  type EvictResult,
  type ExecOptions,
  type ExecResult,
  type LogOptions,
} from './client/pods/types.ts';
export type { WatchEvent } from './client/reads.ts';
export { createClient, type ClientOptions, type StandaloneClient } from './client/create-client.ts';
export { ApiError, ConnectionError, isApiError, type Status, type StatusCause } from './client/errors.ts';
export type { KubeConfigLike, KubeConfigSource } from './client/auth/kube-config.ts';
export type { JsonPatchOperation } from './client/write.ts';

// What a reconciler implements and is given
export type {
  Context,
  ObjectRead,
  PrimaryReference,
  ReadOptions,
  RecordedEvent,
  RetryInfo,
  Trigger,
} from './api/context.ts';
export { DeleteControl, ErrorStatusUpdateControl, UpdateControl } from './api/controls.ts';
export { ControllerConfiguration, Workflow, type ReconcilerDecorator } from './api/decorators.ts';
export type { DeleteResult, DependentResource, ReconcileResult, WorkflowStep } from './api/dependent.ts';
export type {
  EventSource,
  EventSourceContext,
  EventSourceHost,
  EventSourceProvider,
  EventSourceRetriever,
  Indexer,
  PrimaryCache,
  PrimaryChange,
  ResourceEventSource,
  SecondarySource,
  SourceOwner,
} from './api/event-source.ts';
export {
  checkSchedule,
  checkWindow,
  type CronOptions,
  type ScheduleOptions,
  type ScheduleState,
  type WindowOptions,
  type WindowState,
} from './api/schedule.ts';
export { ExpectationManager, type Expectation, type ExpectationResult } from './api/expectations.ts';
export type {
  ControllerDefaults,
  ControllerOptions,
  Filters,
  DeepPartial,
  KeptFields,
  Namespaces,
  RateLimitOptions,
  Reduced,
  ResolvedConfiguration,
  RetryOptions,
} from './api/options.ts';
export type { Cleaner, MaybePromise, Reconciler, Registrable } from './api/reconciler.ts';
export type {
  ConditionDetails,
  ConditionName,
  ConditionResult,
  DependentResult,
  WorkflowContext,
  WorkflowNode,
  WorkflowOptions,
  WorkflowResult,
} from './api/workflow.ts';

// Event sources
export { InformerEventSource, type InformerEventSourceOptions } from './source/informer-event-source.ts';
export {
  Mappers,
  type AnyMapper,
  type PrimaryToSecondaryMapper,
  type Reference,
  type References,
  type SecondaryToPrimaryMapper,
} from './source/mappers.ts';
export type { ExternalSourceOptions, FetchContext, Fetched } from './source/external/external-source.ts';
export {
  CachingInboundEventSource,
  SimpleInboundEventSource,
  type CachingInboundOptions,
} from './source/external/inbound-event-sources.ts';
export { ObservableEventSource, type ObservableOptions } from './source/external/observable-event-source.ts';
export {
  PerResourcePollingEventSource,
  type PerResourcePollingOptions,
} from './source/external/per-resource-polling-event-source.ts';
export {
  PollingEventSource,
  type FetchedForAll,
  type PollingOptions,
} from './source/external/polling-event-source.ts';

// Dependent resources and workflows
export {
  KubernetesBulkDependentResource,
  KubernetesDependentResource,
} from './dependent/kubernetes/kubernetes-dependent.ts';
export { ManifestsDependentResource } from './dependent/manifests/manifests-dependent.ts';
export type { ManifestsDependentOptions, WholeManifest } from './dependent/manifests/options.ts';
export { parseManifests } from './dependent/manifests/parse-manifests.ts';
export { OwnershipError } from './dependent/kubernetes/owner.ts';
export { crdPresent } from './workflow/crd-present.ts';
export type {
  Desired,
  DesiredResult,
  KubernetesDependentOptions,
  KubernetesObjectOptions,
} from './dependent/kubernetes/options.ts';
export {
  ReadOnlyBulkDependentResource,
  ReadOnlyDependentResource,
  type ReadOnlyDependentOptions,
} from './dependent/kubernetes/read-only-dependent.ts';
export {
  ReferencedDependentResource,
  type ReferencedDependentOptions,
} from './dependent/references/referenced-dependent.ts';
export {
  ReferrersDependentResource,
  type ReferrersDependentOptions,
} from './dependent/references/referrers-dependent.ts';
export { FleetDependentResource, type FleetDependentOptions } from './fleet/fleet-dependent.ts';
export type { MemberResult } from './fleet/member-result.ts';
export type { MemberContext } from './api/context.ts';
export { isDeleted, isReady } from './workflow/readiness.ts';
export { WorkflowError } from './workflow/workflow-run.ts';
export { createWorkflow, type StandaloneWorkflow } from './workflow/workflow.ts';
export {
  ExternalBulkDependentResource,
  ExternalDependentResource,
} from './dependent/external/external-dependent.ts';
export type {
  CreateCall,
  ExplicitState,
  ExternalBulkDependentOptions,
  ExternalCall,
  ExternalDependentOptions,
  ExternalFetchContext,
  ExternalOptions,
  SecretFields,
} from './dependent/external/options.ts';
export { PendingOperation, type OperationStatus } from './dependent/external/operation.ts';
export { RateLimiter, type RateLimiterOptions } from './source/external/rate-limiter.ts';
export type { FixedField, RegeneratedField } from './dependent/kubernetes/field-tokens.ts';
export type { BulkOptions, RollingUpdateOptions } from './dependent/kubernetes/rolling-update.ts';
export type { FieldPath } from './dependent/kubernetes/field-paths.ts';

// The operator
export type { LeaderElectionOptions, LeaseOptions, ShardingOptions } from './coordination/options.ts';
export type {
  ExtensionHost,
  Installation,
  InstallationTarget,
  OperatorExtension,
} from './manager/extension.ts';
export type { OperatorEvent, RunEvent, RunResult } from './telemetry/events.ts';
export type { ExplainTarget, Explanation } from './telemetry/explain.ts';
export type { RunSummary, WriteSummary } from './telemetry/run-history.ts';
export {
  Operator,
  type RegisteredController,
  type RegisterOptions,
  type RuntimeInfo,
} from './manager/operator.ts';
export type { OperatorOptions, SecureMetricsOptions } from './manager/options.ts';
export type { UnhealthySource } from './manager/health.ts';
export type { Clock } from './util/clock.ts';
export type { Duration, DurationUnit } from './util/duration.ts';
export type { NamespaceSet } from './cache/resource-cache.ts';
export type { RestartReason } from './cache/informer.ts';
export type { ServiceAccountOption } from './dependent/kubernetes/object-client.ts';
export type { DeletionPolicy } from './dependent/kubernetes/retention.ts';
