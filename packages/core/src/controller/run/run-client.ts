import { KubernetesClient, type ClientScope } from '../../client/client.ts';
import type { Target, WriteOptions } from '../../client/request-options.ts';
import { field } from '../../util/json.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { readyIn } from '../status/managed-status.ts';

/**
 * A run's client. It tells when `edit` sets an object's `Ready`. That cannot be seen from the writes,
 * since setting the condition to what it is sends none.
 */
export class RunClient extends KubernetesClient {
  readonly #scope: ClientScope;
  readonly #onReadySet: (object: KubernetesObject) => void;

  constructor(scope: ClientScope, onReadySet: (object: KubernetesObject) => void) {
    super(scope);
    this.#scope = scope;
    this.#onReadySet = onReadySet;
  }

  override inNamespace(namespace: string): KubernetesClient {
    return new RunClient({ ...this.#scope, namespace }, this.#onReadySet);
  }

  override edit<T extends KubernetesObject>(
    type: ResourceType<T>,
    target: Target,
    change: (object: T) => unknown,
    options?: WriteOptions,
  ): Promise<T> {
    const watched = async (object: T): Promise<unknown> => {
      const before = readyIn(field(object, 'status'));
      const returned = await change(object);
      if (readyIn(field(object, 'status')) !== before) this.#onReadySet(object);
      return returned;
    };
    return super.edit(type, target, options?.subresource === 'status' ? watched : change, options);
  }
}
