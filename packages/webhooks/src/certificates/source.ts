import type { ResourceType } from '@steersman/core';
import type { KeyPair } from './key-pair.ts';

/** An object whose changes call for a refresh. */
export interface Watched {
  readonly type: ResourceType;
  readonly name: string;
  readonly namespace?: string;
}

/** The `caBundle`s that name this operator's Service, as they were at one moment. */
export interface Bundles {
  /**
   * Replaces each bundle with the result of `change`. Rejects with a 409 if its object has changed since it was read.
   */
  write(change: (bundle: string) => string): Promise<void>;
}

/** The server that serves the certificate. */
export interface Holder {
  readonly pair: KeyPair | undefined;
  readonly hasValidCertificate: boolean;
  use(pair: KeyPair): void;
}

/** Keeps a server supplied with a certificate that the API server trusts. */
export interface CertificateSource {
  readonly watched: readonly Watched[];
  /** Takes the step of a renewal that is due, and resolves to the milliseconds until the next refresh is needed. */
  refresh(holder: Holder, readBundles: () => Promise<Bundles>): Promise<number>;
}
