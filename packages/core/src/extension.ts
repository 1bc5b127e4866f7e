// The entry `@steersman/core/extension`: the supported API for writing an OperatorExtension. See docs/extensions.md.

// Reaching the cluster
export { connect, type ClusterConnection, type ConnectOptions } from './extension/cluster-connection.ts';
export { isTestCluster } from './client/auth/test-cluster-mark.ts';
export { isObjectNotFound } from './client/errors.ts';
export { issueCertificate, type ServingCertificate } from './util/certificates.ts';

// Checking options
export { optionSchemas } from './extension/options.ts';
export { parseOptions } from './util/parse-options.ts';

// Waiting and retrying
export { backoffDelay, type Backoff } from './util/backoff.ts';
export { finishesWithin, sleep } from './util/clock.ts';
export { toError } from './util/errors.ts';

// Treating objects as a controller does
export { isShardLabel, patchForEdits } from './extension/objects.ts';
export { isDeeperThan, MAX_DEPTH, withinDepthLimit } from './resource/depth-limit.ts';
export { keyOf } from './resource/object.ts';
export { parseObject, type Parsed } from './resource/parse.ts';
export { qualifiedName } from './resource/resource-type.ts';
export type { Checked, KeepLiterals, UnknownField } from './dependent/kubernetes/options.ts';

// Reading JSON that others wrote
export { JsonCursor } from './client/wire/json-cursor.ts';
export {
  changesBetween,
  field,
  isJsonObject,
  jsonCopy,
  jsonEqual,
  setField,
  valueAt,
  type Change,
  type JsonObject,
  type Path,
} from './util/json.ts';
