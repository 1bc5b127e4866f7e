import { dirname } from 'node:path';
import { executablesIn, findPrograms, pathFolders } from './find-programs.ts';
import { envtestDownloads, etcdDownloads, kubernetesDownloads } from './releases.ts';
import { isBefore, minorOf, parseVersion, satisfies, supportsStreamingLists, versionOf } from './versions.ts';

/** The version of Kubernetes that is installed unless another is asked for. */
const DEFAULT_KUBERNETES_VERSION = '1.34.3';
const CONTROLLERS = ['kube-controller-manager', 'kube-scheduler'] as const;

/** From this version on, the API server's streaming lists cannot be switched off. */
const STREAMING_LISTS_LOCKED = '1.38';

/** The paths of a control plane's programs. */
export interface KubernetesPrograms {
  /** Of the API server, such as `1.34.3`. */
  version: string;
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

/** Where to look first, and whom to tell of an installation. */
interface Search {
  folders: string[];
  onProgress: Wanted['onProgress'];
}

const isMac = () => process.platform === 'darwin';

/** Finds or installs the programs of a control plane. The API server comes first, and the others have to suit it. */
export async function findKubernetesPrograms(wanted: Wanted): Promise<KubernetesPrograms> {
  const asked = wanted.version ?? (process.env['STEERSMAN_TEST_KUBERNETES_VERSION'] || undefined);
  const assets = process.env['KUBEBUILDER_ASSETS'];
  const search = { folders: assets ? [assets] : [], onProgress: wanted.onProgress };

  const apiServer = await findApiServer(asked === undefined ? undefined : parseVersion(asked), search);
  const version = await versionOf(apiServer);
  search.folders.push(dirname(apiServer));
  const controllers = await findControllers(wanted, { path: apiServer, version }, search);
  return {
    version,
    etcd: await findEtcd(version, search),
    apiServer,
    controllerManager: controllers['kube-controller-manager'],
    scheduler: controllers['kube-scheduler'],
    kubectl: executablesIn([dirname(apiServer), ...pathFolders()], 'kubectl')[0],
  };
}

async function findApiServer(asked: string | undefined, search: Search): Promise<string> {
  // envtest skips most patch releases.
  const version = asked ?? (isMac() ? minorOf(DEFAULT_KUBERNETES_VERSION) : DEFAULT_KUBERNETES_VERSION);
  const found = await findPrograms({
    ...search,
    name: `kubernetes-${version}`,
    programs: ['kube-apiserver'],
    accept: async (path) => asked === undefined || satisfies(await versionOf(path), asked),
    conda: [`kubernetes-server=${version}`, `kubernetes-client=${version}`],
    downloads: () =>
      isMac()
        ? envtestDownloads(version)
        : kubernetesDownloads(version, ['kube-apiserver', ...CONTROLLERS, 'kubectl']),
  });
  return found['kube-apiserver'];
}

/** Unless they are installed beside the API server, these must have its minor version. */
async function findControllers(wanted: Wanted, server: { path: string; version: string }, search: Search) {
  const version = minorOf(server.version || DEFAULT_KUBERNETES_VERSION);
  const programs = CONTROLLERS.filter((name) =>
    name === 'kube-scheduler' ? wanted.scheduler : wanted.controllerManager,
  );
  try {
    return await findPrograms({
      ...search,
      name: `kubernetes-controllers-${version}`,
      programs,
      accept: async (path) =>
        dirname(path) === dirname(server.path) || satisfies(await versionOf(path), version),
      conda: [`kubernetes-server=${version}`],
      ...(!isMac() && { downloads: () => kubernetesDownloads(version, CONTROLLERS) }),
    });
  } catch (cause) {
    const source =
      isMac() && process.arch === 'x64'
        ? '\nconda-forge has none for an Intel Mac. Build them with "make WHAT=cmd/PROGRAM" in a checkout of Kubernetes.'
        : '';
    throw new Error(
      `${(cause as Error).message}${source}\nA test cluster starts without them if it has "garbageCollector: false" ` +
        'and no "nodes". Owned objects and deleted namespaces then stay, and workloads get no Pods.',
      { cause },
    );
  }
}

async function findEtcd(serverVersion: string, search: Search): Promise<string> {
  // 3.4.16 is the oldest that was tried; --unsafe-no-fsync is missing from early releases of 3.4.
  const suitable = isBefore(serverVersion, STREAMING_LISTS_LOCKED)
    ? { name: 'etcd-3', conda: ['etcd>=3.4.16,<4'] }
    : { name: 'etcd-3.6', accept: async (path: string) => supportsStreamingLists(await versionOf(path)) };
  return (await findPrograms({ ...search, ...suitable, programs: ['etcd'], downloads: etcdDownloads })).etcd;
}
