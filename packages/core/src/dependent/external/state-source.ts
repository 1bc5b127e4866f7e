import type { KubernetesObject } from '../../resource/object.ts';
import { isSecretType, type ResourceType } from '../../resource/resource-type.ts';
import { KubernetesDependentSource, type DependentEntry } from '../kubernetes/dependent-source.ts';
import { decodeState, STATE_KEY, type StateRecord } from './state-format.ts';

/** A Secret or a ConfigMap that holds a primary's records. */
export interface StateObject extends KubernetesObject {
  data?: Record<string, string>;
}

/** Records by the id of their resource. */
export type Records = Map<string, StateRecord>;

/** The records in a state object, or `undefined` if it is damaged or of a later version. */
export function decodeRecords(type: ResourceType, { data }: StateObject): Records | undefined {
  const value = data?.[STATE_KEY] ?? '';
  const records = decodeState(isSecretType(type) ? Buffer.from(value, 'base64').toString() : value);
  return records && new Map(records.map((record) => [record.id, record]));
}

/**
 * Watches the state objects of a dependent with `importId`. It takes in those of all shards, because any primary may
 * name any other's resource.
 */
export class ImportingStateSource<P extends KubernetesObject> extends KubernetesDependentSource<
  StateObject,
  P
> {
  /** The state objects that record a resource. */
  recording(state: string): DependentEntry<StateObject>[] {
    return this.running?.cache.lookUp(this.#byState, state) ?? [];
  }

  protected override partitionSelector(): undefined {
    return undefined;
  }

  readonly #byState = (entry: DependentEntry<StateObject>): string[] => {
    const records = entry.extracted.dependent === this.name && decodeRecords(this.resourceType, entry.read());
    return [...(records ? records.values() : [])].flatMap((record) =>
      'state' in record ? record.state : [],
    );
  };
}
