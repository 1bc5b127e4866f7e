import { randomUUID } from 'node:crypto';
import type { Context } from '../api/context.ts';
import { internalsOf } from '../api/run-internals.ts';
import { isObjectNotFound } from '../client/errors.ts';
import { editPrimary, newestPrimary } from '../dependent/kubernetes/primary-records.ts';
import type { ReferencedSource } from '../dependent/references/referenced-source.ts';
import { Secret } from '../resource/kinds.ts';
import {
  recordedMembers,
  setRecordedMembers,
  UNTOUCHED,
  type MemberEntry,
} from '../resource/members-annotation.ts';
import { idOf, type KubernetesObject } from '../resource/object.ts';
import { MEMBER_KEY_ANNOTATION } from '../resource/stored-names.ts';
import { isSameProof, needsProof, proofFor } from './member-proof.ts';

/** A member's name is that of its Secret, preceded by the namespace unless that is the primary's. */
export function memberNameOf(secretKey: string, { metadata }: KubernetesObject): string {
  const { name, namespace } = idOf(secretKey);
  return namespace === metadata.namespace ? name : secretKey;
}

/** The reverse of {@link memberNameOf}. */
export function secretKeyOf(member: string, { metadata }: KubernetesObject): string {
  return member.includes('/') ? member : `${metadata.namespace}/${member}`;
}

type Fleet = Parameters<typeof setRecordedMembers>[1];

/** One fleet's record, during one run. */
export class MemberRecord<P extends KubernetesObject> {
  /** As it is stored, by the member's name. */
  readonly members: Map<string, MemberEntry>;
  readonly #context: Context<P>;
  readonly #fleet: Fleet;
  readonly #secrets: ReferencedSource<Secret, P>;
  /** What the next write will store. Each member having its own change would parse the record once for each. */
  #changes: Map<string, MemberEntry | undefined> | undefined;
  #stored: Promise<void> | undefined;

  constructor(context: Context<P>, fleet: Fleet, secrets: ReferencedSource<Secret, P>) {
    this.#context = context;
    this.#fleet = fleet;
    this.#secrets = secrets;
    this.members = recordedMembers(newestPrimary(context), fleet.recordKey);
  }

  /** Whether a recorded member needs no proof, or has the right one. A Secret that cannot be read proves nothing. */
  async isProven(member: string): Promise<boolean> {
    const primary = this.#context.getPrimaryResource();
    const key = secretKeyOf(member, primary);
    if (!needsProof(key, primary)) return true;
    const secret = await this.#secrets.read(key).catch(() => undefined);
    return isSameProof(this.members.get(member)?.proof, proofFor(this.#fleet.recordKey, primary, secret));
  }

  /** Stores a member's digest, and keeps its proof. */
  set(member: string, digest: string): Promise<void> | undefined {
    return this.#change(member, { digest, proof: this.members.get(member)?.proof });
  }

  /** The same with a current proof, if the member needs one. Call it only for what `members()` has chosen. */
  async prove(member: string, digest: string): Promise<void> {
    const context = this.#context;
    const primary = context.getPrimaryResource();
    const key = secretKeyOf(member, primary);
    if (!needsProof(key, primary) || internalsOf(context).isPlan) return;
    let secret = await this.#secrets.read(key);
    if (!secret) return;
    if (!secret.metadata.annotations?.[MEMBER_KEY_ANNOTATION]) {
      secret = await context.client.edit(Secret, secret, ({ metadata }) => {
        (metadata.annotations ??= {})[MEMBER_KEY_ANNOTATION] ||= randomUUID();
      });
    }
    await this.#change(member, { digest, proof: proofFor(this.#fleet.recordKey, primary, secret) });
  }

  remove(member: string): Promise<void> | undefined {
    return this.#change(member, undefined);
  }

  /** A plan stores nothing, since a dry run cannot build on another. */
  #change(member: string, entry: MemberEntry | undefined): Promise<void> | undefined {
    const stored = this.members.get(member);
    const isSame = stored?.digest === entry?.digest && stored?.proof === entry?.proof;
    if (isSame || internalsOf(this.#context).isPlan) return undefined;
    if (!this.#changes) this.#stored = this.#store((this.#changes = new Map()));
    this.#changes.set(member, entry);
    return this.#stored;
  }

  async #store(changes: ReadonlyMap<string, MemberEntry | undefined>): Promise<void> {
    const applyTo = (members: Map<string, MemberEntry>): Map<string, MemberEntry> => {
      for (const [member, entry] of changes) {
        if (!entry) members.delete(member);
        // A cache that is behind must not make us forget that something has been written.
        else
          members.set(member, {
            ...entry,
            digest: entry.digest || (members.get(member)?.digest ?? UNTOUCHED),
          });
      }
      return members;
    };
    const close = (): void => {
      if (this.#changes === changes) this.#changes = undefined;
    };
    try {
      await editPrimary(this.#context, (primary) => {
        close();
        setRecordedMembers(primary, this.#fleet, applyTo(recordedMembers(primary, this.#fleet.recordKey)));
      });
    } catch (error) {
      close();
      // The server may delete a primary in spite of its finalizer. Its cleanup goes on without a record.
      if (!isObjectNotFound(error) || [...changes.values()].some((entry) => entry?.digest)) throw error;
    }
    applyTo(this.members);
  }
}
