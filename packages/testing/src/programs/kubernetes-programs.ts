import { execFile } from 'node:child_process';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import type { Download } from './download.ts';
import { executablesIn, findPrograms, pathFolders } from './find-programs.ts';

/** The version of Kubernetes that is installed unless another is asked for. */
const DEFAULT_KUBERNETES_VERSION = '1.34.3';
const ETCD_RELEASE = 'v3.6.5';

/** The paths of a control plane's programs. */
export interface KubernetesPrograms {
  etcd: string;
  apiServer: string;
  controllerManager: string | undefined;
  scheduler: string | undefined;
  kubectl: string | undefined;
}

interface Wanted {
  version?: string | undefined;
  controllerManager: boolean;
  scheduler: boolean;
  onProgress?: ((line: string) => void) | undefined;
}

/** Finds or installs the programs of a control plane. */
export async function findKubernetesPrograms(wanted: Wanted): Promise<KubernetesPrograms> {
  const asked = parseVersion(
    wanted.version ?? (process.env['STEERSMAN_TEST_KUBERNETES_VERSION'] || undefined),
  );
  const version = asked ?? DEFAULT_KUBERNETES_VERSION;
  const assets = process.env['KUBEBUILDER_ASSETS'];
  const common = { folders: assets ? [assets] : [], onProgress: wanted.onProgress };

  const programs: ('kube-apiserver' | 'kube-controller-manager' | 'kube-scheduler')[] = ['kube-apiserver'];
  if (wanted.controllerManager) programs.push('kube-controller-manager');
  if (wanted.scheduler) programs.push('kube-scheduler');

  const servers = await findPrograms({
    ...common,
    name: `kubernetes-${version}`,
    programs,
    accept: async (path) => asked === undefined || `${await versionOf(path)}.`.startsWith(`${asked}.`),
    conda: [`kubernetes-server=${version}`, `kubernetes-client=${version}`],
    downloads: () => kubernetesDownloads(version),
  });
  // 3.4.16 is the oldest that was tried; --unsafe-no-fsync is missing from early releases of 3.4.
  const { etcd } = await findPrograms({
    ...common,
    name: 'etcd-3',
    programs: ['etcd'],
    conda: ['etcd>=3.4.16,<4'],
    downloads: etcdDownloads,
  });
  const apiServer = servers['kube-apiserver'];
  const [kubectl] = executablesIn([dirname(apiServer), ...pathFolders()], 'kubectl');
  return {
    etcd,
    apiServer,
    controllerManager: servers['kube-controller-manager'],
    scheduler: servers['kube-scheduler'],
    kubectl,
  };
}

function parseVersion(version: unknown): string | undefined {
  if (version === undefined) return undefined;
  // A number is refused, since 1.30 would be read as 1.3.
  const parsed = typeof version === 'string' && /^v?(1\.\d+(?:\.\d+)?)$/.exec(version.trim())?.[1];
  if (parsed) return parsed;
  throw new TypeError(
    `${JSON.stringify(version)} is no Kubernetes version; use text such as '1.33' or '1.33.4'.`,
  );
}

/** The version that a program reports, such as `1.34.3`. Empty if it reports none. */
export async function versionOf(path: string): Promise<string> {
  const { stdout } = await promisify(execFile)(path, ['--version']).catch(() => ({ stdout: '' }));
  return /\d+\.\d+\.\d+/.exec(stdout)?.[0] ?? '';
}

function origin(variable: string, official: string): string {
  return (process.env[variable] || official).replace(/\/+$/, '');
}

function goArchitecture(): string {
  return ({ x64: 'amd64', ppc64: 'ppc64le' } as Record<string, string>)[process.arch] ?? process.arch;
}

async function kubernetesDownloads(version: string): Promise<Download[]> {
  if (process.platform !== 'linux') {
    throw new Error(
      'Kubernetes publishes its servers for Linux only. Set KUBEBUILDER_ASSETS to a build of them.',
    );
  }
  const base = origin('STEERSMAN_TEST_KUBERNETES_MIRROR', 'https://dl.k8s.io/release');
  const { downloadText } = await import('./download.ts');
  const isMinor = version.split('.').length === 2;
  const release = isMinor ? parseVersion(await downloadText(`${base}/stable-${version}.txt`)) : version;
  return ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl'].map((program) => {
    const url = `${base}/v${release}/bin/linux/${goArchitecture()}/${program}`;
    return { url, checksumUrl: `${url}.sha256` };
  });
}

function etcdDownloads(): Download[] {
  const base = `${origin('STEERSMAN_TEST_ETCD_MIRROR', 'https://github.com/etcd-io/etcd/releases/download')}/${ETCD_RELEASE}`;
  const name = `etcd-${ETCD_RELEASE}-${process.platform}-${goArchitecture()}`;
  const url = `${base}/${name}.${process.platform === 'linux' ? 'tar.gz' : 'zip'}`;
  return [{ url, checksumUrl: `${base}/SHA256SUMS`, extract: [`${name}/etcd`] }];
}
