import type { KubernetesClient, ResourceType } from '@steersman/core';
import { KubernetesClient as ClientClass } from '@steersman/core/tooling';

/** A method of the client that a test can stub. */
export type ClientMethod = Exclude<keyof KubernetesClient, 'inNamespace'>;

/** Functions that answer for the methods of `context.client`. Each gets the call's own arguments. */
export type ClientStubs = { [M in ClientMethod]?: (...call: Parameters<KubernetesClient[M]>) => unknown };

/** `applyUnparsed` is how dependents write. It is left to the real client, so that it reaches the cluster in memory. */
const METHODS = Object.getOwnPropertyNames(ClientClass.prototype).filter(
  (name) => !['constructor', 'connection', 'inNamespace', 'withScope', 'applyUnparsed'].includes(name),
);

const isMethod = (name: string | symbol): name is ClientMethod => METHODS.includes(String(name));

/** Throws if a stub is for no method, since it would never be called. */
export function checkStubs(stubs: ClientStubs): void {
  const unknown = Object.keys(stubs).find((name) => !isMethod(name));
  if (unknown) throw new TypeError(`The client has no "${unknown}" to stub. It has ${METHODS.join(', ')}.`);
}

/** Wraps a client, so that each call of a public method goes to `answer`. */
export function withStubs(
  client: KubernetesClient,
  answer: (method: ClientMethod, call: [ResourceType, ...unknown[]]) => unknown,
): KubernetesClient {
  const stubbed: KubernetesClient = new Proxy(client, {
    get(_, name): unknown {
      if (name === 'inNamespace' || name === 'withScope') return () => stubbed;
      // `watch` alone returns no promise.
      if (name === 'watch') return (...call: [ResourceType]) => answer(name, call);
      if (isMethod(name)) return async (...call: [ResourceType]) => answer(name, call);
      const member: unknown = Reflect.get(client, name);
      return typeof member === 'function' ? member.bind(client) : member;
    },
  });
  return stubbed;
}
