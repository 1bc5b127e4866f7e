import type { KubernetesObject, ResourceType } from '@steersman/core';
import { KubernetesClient, WireObject } from '@steersman/core/tooling';

type Method = Exclude<keyof KubernetesClient, 'inNamespace'>;

/** Functions that answer for the methods of `context.client`. Each gets the call's own arguments. */
export type ClientStubs = { [M in Method]?: (...call: Parameters<KubernetesClient[M]>) => unknown };

const METHODS = Object.getOwnPropertyNames(KubernetesClient.prototype).filter(
  (name) => !['constructor', 'inNamespace', 'applyUnparsed'].includes(name),
) as Method[];

/** Throws if a stub is for no method, since it would never be called. */
export function checkStubs(stubs: ClientStubs): void {
  const unknown = Object.keys(stubs).find((name) => !METHODS.includes(name as Method));
  if (unknown) throw new TypeError(`The client has no "${unknown}" to stub. It has ${METHODS.join(', ')}.`);
}

/** A client whose calls all go to `answer`, but for the applies of dependents, which go to `store`. */
export function stubClient(
  answer: (method: Method, call: [ResourceType, ...unknown[]]) => unknown,
  store: (type: ResourceType, object: KubernetesObject) => KubernetesObject,
): KubernetesClient {
  const methods = METHODS.map((method) => {
    const forward = (...call: [ResourceType, ...unknown[]]): unknown => answer(method, call);
    // `watch` alone returns no promise.
    return [method, method === 'watch' ? forward : async (...call: [ResourceType]) => forward(...call)];
  });
  const applyUnparsed = async (...call: Parameters<typeof store>): Promise<unknown> =>
    WireObject.of(store(...call));
  const client = {
    ...Object.fromEntries(methods),
    applyUnparsed,
    inNamespace: () => client,
  } as KubernetesClient;
  return client;
}
