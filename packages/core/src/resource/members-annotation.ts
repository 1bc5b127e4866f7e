/**
 * The annotation in which a primary records the members where it may have objects. Nothing else would lead back to a
 * member that has left the primary's choice while no operator was running.
 *
 * ```json
 * {
 *   "members@apps.example.com": { "eu-1": "5f0c9a7e", "us-1": "", "shared/eu-2": "5f0c9a7e:<proof>" },
 *   "kinds": { "5f0c9a7e": "configmaps,deployments.apps" }
 * }
 * ```
 *
 * The outer key is the fleet and its controller. A member with an empty digest is chosen, and nothing has been written to
 * it. Any other digest is stored before the first write, and stands for the dependents that the fleet had. `kinds` gives
 * their kinds. A Secret outside the primary's namespace also needs the proof of `fleet/member-proof.ts`.
 */
import * as z from 'zod';
import type { KubernetesObject } from './object.ts';
import { ABANDON_MEMBERS_ANNOTATION, MEMBERS_ANNOTATION } from './stored-names.ts';

type WithMetadata = Pick<KubernetesObject, 'metadata'>;

/** The digest of a member to which nothing has been written. */
export const UNTOUCHED = '';

/** The name of a Secret, with or without its namespace. */
export const MEMBER_NAME = /^([a-z\d][a-z\d-]{0,62}\/)?[a-z\d][a-z\d.-]{0,252}$/;

const annotationSchema = z.record(z.string(), z.record(z.string().regex(MEMBER_NAME), z.string()));

const KINDS = 'kinds';

/** What a primary records of one member. */
export interface MemberEntry {
  readonly digest: string;
  readonly proof?: string | undefined;
}

/** The members that the primary records for one fleet. */
export function recordedMembers(primary: WithMetadata, fleet: string): Map<string, MemberEntry> {
  const members = Object.entries(readAnnotation(primary)[fleet] ?? {});
  return new Map(members.map(([member, value]) => [member, entryOf(value)]));
}

/** The kinds of the dependents that a digest stands for, each as `<plural>.<group>`. */
export function recordedKinds(primary: WithMetadata, digest: string): string[] {
  return new Map(Object.entries(readAnnotation(primary)[KINDS] ?? {})).get(digest)?.split(',') ?? [];
}

/** Replaces one fleet's members in the annotation. `digest` and `kinds` are those of its present dependents. */
export function setRecordedMembers(
  primary: WithMetadata,
  { recordKey, digest, kinds }: { recordKey: string; digest: string; kinds: readonly string[] },
  members: ReadonlyMap<string, MemberEntry>,
): void {
  const { [KINDS]: knownKinds, ...fleets } = readAnnotation(primary);
  fleets[recordKey] = Object.fromEntries(
    [...members]
      .toSorted(([one], [other]) => (one < other ? -1 : 1))
      .map(([member, entry]) => [member, entry.proof ? `${entry.digest}:${entry.proof}` : entry.digest]),
  );
  const digests = new Set(
    Object.values(fleets).flatMap((all) => Object.values(all).map((value) => entryOf(value).digest)),
  );
  const usedKinds = Object.entries({ ...knownKinds, [digest]: kinds.join() }).filter(([one]) =>
    digests.has(one),
  );
  const parts = Object.entries({ ...fleets, [KINDS]: Object.fromEntries(usedKinds) }).filter(
    ([, part]) => Object.keys(part).length > 0,
  );
  if (parts.length > 0)
    (primary.metadata.annotations ??= {})[MEMBERS_ANNOTATION] = JSON.stringify(Object.fromEntries(parts));
  else delete primary.metadata.annotations?.[MEMBERS_ANNOTATION];
}

function entryOf(value: string): MemberEntry {
  const [digest = UNTOUCHED, proof] = value.split(':');
  return { digest, proof };
}

/** The members that a person has declared to be gone for good. */
export function abandonedMembers({ metadata }: WithMetadata): Set<string> {
  return new Set(metadata.annotations?.[ABANDON_MEMBERS_ANNOTATION]?.split(/[\s,]+/));
}

/** A member in which a primary may have objects. */
export interface Placement extends MemberEntry {
  /** The fleet's key in the annotation. */
  readonly recordKey: string;
  readonly fleet: string;
  readonly member: string;
}

/** Where one controller's fleets, of whatever release, have written. */
export function placementsOf(primary: WithMetadata, controller: string): Placement[] {
  return entriesOf(primary, controller).filter(({ digest }) => digest !== UNTOUCHED);
}

/** The same, with the members that are only chosen. A damaged annotation is for a fleet to report. */
export function entriesOf(primary: WithMetadata, controller: string): Placement[] {
  let record: z.output<typeof annotationSchema>;
  try {
    record = readAnnotation(primary);
  } catch {
    return [];
  }
  return Object.entries(record).flatMap(([recordKey, members]) => {
    if (!recordKey.endsWith(`@${controller}`)) return [];
    const fleet = recordKey.slice(0, -controller.length - 1);
    return Object.entries(members).map(([member, value]) => ({
      recordKey,
      fleet,
      member,
      ...entryOf(value),
    }));
  });
}

function readAnnotation({ metadata }: WithMetadata): z.output<typeof annotationSchema> {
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
