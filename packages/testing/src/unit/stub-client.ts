import type { ResourceType } from '@steersman/core';
import { KubernetesClient } from '@steersman/core/internal';

type Method = Exclude<keyof KubernetesClient, 'inNamespace'>;

/** Functions that answer for the methods of `context.client`. Each gets the call's own arguments. */
export type ClientStubs = { [M in Method]?: (...call: Parameters<KubernetesClient[M]>) => unknown };

const METHODS = Object.getOwnPropertyNames(KubernetesClient.prototype).filter(
  (name) => name !== 'constructor' && name !== 'inNamespace',
) as Method[];

/** Throws if a stub is for no method, since it would never be called. */
export function checkStubs(stubs: ClientStubs): void {
  const unknown = Object.keys(stubs).find((name) => !METHODS.includes(name as Method));
  if (unknown) throw new TypeError(`The client has no "${unknown}" to stub. It has ${METHODS.join(', ')}.`);
}

/** A client whose calls all go to `answer`. */
export function stubClient(
  answer: (method: Method, call: [ResourceType, ...unknown[]]) => unknown,
): KubernetesClient {
  const methods = METHODS.map((method) => {
    const forward = (...call: [ResourceType, ...unknown[]]): unknown => answer(method, call);
    // `watch` alone returns no promise.
    return [method, method === 'watch' ? forward : async (...call: [ResourceType]) => forward(...call)];
  });
  const client = { ...Object.fromEntries(methods), inNamespace: () => client } as KubernetesClient;
  return client;
}
