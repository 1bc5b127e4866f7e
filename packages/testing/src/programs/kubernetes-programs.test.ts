import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { findKubernetesPrograms, type KubernetesPrograms } from './kubernetes-programs.ts';
import { script, sha256, useMirror } from './mirror.fixture.ts';

const mirror = useMirror();
const { program, onProgress } = mirror;
const ALL = { controllerManager: true, scheduler: true, onProgress };
const NO_CONTROLLERS = { controllerManager: false, scheduler: false, onProgress };

const { platform, arch } = process;
function runOn(machine: { platform: string; arch: string }) {
  for (const [name, value] of Object.entries(machine))
    Object.defineProperty(process, name, { value, configurable: true });
}
beforeEach(() => runOn({ platform: 'linux', arch: 'x64' }));
afterEach(() => runOn({ platform, arch }));

/** What each program prints, which tells where it came from. */
function outputsOf(found: KubernetesPrograms) {
  const paths = Object.entries(found).filter(([name]) => name !== 'version');
  const run = (path: string | undefined) => path && execFileSync(path).toString().trim();
  return Object.fromEntries(paths.map(([name, path]) => [name, run(path)]));
}

function archiveOf(folder: string, programs: string[], label: string): Buffer {
  for (const name of programs) program(`source/${folder}/${name}`, `echo ${name} ${label}`);
  return execFileSync('tar', ['-czf', '-', '-C', `${mirror.root}/source`, folder]);
}

