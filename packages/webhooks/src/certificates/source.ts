import type { ResourceType } from '@steersman/core';
import type { KeyPair } from './key-pair.ts';

/** An object whose changes call for another look. */
export interface Watched {
  readonly type: ResourceType;
  readonly name: string;
  readonly namespace?: string;
}

/** The `caBundle`s that name this operator's Service, as they were at one moment. */
export interface Bundles {
  /** Puts `change` of each in its place. Rejects with a 409 if an object that has to change is no longer as it was. */
  write(change: (bundle: string) => string): Promise<void>;
}

/** What shows a certificate. */
export interface Holder {
  readonly pair: KeyPair | undefined;
  readonly hasValidCertificate: boolean;
  use(pair: KeyPair): void;
}

/** Keeps a server supplied with a certificate that the API server trusts. */
export interface CertificateSource {
  readonly watched: readonly Watched[];
  /** Takes the step that is due, and resolves to the milliseconds until it has to look again. */
  refresh(holder: Holder, readBundles: () => Promise<Bundles>): Promise<number>;
}
