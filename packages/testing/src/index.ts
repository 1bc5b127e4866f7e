export { ManualClock, type RunCircumstances } from '@steersman/core/tooling';
export type { CrdSource } from './cluster/crds.ts';
export type { ServiceAccountOptions } from './cluster/service-account.ts';
export { TestCluster, type ClusterHandle, type TestClusterOptions } from './cluster/test-cluster.ts';
export type { ControlPlaneOptions } from './cluster/control-plane.ts';
export { assertSurvives, explore } from './explore/explore.ts';
export type { FaultType } from './explore/faults.ts';
export type {
  ExploreOptions,
  ExploreStep,
  Invariant,
  SpecOf,
  TrialContext,
  TrialOperatorContext,
} from './explore/options.ts';
export type { Difference, ExploreProgress, ExploreReport, Finding, FindingType } from './explore/report.ts';
export { startSharedCluster, stopSharedCluster } from './runners/shared-cluster.ts';
export type {
  ExecRequest,
  ExecResult,
  LogRequest,
  ObjectFilter,
  PodBehaviour,
  PodFields,
  PodFilter,
} from './nodes/pod-rules.ts';
export type { ContainerState } from './nodes/pod-status.ts';
export { freePort } from './process/free-port.ts';
export { Sandbox, type SandboxOptions, type SpawnOptions } from './process/sandbox.ts';
export type { ProcessEnd, SupervisedProcess } from './process/supervised-process.ts';
export type { Download } from './programs/download.ts';
export { findPrograms, type ProgramSpec } from './programs/find-programs.ts';
export { eventually, waitFor, type Check, type Probe, type WaitOptions } from './wait-for.ts';
export type { Answer } from './proxy/exchange.ts';
export type { FaultProxy, PhaseOptions } from './proxy/fault-proxy.ts';
export type { OneOrMany, ProxiedRequest, RequestFields, RequestFilter, Verb } from './proxy/request.ts';
export type { FaultRule, Phase, RuleOptions } from './proxy/rule.ts';
export { assertSettles, type SettleOptions } from './settles.ts';
export { runCleanup, runReconcile, type UnitRun, type UnitRunOptions } from './unit/run-reconciler.ts';
export type { ClientMethod, ClientStubs } from './unit/stub-client.ts';
export { testObject } from './unit/test-object.ts';
