export type { Context, PrimaryReference, RecordedEvent, RetryInfo, Trigger } from './context.ts';
export { DeleteControl, ErrorStatusUpdateControl, UpdateControl } from './controls.ts';
export { ControllerConfiguration, Workflow } from './decorators.ts';
export type { DeleteResult, DependentResource, ReconcileResult, WorkflowStep } from './dependent.ts';
export type {
  EventSource,
  EventSourceContext,
  EventSourceHost,
  EventSourceRetriever,
  Indexer,
  PrimaryCache,
  PrimaryChange,
  ResourceEventSource,
} from './event-source.ts';
export { ExpectationManager, type Expectation, type ExpectationResult } from './expectations.ts';
export type {
  ControllerOptions,
  Filters,
  Namespaces,
  RateLimitOptions,
  ResolvedConfiguration,
  RetryOptions,
} from './options.ts';
export type { Cleaner, Reconciler } from './reconciler.ts';
export type {
  ConditionDetails,
  DependentResult,
  WorkflowContext,
  WorkflowNode,
  WorkflowOptions,
  WorkflowResult,
} from './workflow.ts';