function publishKubernetes(minor: string, release: string) {
  mirror.files[`/kubernetes/stable-${minor}.txt`] = `${release}\n`;
  for (const name of ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl'])
    mirror.publish(`/kubernetes/${release}/bin/linux/amd64/${name}`, script(`echo ${name} ${release}`));
}

function publishEtcd() {
  const name = 'etcd-v3.6.5-linux-amd64';
  const archive = archiveOf(name, ['etcd'], '3.6.5');
  mirror.files[`/etcd/v3.6.5/${name}.tar.gz`] = archive;
  mirror.files['/etcd/v3.6.5/SHA256SUMS'] = `${sha256('')}  other.zip\n${sha256(archive)}  ${name}.tar.gz\n`;
}

test('installs Kubernetes and etcd from the layout of their releases', async () => {
  publishKubernetes('1.30', 'v1.30.14');
  publishEtcd();
  program('assets/kube-apiserver', 'echo Kubernetes v1.300.0');

  expect(outputsOf(await findKubernetesPrograms({ ...ALL, version: 'v1.30' }))).toEqual({
    etcd: 'etcd 3.6.5',
    apiServer: 'kube-apiserver v1.30.14',
    controllerManager: 'kube-controller-manager v1.30.14',
    scheduler: 'kube-scheduler v1.30.14',
    kubectl: 'kubectl v1.30.14',
  });
});

test("envtest's assets suffice without the garbage collector, and else get controllers of their version", async () => {
  const etcd = program('assets/etcd');
  const apiServer = program('assets/kube-apiserver', 'echo Kubernetes v1.31.2');
  expect(await findKubernetesPrograms(NO_CONTROLLERS)).toEqual({ version: '1.31.2', etcd, apiServer });
  expect(mirror.requested).toEqual([]);

  program('path/kube-controller-manager', 'echo Kubernetes v1.34.3');
  publishKubernetes('1.31', 'v1.31.14');
  expect(outputsOf(await findKubernetesPrograms(ALL))).toMatchObject({
    apiServer: 'Kubernetes v1.31.2',
    controllerManager: 'kube-controller-manager v1.31.14',
  });
});

test.each([
  ['1.37.3', 'etcd Version: 3.4.16'],
  ['1.38.0', 'etcd 3.6.5'],
])('Kubernetes %s, which finds an etcd without streaming lists, gets "%s"', async (version, etcd) => {
  program('assets/kube-apiserver', `echo Kubernetes v${version}`);
  program('path/etcd', 'echo etcd Version: 3.4.16');
  publishEtcd();
  expect(outputsOf(await findKubernetesPrograms(NO_CONTROLLERS))).toMatchObject({ etcd });
});

test.each(['latest', '../1.30', 1.3])('refuses the version %p', async (version) => {
  const wanted = { ...ALL, version: version as string };
  await expect(findKubernetesPrograms(wanted)).rejects.toThrow('is not a Kubernetes version');
});

describe('on a Mac', () => {
  const INDEX = '/envtest/index.yaml';

  beforeEach(() => {
    runOn({ platform: 'darwin', arch: 'arm64' });
    const releases: Record<string, Record<string, object>> = {};
    // Like the real index, this one is in no order.
    for (const tag of ['v1.34.10', 'v1.34.11-beta.0', 'v1.35.0', 'v1.34.2']) {
      for (const target of ['darwin-amd64', 'darwin-arm64']) {
        const name = `envtest-${tag}-${target}.tar.gz`;
        const programs = ['etcd', 'kube-apiserver', 'kubectl'];
        const archive = archiveOf('controller-tools/envtest', programs, `${tag} ${target}`);
        mirror.files[`/envtest/${name}`] = archive;
        const hash = createHash('sha512').update(archive).digest('hex');
        (releases[tag] ??= {})[name] = { hash, selfLink: `${mirror.origin}/moved/envtest/${name}` };
      }
    }
    mirror.files[INDEX] = stringify({ releases });
  });

  test('takes the API server and etcd from envtest, and the controllers from conda-forge, once', async () => {
    const built = program('source/controller', 'echo from conda-forge');
    const install = `for name in kube-controller-manager kube-scheduler; do cp '${built}' "$5/bin/$name"; done`;
    mirror.publish(
      '/micromamba/2.9.0-0/micromamba-osx-arm64',
      script(`echo "$@" > '${mirror.root}/args'; mkdir -p "$5/bin"; ${install}`),
    );

    const found = await findKubernetesPrograms(ALL);
    expect(outputsOf(found)).toEqual({
      etcd: 'etcd v1.34.10 darwin-arm64',
      apiServer: 'kube-apiserver v1.34.10 darwin-arm64',
      kubectl: 'kubectl v1.34.10 darwin-arm64',
      controllerManager: 'from conda-forge',
      scheduler: 'from conda-forge',
    });
    const args = readFileSync(join(mirror.root, 'args'), 'utf8');
    const [, condaRoot] = /-c conda-forge kubernetes-server=1\.34 --root-prefix (.*)/.exec(args)!;
    expect(existsSync(condaRoot!)).toBe(false);

    mirror.requested = [];
    expect([await findKubernetesPrograms(ALL), mirror.requested]).toEqual([found, []]);
  });

  test.each([
    ['arm64', 'darwin-arm64', /From conda-forge: Cannot download/],
    ['x64', 'darwin-amd64', /Intel Mac. Build them/],
  ])('says on %s what is off without the controllers, and starts without them', async (cpu, target, why) => {
    runOn({ platform: 'darwin', arch: cpu });
    const failure = findKubernetesPrograms({ ...ALL, version: '1.34.2' });
    await expect(failure).rejects.toThrow(why);
    await expect(failure).rejects.toThrow(/"garbageCollector: false".*Owned objects/);
    const found = await findKubernetesPrograms({ ...NO_CONTROLLERS, version: '1.34.2' });
    expect(outputsOf(found)).toMatchObject({ apiServer: `kube-apiserver v1.34.2 ${target}` });
  });

  test('names the releases that envtest has', async () => {
    await expect(findKubernetesPrograms({ ...ALL, version: '1.34.1' })).rejects.toThrow(
      'no Kubernetes 1.34.1 for darwin-arm64. Set kubernetesVersion to one of 1.34.2, 1.34.10, 1.35.0.',
    );
  });

  test.each([
    [
      'a changed archive',
      '/envtest/envtest-v1.34.10-darwin-arm64.tar.gz',
      'other',
      /SHA-512 \w+, not the pub/,
    ],
    ['a login page for an index', INDEX, '<html>\n<p>a: b: c</p>', /index lists no archive/],
    ['an empty index', INDEX, '', /index lists no archive/],
  ])('installs nothing with %s', async (_, path, content, message) => {
    mirror.files[path] = content;
    await expect(findKubernetesPrograms(ALL)).rejects.toThrow(message);
    expect(mirror.cached()).toEqual([]);
  });
});
