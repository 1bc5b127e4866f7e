import { createPrivateKey, X509Certificate } from 'node:crypto';

/** A serving certificate and its key, in PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** When the first certificate in the text expires, in milliseconds since 1970. */
export function expiryOf(cert: string): number {
  return Date.parse(new X509Certificate(cert).validTo);
}

/** Whether both parts can be read, and belong together. */
export function isWhole({ cert, key }: KeyPair): boolean {
  try {
    return new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}

/** The certificates in a PEM bundle that have not expired, each once and in one spelling. */
export function authoritiesIn(bundle: string, now: number): string[] {
  const blocks = bundle.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) ?? [];
  const valid = blocks.flatMap((block) => {
    try {
      return expiryOf(block) > now ? [new X509Certificate(block).toString()] : [];
    } catch {
      return [];
    }
  });
  return [...new Set(valid)];
}

/** Whether this CA has signed the certificate. */
export function isSignedBy(cert: string, authority: string): boolean {
  return new X509Certificate(cert).verify(new X509Certificate(authority).publicKey);
}

/** Text as Kubernetes stores bytes. */
export function toBase64(text: string): string {
  return Buffer.from(text).toString('base64');
}

/** The inverse of {@link toBase64}. Nothing gives empty text. */
export function fromBase64(encoded: string | undefined): string {
  return Buffer.from(encoded ?? '', 'base64').toString();
}
