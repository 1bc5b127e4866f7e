/** Lets a plan or a unit run go on past a CRD that it has only pretended to create. */
import { once } from 'node:events';
import type { ApiRequest, ApiResponse } from '../client/transport/exchange.ts';
import { CustomResourceDefinition } from '../resource/kinds.ts';
import type { KubernetesObject } from '../resource/object.ts';

/** Whether the object is a CRD. */
export function isDefinition(object: KubernetesObject): object is CustomResourceDefinition {
  return (
    object.apiVersion === CustomResourceDefinition.apiVersion && object.kind === CustomResourceDefinition.kind
  );
}

/** The CRD and the version that a path would belong to, if its kind is a custom one. */
export function kindAt(path: string): { definitionName: string; version: string } {
  const [, group, version = '', plural] =
    /^\/apis\/([^/]+)\/([^/]+)\/(?:namespaces\/[^/]+\/)?([^/?]+)/.exec(path) ?? [];
  return { definitionName: `${plural}.${group}`, version };
}

/** A new CRD as the server would show it a moment later. Any other object stays as it is. */
export function asEstablished<T extends KubernetesObject>(created: T): T {
  const conditions = [{ type: 'Established', status: 'True' }];
  return isDefinition(created) ? { ...created, status: { conditions } } : created;
}

/** The kinds that the server would serve if the planned CRDs were stored. They have no objects yet. */
export class PlannedKinds {
  readonly #definitionNames = new Set<string>();

  /** Notes an object that would be created. */
  add(created: KubernetesObject): void {
    if (isDefinition(created)) this.#definitionNames.add(created.metadata.name);
  }

  /** Whether the path is that of such a kind, or of one of its objects. */
  covers(path: string): boolean {
    return this.#definitionNames.has(kindAt(path).definitionName);
  }

  /** Answers a list or a watch of such a kind. An object of it is as missing as the server says. */
  read({ path, stream, signal }: ApiRequest): Promise<ApiResponse> | undefined {
    if (!this.covers(path) || !/^\/apis(\/[^/?]+){2}(\/namespaces\/[^/]+)?\/[^/?]+(\?|$)/.test(path))
      return undefined;
    if (!stream || !signal)
      return Promise.resolve({
        status: 200,
        body: Buffer.from('{"metadata":{"resourceVersion":"1"},"items":[]}'),
      });
    stream.opened();
    return once(signal, 'abort').then(() => Promise.reject(signal.reason as Error));
  }
}
