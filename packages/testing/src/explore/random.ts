import { hash } from 'node:crypto';

/** A whole number below 2^32 that depends only on the seed and the subject, so that no choice shifts another. */
export function randomFor(seed: number, subject: string): number {
  return hash('sha256', `${seed} ${subject}`, 'buffer').readUInt32BE(0);
}
