/**
 * The annotation in which a primary records the members where it may have objects. Nothing else would lead back to a
 * member that has left the primary's choice while no operator was running.
 *
 * ```json
 * { "members@apps.example.com": { "eu-1": "5f0c9a7e", "us-1": "" } }
 * ```
 *
 * The outer key is the fleet and its controller. A member with an empty value is chosen, and nothing has been written to
 * it. Any other value is stored before the first write, and is a digest of the dependents that the fleet had.
 */
import * as z from 'zod';
import type { Context } from '../api/context.ts';
import { internalsOf } from '../api/run-internals.ts';
import { isObjectNotFound } from '../client/errors.ts';
import { editPrimary, newestPrimary } from '../dependent/kubernetes/primary-records.ts';
import { idOf, type KubernetesObject } from '../resource/object.ts';
import { ABANDON_MEMBERS_ANNOTATION, MEMBERS_ANNOTATION } from '../resource/stored-names.ts';

/** The value of a member to which nothing has been written. */
export const UNTOUCHED = '';

/** The name of a Secret, with or without its namespace. */
export const MEMBER_NAME = /^([a-z\d][a-z\d-]{0,62}\/)?[a-z\d][a-z\d.-]{0,252}$/;

const annotationSchema = z.record(z.string(), z.record(z.string().regex(MEMBER_NAME), z.string()));

/** A member's name is that of its Secret, preceded by the namespace unless that is the primary's. */
export function memberNameOf(secretKey: string, { metadata }: KubernetesObject): string {
  const { name, namespace } = idOf(secretKey);
  return namespace === metadata.namespace ? name : secretKey;
}

/** The reverse of {@link memberNameOf}. */
export function secretKeyOf(member: string, { metadata }: KubernetesObject): string {
  return member.includes('/') ? member : `${metadata.namespace}/${member}`;
}

/** The members that the primary records for one fleet. */
export function recordedMembers(primary: KubernetesObject, fleet: string): Map<string, string> {
  return new Map(Object.entries(readAnnotation(primary)[fleet] ?? {}));
}

/** The members that a person has declared to be gone for good. */
export function abandonedMembers({ metadata }: KubernetesObject): Set<string> {
  return new Set(metadata.annotations?.[ABANDON_MEMBERS_ANNOTATION]?.split(/[\s,]+/));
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
        const members = [...applyTo(recordedMembers(primary, this.#fleet))];
        members.sort(([one], [other]) => (one < other ? -1 : 1));
        const own = members.length > 0 ? Object.fromEntries(members) : undefined;
        const text = JSON.stringify({ ...readAnnotation(primary), [this.#fleet]: own });
        if (text !== '{}') (primary.metadata.annotations ??= {})[MEMBERS_ANNOTATION] = text;
        else delete primary.metadata.annotations?.[MEMBERS_ANNOTATION];
      });
    } catch (error) {
      close();
      // The server may delete a primary in spite of its finalizer. Its cleanup goes on without a record.
      if (!isObjectNotFound(error) || [...changes.values()].some(Boolean)) throw error;
    }
    applyTo(this.members);
  }
}

function readAnnotation({ metadata }: KubernetesObject): z.output<typeof annotationSchema> {
  const text = metadata.annotations?.[MEMBERS_ANNOTATION];
  try {
    return text ? annotationSchema.parse(JSON.parse(text)) : {};
  } catch (cause) {
    throw new Error(
      `The annotation ${MEMBERS_ANNOTATION} is damaged. Correct it, or remove it to forget the members that are no longer chosen.`,
      { cause },
    );
  }
}
