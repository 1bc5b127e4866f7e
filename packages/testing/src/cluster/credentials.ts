import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';

/** A certificate and its private key, as PEM. */
export interface Certificate {
  cert: string;
  key: string;
}

/** A kubeconfig in memory and on disk. */
export interface KubeConfigFile {
  kubeConfig: KubeConfig;
  path: string;
}

/** What a kubeconfig with one context holds, under the field names of the file. */
export interface Access {
  cluster: Record<string, unknown>;
  user: Record<string, unknown>;
  namespace?: string | undefined;
}

const DAY = 86_400_000;

/** A self-signed serving certificate for 127.0.0.1 and localhost. Clients trust it directly. */
export async function createLoopbackCertificate(): Promise<Certificate> {
  const { generate } = await import('selfsigned');
  const altNames = [
    { type: 2 as const, value: 'localhost' },
    { type: 7 as const, ip: '127.0.0.1' },
  ];
  const generated = await generate([{ name: 'commonName', value: `steersman-${randomName()}` }], {
    keyType: 'ec',
    algorithm: 'sha256',
    notBeforeDate: new Date(Date.now() - DAY),
    notAfterDate: new Date(Date.now() + 365 * DAY),
    extensions: [
      // Clients on rustls refuse a server whose own certificate is marked as an authority.
      { name: 'basicConstraints', cA: false },
      { name: 'subjectAltName', altNames },
    ],
  });
  return { cert: generated.cert, key: generated.private };
}

/** An unguessable bearer token. */
export function createToken(): string {
  return randomBytes(24).toString('hex');
}

/** Eight characters that may end any Kubernetes name. */
export function randomName(): string {
  return randomBytes(4).toString('hex');
}

/** Access by token to a server on loopback. */
export function loopbackAccess(port: number, { cert }: Certificate, token: string): Access {
  const authority = Buffer.from(cert).toString('base64');
  return {
    cluster: { server: `https://127.0.0.1:${port}`, 'certificate-authority-data': authority },
    user: { token },
  };
}

/** Reads a kubeconfig file. */
export function readKubeConfig(path: string): KubeConfigFile {
  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromFile(path);
  return { kubeConfig, path };
}

/** Writes a kubeconfig with one context, which only this user can read. */
export function writeKubeConfig(folder: string, { cluster, user, namespace }: Access): KubeConfigFile {
  const name = 'steersman-test';
  const path = join(folder, `kubeconfig-${randomName()}.json`);
  const content = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
    'current-context': name,
  };
  writeFileSync(path, JSON.stringify(content, undefined, 2), { mode: 0o600 });
  return readKubeConfig(path);
}
