// What the other Steersman packages need of core. Not for users: any release may change it.
export { toMilliseconds } from './util/duration.ts';
export { ManualClock } from './util/manual-clock.ts';
export { KubernetesClient } from './client/client.ts';
export { GivenObjects } from './tooling/given-objects.ts';
export { runOffline, type RunCircumstances } from './tooling/offline-run.ts';
export { quiesce } from './manager/quiesce.ts';
export { contentChangesBetween, fromPointer, isJsonObject, jsonCopy } from './util/json.ts';
export { parseOptions } from './util/parse-options.ts';
export { parseObject } from './resource/parse.ts';
export { HASH_ANNOTATION, OWNER_SHARD_LABEL_PREFIX, SHARD_LABEL_PREFIX } from './resource/stored-names.ts';
export {
  callback,
  dnsName,
  namespacesSchema,
  nonNegativeDuration,
  positiveDuration,
  resourceTypeSchema,
} from './api/option-schemas.ts';
export type { Interceptor } from './client/transport/connection.ts';
export type { ApiRequest, ApiResponse } from './client/transport/exchange.ts';
export { OperatorProbe, type ObjectPolicy } from './tooling/operator-probe.ts';
export { overrideOperatorOptions } from './tooling/test-overrides.ts';
export { Informer } from './cache/informer.ts';
export { Connection } from './client/transport/connection.ts';
export { directClient } from './client/create-client.ts';
export { CredentialSource } from './client/auth/credentials.ts';
export { loadKubeConfig } from './client/auth/kube-config.ts';
export { routeTo, withRoute, type Route } from './client/transport/route.ts';
export { isObjectNotFound } from './client/errors.ts';
export { JsonCursor, OPEN_LIST, OPEN_OBJECT, QUOTE } from './client/wire/json-cursor.ts';
export { patchBetween } from './client/json-patch.ts';
export { readKubeConfigDocument } from './client/auth/kube-config-file.ts';
export { listAll } from './client/reads.ts';
export { WireObject } from './client/wire/wire-object.ts';
export { readYaml, YamlError, type YamlDocument } from './client/yaml.ts';
export { encodeBody } from './client/write.ts';
export { isDeeperThan, MAX_DEPTH, TOO_DEEP, withinDepthLimit } from './resource/depth-limit.ts';
export { isTestCluster, markAsTestCluster } from './client/auth/test-cluster-mark.ts';
export { mergeChanges } from './controller/status/merge.ts';
export { toError } from './util/errors.ts';
export { changesBetween, field, jsonEqual, setField, valueAt } from './util/json.ts';
export { idOf, keyOf } from './resource/object.ts';
export { qualifiedName } from './resource/resource-type.ts';
export { backoffDelay, RECONNECT_BACKOFF } from './util/backoff.ts';
export { finishesWithin, sleep, systemClock } from './util/clock.ts';
export type { Checked, KeepLiterals, UnknownField } from './dependent/kubernetes/desired.ts';
export type { JsonObject } from './util/json.ts';
export type { SchemaNode } from './crd/schema-node.ts';
export { Operator } from './manager/operator.ts';
export { accessOf, impersonate, namespaceOf } from './tooling/access.ts';
export { kubeConfigAt } from './tooling/context.ts';
export { describeOperator, outlineOf, ownTypesOf } from './tooling/description.ts';
export type { ControllerOutline, Description, NodeOutline } from './tooling/description.ts';
export type { Effect } from './tooling/dry-run-connection.ts';
export { planOperator, type ControllerPlan } from './tooling/plan.ts';
export type { Access, Rule } from './tooling/rules.ts';
