import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import { issueCertificate } from '@steersman/core/extension';

/** A serving certificate, its private key and the CA that has signed it, as PEM. */
export interface Certificate {
  authority: string;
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

/** A serving certificate for 127.0.0.1 and localhost, from a CA of its own. */
export async function createLoopbackCertificate(): Promise<Certificate> {
  const period = { notBefore: new Date(Date.now() - DAY), notAfter: new Date(Date.now() + 365 * DAY) };
  return issueCertificate(['localhost', '127.0.0.1'], period);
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
export function loopbackAccess(port: number, certificate: Certificate, token: string): Access {
  const authority = Buffer.from(certificate.authority).toString('base64');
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

/** A kubeconfig with one context. */
export function kubeConfigText({ cluster, user, namespace }: Access): string {
  const name = 'steersman-test';
  const content = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
    'current-context': name,
  };
  return JSON.stringify(content, undefined, 2);
}

/** Writes a kubeconfig with one context, which only this user can read. */
export function writeKubeConfig(folder: string, access: Access): KubeConfigFile {
  const path = join(folder, `kubeconfig-${randomName()}.json`);
  writeFileSync(path, kubeConfigText(access), { mode: 0o600 });
  return readKubeConfig(path);
}
