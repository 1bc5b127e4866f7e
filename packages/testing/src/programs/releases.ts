/** Where each project publishes its programs and their hashes. */
import { parse } from 'yaml';
import { downloadText, type Download } from './download.ts';
import { compareVersions, minorOf, parseVersion, satisfies } from './versions.ts';

const ETCD_RELEASE = 'v3.6.5';
const MICROMAMBA_RELEASE = '2.9.0-0';
const ENVTEST_INDEX =
  'https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml';

/** By release, such as `v1.34.1`, and then by the archive's name. */
interface EnvtestIndex {
  releases?: Record<string, Record<string, { hash?: string; selfLink?: string } | null> | null>;
}

function origin(variable: string, official: string): string {
  return (process.env[variable] || official).replace(/\/+$/, '');
}

function goArchitecture(): string {
  return ({ x64: 'amd64', ppc64: 'ppc64le' } as Record<string, string>)[process.arch] ?? process.arch;
}

/** Programs of Kubernetes' own release, which has the servers for Linux only. */
export async function kubernetesDownloads(version: string, programs: readonly string[]): Promise<Download[]> {
  if (process.platform !== 'linux')
    throw new Error('Kubernetes publishes its servers for Linux only. On Windows, use WSL.');
  const base = origin('STEERSMAN_TEST_KUBERNETES_MIRROR', 'https://dl.k8s.io/release');
  const isMinor = version === minorOf(version);
  const release = isMinor ? parseVersion(await downloadText(`${base}/stable-${version}.txt`)) : version;
  return programs.map((program) => {
    const url = `${base}/v${release}/bin/linux/${goArchitecture()}/${program}`;
    return { url, checksumUrl: `${url}.sha256` };
  });
}

/** The newest matching envtest archive of controller-tools, with kube-apiserver, etcd and kubectl. */
export async function envtestDownloads(version: string): Promise<Download[]> {
  const indexUrl = origin('STEERSMAN_TEST_ENVTEST_INDEX', ENVTEST_INDEX);
  const platform = `${process.platform}-${goArchitecture()}`;
  const archives = envtestArchives(await downloadText(indexUrl), platform);
  const archive = archives.findLast(({ release }) => satisfies(release, version));
  if (!archive) {
    const known = archives.map(({ release }) => release).join(', ');
    const remedy = known
      ? `Set kubernetesVersion to one of ${known}.`
      : 'Its index lists no archive for that platform; check STEERSMAN_TEST_ENVTEST_INDEX and your proxy.';
    throw new Error(`envtest has no Kubernetes ${version} for ${platform}. ${remedy}`);
  }
  const extract = ['kube-apiserver', 'etcd', 'kubectl'].map((name) => `controller-tools/envtest/${name}`);
  return [{ url: new URL(archive.selfLink, indexUrl).href, sha512: archive.hash, extract }];
}

/** The index's archives for one platform, oldest first, without alphas and betas. */
function envtestArchives(index: string, platform: string) {
  let releases: EnvtestIndex['releases'];
  try {
    releases = (parse(index) as EnvtestIndex | null)?.releases;
  } catch {
    // What is not YAML, such as a proxy's login page, lists no archive.
  }
  return Object.entries(releases ?? {})
    .flatMap(([tag, files]) => {
      const { hash, selfLink } = files?.[`envtest-${tag}-${platform}.tar.gz`] ?? {};
      return hash && selfLink && /^v[\d.]+$/.test(tag) ? [{ release: tag.slice(1), hash, selfLink }] : [];
    })
    .toSorted((a, b) => compareVersions(a.release, b.release));
}

/** The archive of etcd's own release. */
export function etcdDownloads(): Download[] {
  const base = `${origin('STEERSMAN_TEST_ETCD_MIRROR', 'https://github.com/etcd-io/etcd/releases/download')}/${ETCD_RELEASE}`;
  const name = `etcd-${ETCD_RELEASE}-${process.platform}-${goArchitecture()}`;
  const url = `${base}/${name}.${process.platform === 'linux' ? 'tar.gz' : 'zip'}`;
  return [{ url, checksumUrl: `${base}/SHA256SUMS`, extract: [`${name}/etcd`] }];
}

/** micromamba, which is a single executable. It is named after conda's word for the platform. */
export function micromambaDownload(): Download {
  const official = 'https://github.com/mamba-org/micromamba-releases/releases/download';
  const isMac = process.platform === 'darwin';
  const architectures: Record<string, string> = { x64: '64', arm64: isMac ? 'arm64' : 'aarch64' };
  const platform = `${isMac ? 'osx' : process.platform}-${architectures[process.arch] ?? goArchitecture()}`;
  const url = `${origin('STEERSMAN_TEST_MICROMAMBA_MIRROR', official)}/${MICROMAMBA_RELEASE}/micromamba-${platform}`;
  return { url, checksumUrl: `${url}.sha256` };
}
