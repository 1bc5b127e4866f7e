// The entry `@steersman/core/tooling`: what the CLI and the test kit need of core. It is private, and any release may
// change it. Extensions use `@steersman/core/extension`.
export { toMilliseconds } from './util/duration.ts';
export { ManualClock } from './util/manual-clock.ts';
export { KubernetesClient } from './client/client.ts';
export { InMemoryCluster } from './tooling/in-memory-cluster.ts';
export { runInMemory, type RunCircumstances } from './tooling/unit-run.ts';
export { contentChangesBetween, fromPointer, isJsonObject, jsonCopy, toPointer } from './util/json.ts';
export { parseObject } from './resource/parse.ts';
export {
  DEPENDENT_ANNOTATION,
  FINISHED_JOBS_ANNOTATION,
  HAS_DATA_ANNOTATION,
  HASH_ANNOTATION,
  INPUTS_KEY_ANNOTATION,
  MANAGED_BY_LABEL,
  ORPHAN_MARKER_PREFIX,
  OWNER_ANNOTATION,
  PAUSED_ANNOTATION,
  SHARD_LABEL_PREFIX,
} from './resource/stored-names.ts';
export { Connection, type Interceptor } from './client/transport/connection.ts';
export { directClient } from './client/create-client.ts';
export { HIDDEN, redactorOf } from './client/redaction.ts';
export { listAll } from './client/reads.ts';
export type { Informer } from './cache/informer.ts';
export type { SchemaNode } from './crd/schema-node.ts';
export type { ApiRequest, ApiResponse } from './client/transport/exchange.ts';
export { OperatorProbe, quiesce, type ObjectPolicy } from './tooling/operator-probe.ts';
export { overrideOperatorOptions } from './manager/test-overrides.ts';
export { CredentialSource } from './client/auth/credentials.ts';
export { loadKubeConfig } from './client/auth/kube-config.ts';
export { routeTo, withRoute, type Route } from './client/transport/route.ts';
export { readKubeConfigDocument } from './client/auth/kube-config-file.ts';
export { WireObject } from './client/wire/wire-object.ts';
export { readManifestFile } from './client/manifest-file.ts';
export { markAsTestCluster } from './client/auth/test-cluster-mark.ts';
export { toError } from './util/errors.ts';
export { field } from './util/json.ts';
export { systemClock } from './util/clock.ts';
export type { JsonObject } from './util/json.ts';
export { Operator, START_REFUSAL_VARIABLE } from './manager/operator.ts';
export { accessOf, impersonate, kubeConfigAt, memberAccessOf, namespaceOf } from './tooling/access.ts';
export { hasSecureMetrics, SECURE_METRICS_RULES } from './tooling/access.ts';
export { DEFAULT_SECURE_METRICS_PORT } from './telemetry/endpoints.ts';
export { describeOperator, outlineOf, ownTypesOf } from './tooling/description.ts';
export type { ControllerOutline, Description, NodeOutline } from './tooling/description.ts';
export type { Effect } from './tooling/dry-run-cluster.ts';
export { planOperator, type ControllerPlan } from './tooling/plan.ts';
export type { Access, Rule } from './tooling/rules.ts';
export { scanCluster, type ClusterScan } from './tooling/cluster-scan.ts';
export type { ScannedObject } from './tooling/object-classifier.ts';
export { describeRemovedFleet } from './controller/run/removed-fleets.ts';
export { discoverKinds, isDiscovered } from './client/discovery.ts';
export { STATE_KEY, STATE_NAME } from './dependent/external/state-format.ts';
export { sharesLeaseName } from './coordination/lease-names.ts';
export { keyOf } from './resource/object.ts';
export { qualifiedName } from './resource/resource-type.ts';
export { UNSAFE_IN_YAML, withUnicodeEscapes } from './util/text.ts';
export { keptRightsOf } from './tooling/kept-rights.ts';
export { encodeStringData } from './dependent/kubernetes/desired-object.ts';
