// What the other Steersman packages need of core. Not for users: any release may change it.
export { toMilliseconds } from './time/duration.ts';
export { KubernetesClient } from './client/client.ts';
export { GivenObjects } from './operator/offline/given-objects.ts';
export { runOffline, type RunCircumstances } from './operator/offline/offline-run.ts';
export { quiesce } from './operator/quiesce.ts';
export { contentChangesBetween, fromPointer, isJsonObject, jsonCopy } from './resource/json.ts';
export { parseOptions } from './resource/parse-options.ts';
export { parseObject } from './resource/parse.ts';
export { HASH_ANNOTATION, OWNER_SHARD_LABEL_PREFIX, SHARD_LABEL_PREFIX } from './resource/stamp.ts';
export {
  callback,
  dnsName,
  namespacesSchema,
  nonNegativeDuration,
  positiveDuration,
  resourceTypeSchema,
} from './api/option-schemas.ts';
export type { Interceptor } from './client/connection.ts';
export type { ApiRequest, ApiResponse } from './client/exchange.ts';
export { OperatorProbe, type ObjectPolicy } from './operator/tooling/operator-probe.ts';
export { overrideOperatorOptions } from './operator/tooling/test-overrides.ts';
export { Informer } from './cache/informer.ts';
export { Connection } from './client/connection.ts';
export { directClient } from './client/create-client.ts';
export { CredentialSource } from './client/credentials.ts';
export { loadKubeConfig } from './client/kube-config.ts';
export { routeTo, withRoute, type Route } from './client/route.ts';
export { isObjectNotFound } from './client/errors.ts';
export { JsonCursor, OPEN_LIST, OPEN_OBJECT, QUOTE } from './client/json-cursor.ts';
export { patchBetween } from './client/json-patch.ts';
export { readKubeConfigDocument } from './client/kube-config-file.ts';
export { listAll } from './client/reads.ts';
export { WireObject } from './client/wire-object.ts';
export { readYaml, YamlError, type YamlDocument } from './client/yaml.ts';
export { encodeBody } from './client/write.ts';
export { isDeeperThan, MAX_DEPTH, TOO_DEEP, withinDepthLimit } from './resource/depth-limit.ts';
export { isTestCluster, markAsTestCluster } from './client/test-cluster-mark.ts';
export { mergeChanges } from './processing/merge.ts';
export { toError } from './resource/errors.ts';
export { changesBetween, field, jsonEqual, setField, valueAt } from './resource/json.ts';
export { idOf, keyOf } from './resource/object.ts';
export { qualifiedName } from './resource/resource-type.ts';
export { backoffDelay, RECONNECT_BACKOFF } from './time/backoff.ts';
export { finishesWithin, sleep, systemClock } from './time/clock.ts';
export type { Checked, KeepLiterals, UnknownField } from './dependent/desired.ts';
export type { JsonObject } from './resource/json.ts';
export type { SchemaNode } from './resource/schema-node.ts';
export { Operator } from './operator/operator.ts';
export { accessOf, impersonate, namespaceOf } from './operator/tooling/access.ts';
export { kubeConfigAt } from './operator/tooling/context.ts';
export { describeOperator, outlineOf, ownTypesOf } from './operator/tooling/description.ts';
export type { ControllerOutline, Description, NodeOutline } from './operator/tooling/description.ts';
export type { Effect } from './operator/tooling/dry-run-connection.ts';
export { planOperator, type ControllerPlan } from './operator/tooling/plan.ts';
export type { Access, Rule } from './operator/tooling/rules.ts';
