/** A serving certificate, its key, and the certificate of the CA that signed it, each as PEM. */
export interface ServingCertificate {
  readonly authority: string;
  readonly cert: string;
  readonly key: string;
}

/** Makes a CA and has it sign one certificate for these DNS names and IP addresses. The CA's key is then dropped. */
export async function issueCertificate(
  hosts: readonly string[],
  period: { notBefore: Date; notAfter: Date },
): Promise<ServingCertificate> {
  // The ASN.1 libraries are slow to load, and most processes never make a certificate.
  const { makeCertificates } = await import('./x509.ts');
  return makeCertificates(hosts, period);
}
