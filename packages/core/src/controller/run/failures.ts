import { isNamespaceTerminating } from '../../client/errors.ts';
import { TerminalError } from '../../util/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';

/** The errors inside a workflow's aggregate, or the error itself. */
function partsOf(error: unknown): unknown[] {
  return error instanceof AggregateError && error.errors.length > 0 ? error.errors.flatMap(partsOf) : [error];
}

/** Whether no part of the failure can be mended by trying again. */
export function isTerminal(error: Error, primary: KubernetesObject): boolean {
  return partsOf(error).every(
    (part) => part instanceof TerminalError || isOwnNamespaceTerminating(part, primary),
  );
}

/** Whether the run failed only because the primary's namespace is being deleted, which is no fault of anyone's. */
export function isFromNamespaceDeletion(error: Error, primary: KubernetesObject): boolean {
  return partsOf(error).every((part) => isOwnNamespaceTerminating(part, primary));
}

/** A primary is deleted along with its own namespace. Another namespace may be created again, so a failure there is retried. */
function isOwnNamespaceTerminating(
  error: unknown,
  { apiVersion, kind, metadata }: KubernetesObject,
): boolean {
  const namespace = apiVersion === 'v1' && kind === 'Namespace' ? metadata.name : metadata.namespace;
  return namespace !== undefined && isNamespaceTerminating(error, namespace);
}
