import { readdirSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import tls from 'node:tls';

/** Where Linux distributions keep their bundle of authorities. As in kubectl, the first that exists counts. */
const BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/pki/tls/cacert.pem',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const FOLDERS = ['/etc/ssl/certs', '/etc/pki/tls/certs'];
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** Node has this function from 22.15 on. It is the only way to the stores of macOS and Windows, which are not files. */
const { getCACertificates } = tls as { getCACertificates?: (type: 'default' | 'system') => string[] };

/**
 * The authorities to trust when a kubeconfig names none, one PEM certificate each: those that kubectl would find on
 * this machine, and those that Node trusts by default. Node by itself ignores the system's store and `SSL_CERT_FILE`.
 */
export function systemAuthorities(env: NodeJS.ProcessEnv): string[] {
  const bundles = env['SSL_CERT_FILE'] ? [env['SSL_CERT_FILE']] : BUNDLES;
  const folders = env['SSL_CERT_DIR'] ? env['SSL_CERT_DIR'].split(delimiter) : FOLDERS;
  const texts = [
    bundles.map(contentOf).find(Boolean) ?? '',
    ...folders.flatMap(filesIn).map(contentOf),
    contentOf(env['NODE_EXTRA_CA_CERTS'] ?? ''),
    ...(getCACertificates?.('default') ?? tls.rootCertificates),
    ...(process.platform === 'linux' ? [] : (getCACertificates?.('system') ?? [])),
  ];
  // Most authorities are in several of these places, and parsing a certificate is what costs time.
  const certificates = texts.flatMap((text) => text.match(CERTIFICATE) ?? []);
  return [...new Map(certificates.map((pem) => [pem.replace(/\s/g, ''), pem])).values()];
}

/** As in kubectl, a file or folder that cannot be read adds no authority, and is no error. */
function contentOf(file: string): string {
  try {
    return readFileSync(file, 'latin1');
  } catch {
    return '';
  }
}

function filesIn(folder: string): string[] {
  try {
    return readdirSync(folder).map((name) => join(folder, name));
  } catch {
    return [];
  }
}
