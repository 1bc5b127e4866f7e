import { untypedResource, isApiError, type KubernetesObject, type ResourceType } from '@steersman/core';
import { Connection, listAll, systemClock, type Informer } from '@steersman/core/tooling';
import type { ProxiedRequest } from '../proxy/request.ts';

/** A collection at one moment. */
export interface Listing {
  readonly items: KubernetesObject[];
  readonly resourceVersion: string;
}

interface ResourceList {
  resources: { name: string; kind: string; namespaced: boolean }[];
}

/** The reads that all trials of an exploration make, on sockets that they share. */
export class ApiReader {
  readonly connection: Connection;
  readonly #served = new Map<string, Promise<ResourceList>>();

  constructor(kubeConfigPath: string) {
    this.connection = new Connection({ kubeConfig: kubeConfigPath, clock: systemClock });
  }

  /** The kind that a request is about, unless the server does not serve it. */
  async typeOf({ group, version, resource: plural }: ProxiedRequest): Promise<ResourceType | undefined> {
    const apiVersion = group ? `${group}/${version}` : version;
    const key = `${apiVersion} ${plural}`;
    if (!this.#served.has(key))
      this.#served.set(key, this.#discover(`/${group ? 'apis' : 'api'}/${apiVersion}`));
    const found = (await this.#served.get(key))?.resources.find(({ name }) => name === plural);
    if (found)
      return untypedResource({
        apiVersion,
        kind: found.kind,
        plural,
        scope: found.namespaced ? 'Namespaced' : 'Cluster',
      });
    // Its CRD may yet be installed.
    this.#served.delete(key);
    return undefined;
  }

  /** A consistent list: it holds every write that has been answered. */
  list(collection: Informer['spec']): Promise<Listing> {
    return listAll(this.connection, collection, (object) => object.parse());
  }

  async #discover(path: string): Promise<ResourceList> {
    try {
      return JSON.parse(
        (await this.connection.send({ method: 'GET', path })).body.toString(),
      ) as ResourceList;
    } catch (error) {
      if (isApiError(error, 404)) return { resources: [] };
      throw error;
    }
  }
}
