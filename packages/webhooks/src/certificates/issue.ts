import { issueCertificate } from '@steersman/core/extension';
import type { KeyPair } from './key-pair.ts';

/** A serving certificate with the CA that has signed it. */
export interface Issued extends KeyPair {
  readonly authority: string;
}

/** The API server's clock may be behind ours. */
const BACKDATING = 3_600_000;

/** A new CA and its one serving certificate. */
export function issue(host: string, now: number, lifetime: number): Promise<Issued> {
  return issueCertificate([host], {
    notBefore: new Date(now - BACKDATING),
    notAfter: new Date(now + lifetime),
  });
}
