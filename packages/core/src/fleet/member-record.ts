import type { Context } from '../api/context.ts';
import { internalsOf } from '../api/run-internals.ts';
import { isObjectNotFound } from '../client/errors.ts';
import { editPrimary, newestPrimary } from '../dependent/kubernetes/primary-records.ts';
import { recordedMembers, setRecordedMembers, UNTOUCHED } from '../resource/members-annotation.ts';
import { idOf, type KubernetesObject } from '../resource/object.ts';

/** A member's name is that of its Secret, preceded by the namespace unless that is the primary's. */
export function memberNameOf(secretKey: string, { metadata }: KubernetesObject): string {
  const { name, namespace } = idOf(secretKey);
  return namespace === metadata.namespace ? name : secretKey;
}

/** The reverse of {@link memberNameOf}. */
export function secretKeyOf(member: string, { metadata }: KubernetesObject): string {
  return member.includes('/') ? member : `${metadata.namespace}/${member}`;
}

/** One fleet's record, during one run. */
export class MemberRecord<P extends KubernetesObject> {
  /** As it is stored, by the member's name. */
  readonly members: Map<string, string>;
  readonly #context: Context<P>;
  readonly #fleet: string;
  /** What the next write will store. Each member having its own change would parse the record once for each. */
  #changes: Map<string, string | undefined> | undefined;
  #stored: Promise<void> | undefined;

  constructor(context: Context<P>, fleet: string) {
    this.#context = context;
    this.#fleet = fleet;
    this.members = recordedMembers(newestPrimary(context), fleet);
  }

  /** Stores a member's value, or removes the member. A plan stores nothing, since a dry run cannot build on another. */
  set(member: string, value: string | undefined): Promise<void> | undefined {
    if (this.members.get(member) === value || internalsOf(this.#context).isPlan) return undefined;
    if (!this.#changes) this.#stored = this.#store((this.#changes = new Map()));
    this.#changes.set(member, value);
    return this.#stored;
  }

  async #store(changes: ReadonlyMap<string, string | undefined>): Promise<void> {
    const applyTo = (members: Map<string, string>): Map<string, string> => {
      for (const [member, value] of changes) {
        if (value === undefined) members.delete(member);
        // A cache that is behind must not make us forget that something has been written.
        else if (value !== UNTOUCHED || !members.has(member)) members.set(member, value);
      }
      return members;
    };
    const close = (): void => {
      if (this.#changes === changes) this.#changes = undefined;
    };
    try {
      await editPrimary(this.#context, (primary) => {
        close();
        setRecordedMembers(primary, this.#fleet, applyTo(recordedMembers(primary, this.#fleet)));
      });
    } catch (error) {
      close();
      // The server may delete a primary in spite of its finalizer. Its cleanup goes on without a record.
      if (!isObjectNotFound(error) || [...changes.values()].some(Boolean)) throw error;
    }
    applyTo(this.members);
  }
}
