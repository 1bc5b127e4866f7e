/**
 * Whoever may edit a primary may also edit its record of members, and could name the kubeconfig of another namespace
 * there. So the entry for such a Secret carries a proof that `members()` has chosen it: an HMAC, keyed with a random
 * annotation that the operator puts on the Secret. Only the Secret's readers know that key, and it outlasts both a
 * rotation and a restore from a backup. No UID goes into the proof, since a restore changes those.
 */
import { createHmac, timingSafeEqual } from 'node:crypto';
import type { Namespaces } from '../api/options.ts';
import { idOf, keyOf, type KubernetesObject } from '../resource/object.ts';
import { MEMBER_KEY_ANNOTATION } from '../resource/stored-names.ts';

/** Whether the Secret is outside the primary's namespace, as it always is for a cluster-scoped primary. */
export function needsProof(secretKey: string, { metadata }: KubernetesObject): boolean {
  return idOf(secretKey).namespace !== metadata.namespace;
}

/** Whether the fleet's option `namespaces` lets the primary use this Secret at all. */
export function mayUse(
  secretKey: string,
  primary: KubernetesObject,
  namespaces: Namespaces | undefined,
): boolean {
  return !primary.metadata.namespace || namespaces !== undefined || !needsProof(secretKey, primary);
}

/** The proof that this fleet has chosen the Secret for the primary. Absent if the Secret has no key. */
export function proofFor(
  recordKey: string,
  primary: KubernetesObject,
  secret: KubernetesObject | undefined,
): string | undefined {
  const key = secret?.metadata.annotations?.[MEMBER_KEY_ANNOTATION];
  if (!key) return undefined;
  const subject = JSON.stringify([recordKey, keyOf(primary.metadata), keyOf(secret.metadata)]);
  return createHmac('sha256', key).update(subject).digest('base64url').slice(0, 22);
}

/** Whether a recorded proof is the one that {@link proofFor} gives. */
export function isSameProof(recorded: string | undefined, expected: string | undefined): boolean {
  const [one, other] = [Buffer.from(recorded ?? ''), Buffer.from(expected ?? '')];
  return other.length > 0 && one.length === other.length && timingSafeEqual(one, other);
}
