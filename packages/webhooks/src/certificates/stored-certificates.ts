import { X509Certificate } from 'node:crypto';
import { ConfigurationError } from '@steersman/core';
import type { Secret } from '@steersman/core/kinds';
import {
  authoritiesIn,
  expiryOf,
  fromBase64,
  isSignedBy,
  isWhole,
  toBase64,
  type KeyPair,
} from './key-pair.ts';

/** What the Secret holds. */
export interface StoredCertificates {
  /** `tls.crt` and `tls.key`: the certificate that every replica serves. */
  readonly current: KeyPair;
  /** `next.crt` and `next.key`: the next certificate, which waits here until the API servers trust its CA. */
  readonly next?: KeyPair | undefined;
  /** `ca.crt`: the CAs that the API servers are to trust. */
  readonly authorities: readonly string[];
}

const FORMAT_ANNOTATION = 'webhooks.steersman.dev/format';
const FORMAT = '1';

/** The Secret's fields for these certificates. */
export function toSecret({ current, next, authorities }: StoredCertificates) {
  return {
    type: 'kubernetes.io/tls',
    metadata: { annotations: { [FORMAT_ANNOTATION]: FORMAT } },
    data: {
      'tls.crt': toBase64(current.cert),
      'tls.key': toBase64(current.key),
      'ca.crt': toBase64(authorities.join('')),
      ...(next && { 'next.crt': toBase64(next.cert), 'next.key': toBase64(next.key) }),
    },
  };
}

/**
 * The usable parts of the Secret. It leaves out a pair that is damaged, expired, for another host or signed by none of the CAs.
 *
 * @throws ConfigurationError if somebody else has written the Secret, which is then never overwritten.
 */
export function fromSecret(secret: Secret, host: string, now: number): Partial<StoredCertificates> {
  const { name, namespace, annotations } = secret.metadata;
  const format = annotations?.[FORMAT_ANNOTATION];
  if (format !== FORMAT) {
    const origin =
      format === undefined ? 'was not made by Steersman' : 'was made by a later release of Steersman';
    throw new ConfigurationError(
      `The Secret ${namespace}/${name} ${origin}. Delete it, or mount it and set the option "certificate.folder".`,
    );
  }
  const text = (key: string): string => fromBase64(secret.data?.[key]);
  const authorities = authoritiesIn(text('ca.crt'), now);
  const usable = (prefix: string): KeyPair | undefined => {
    const pair = { cert: text(`${prefix}.crt`), key: text(`${prefix}.key`) };
    const isUsable =
      isWhole(pair) &&
      expiryOf(pair.cert) > now &&
      new X509Certificate(pair.cert).checkHost(host) !== undefined &&
      authorities.some((authority) => isSignedBy(pair.cert, authority));
    return isUsable ? pair : undefined;
  };
  return { current: usable('tls'), next: usable('next'), authorities };
}
