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
import type { KubernetesObject } from './object.ts';
import { ABANDON_MEMBERS_ANNOTATION, MEMBERS_ANNOTATION } from './stored-names.ts';

type WithMetadata = Pick<KubernetesObject, 'metadata'>;

/** The value of a member to which nothing has been written. */
export const UNTOUCHED = '';

/** The name of a Secret, with or without its namespace. */
export const MEMBER_NAME = /^([a-z\d][a-z\d-]{0,62}\/)?[a-z\d][a-z\d.-]{0,252}$/;

const annotationSchema = z.record(z.string(), z.record(z.string().regex(MEMBER_NAME), z.string()));

/** The members that the primary records for one fleet. */
export function recordedMembers(primary: WithMetadata, fleet: string): Map<string, string> {
  return new Map(Object.entries(readAnnotation(primary)[fleet] ?? {}));
}

/** Replaces one fleet's members in the annotation. */
export function setRecordedMembers(
  primary: WithMetadata,
  fleet: string,
  members: ReadonlyMap<string, string>,
): void {
  const sorted = [...members].toSorted(([one], [other]) => (one < other ? -1 : 1));
  const own = sorted.length > 0 ? Object.fromEntries(sorted) : undefined;
  const text = JSON.stringify({ ...readAnnotation(primary), [fleet]: own });
  if (text !== '{}') (primary.metadata.annotations ??= {})[MEMBERS_ANNOTATION] = text;
  else delete primary.metadata.annotations?.[MEMBERS_ANNOTATION];
}

/** The members that a person has declared to be gone for good. */
export function abandonedMembers({ metadata }: WithMetadata): Set<string> {
  return new Set(metadata.annotations?.[ABANDON_MEMBERS_ANNOTATION]?.split(/[\s,]+/));
}

/** A member in which a primary may have objects. */
export interface Placement {
  /** The fleet's key in the annotation. */
  readonly recordKey: string;
  readonly fleet: string;
  readonly member: string;
  readonly digest: string;
}

/** Where one controller's fleets, of whatever release, have written. A damaged annotation is for a fleet to report. */
export function placementsOf(primary: WithMetadata, controller: string): Placement[] {
  let record: z.output<typeof annotationSchema>;
  try {
    record = readAnnotation(primary);
  } catch {
    return [];
  }
  return Object.entries(record).flatMap(([recordKey, members]) => {
    if (!recordKey.endsWith(`@${controller}`)) return [];
    const fleet = recordKey.slice(0, -controller.length - 1);
    return Object.entries(members).flatMap(([member, digest]) =>
      digest === UNTOUCHED ? [] : { recordKey, fleet, member, digest },
    );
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
