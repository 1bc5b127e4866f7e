import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { setEnvironment } from '../runners/shared-cluster.ts';
import { startOwner } from '../process/owner.fixture.ts';
import { eventually, waitFor } from '../wait-for.ts';
import { executablesIn, findPrograms, pathFolders } from './find-programs.ts';
import { findKubernetesPrograms } from './kubernetes-programs.ts';

const TOOLS = ['tar', 'gzip', 'mkdir', 'cp'].map((tool) => executablesIn(pathFolders(), tool)[0]!);

let root: string;
let server: Server;
let origin: string;
let serve: (path: string) => string | Buffer | undefined;
let requested: string[];
let progress: string[];
let restore: () => void;

const onProgress = (line: string) => void progress.push(line);
const sha256 = (content: string | Buffer) => createHash('sha256').update(content).digest('hex');
const script = (body: string) => `#!/bin/sh\n${body}\n`;
const cached = () => readdirSync(join(root, 'cache'));

function program(path: string, body = 'true') {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), script(body), { mode: 0o755 });
  return join(root, path);
}

const tool = () => ({
  name: 'tool-1',
  programs: ['tool'] as const,
  conda: ['tool=1'],
  downloads: () => [{ url: `${origin}/moved/tool`, checksumUrl: `${origin}/tool.sha256` }],
  onProgress,
});

beforeEach(async () => {
  root = mkdtempSync(join(tmpdir(), 'steersman-programs-'));
  mkdirSync(join(root, 'path'));
  for (const path of TOOLS) symlinkSync(path, join(root, 'path', basename(path)));
  [requested, progress] = [[], []];
  serve = (path) =>
    ({ '/tool': script('echo downloaded'), '/tool.sha256': sha256(script('echo downloaded')) })[path];
  server = createServer(({ url = '' }, response) => {
    if (url.startsWith('/moved/')) return void response.writeHead(302, { location: url.slice(6) }).end();
    requested.push(url);
    const content = serve(url);
    response.statusCode = content === undefined ? 404 : 200;
    response.end(content);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  restore = setEnvironment({
    PATH: join(root, 'path'),
    STEERSMAN_TEST_CACHE_DIR: join(root, 'cache'),
    STEERSMAN_TEST_KUBERNETES_MIRROR: `${origin}/kubernetes/`,
    STEERSMAN_TEST_ETCD_MIRROR: `${origin}/etcd`,
    STEERSMAN_TEST_KUBERNETES_VERSION: '',
    KUBEBUILDER_ASSETS: join(root, 'assets'),
    no_proxy: '*',
  });
});

afterEach(() => {
  restore();
  server.close();
  rmSync(root, { recursive: true });
});

test('looks in the given folders, then the cache, then PATH', async () => {
  for (const place of ['path/tool', 'cache/tool-1/bin/tool', 'given/tool']) {
    const path = program(place);
    expect(await findPrograms({ ...tool(), folders: [join(root, 'given')] })).toEqual({ tool: path });
  }
  expect([requested, progress]).toEqual([[], []]);
});

test('prefers conda-forge to a download, and keeps the prefix where conda made it', async () => {
  const source = program('source/tool', 'echo conda');
  program('path/micromamba', `echo "$@" > '${root}/args'; mkdir -p "$5/bin"; cp '${source}' "$5/bin"`);
  expect(execFileSync((await findPrograms(tool())).tool).toString()).toBe('conda\n');
  const args = readFileSync(join(root, 'args'), 'utf8');
  const [, prefix] = /-p (.*) --override-channels -c conda-forge tool=1/.exec(args)!;
  expect([readdirSync(`${prefix}/bin`), requested]).toEqual([['tool'], []]);
});

test('downloads when conda fails, with progress, once for any number of callers', async () => {
  program('path/micromamba', 'exit 1');
  for (const found of await Promise.all([1, 2, 3].map(() => findPrograms(tool())))) {
    expect(execFileSync(found.tool).toString()).toBe('downloaded\n');
  }
  expect(requested).toEqual(['/tool.sha256', '/tool']);
  expect(progress).toContainEqual(expect.stringContaining('tool: 100%'));
  expect(cached()).toHaveLength(2);
});

test.each([
  ['a wrong checksum', sha256('other'), 'not the published'],
  ['a checksum for another file', `${sha256(script('true'))}  other`, 'no SHA-256 for tool'],
  ['a login page for a checksum', '<html>', 'no SHA-256 for tool'],
  ['no checksum', undefined, 'HTTP 404'],
])('installs nothing with %s', async (_, checksum, message) => {
  serve = (path) => (path === '/tool' ? script('true') : checksum);
  await expect(findPrograms(tool())).rejects.toThrow(
    new RegExp(`Put tool on PATH, or install micromamba.*${message}`, 's'),
  );
  expect(cached()).toEqual([]);
});

test('an installation that is killed leaves no part of itself', async () => {
  program(
    'path/micromamba',
    `mkdir -p "$5/bin"; cp "$0" "$5/bin/tool"; : > '${root}/begun'; while :; do :; done`,
  );
  const owner = await startOwner(`
    void testing.findPrograms({ name: 'tool-1', programs: ['tool'], conda: ['tool'], onProgress() {} });
    console.log(1);`);
  await waitFor(() => readdirSync(root).includes('begun')).finally(() => process.kill(owner.pid, 'SIGKILL'));
  await eventually(() => expect(cached()).toEqual(['install.lock']));
});

test('installs Kubernetes and etcd from the layout of their releases', async () => {
  const binary = (path: string) => script(`echo ${path}`);
  const name = `etcd-v3.6.5-linux-${process.arch === 'x64' ? 'amd64' : process.arch}`;
  program(`source/${name}/etcd`, 'echo etcd');
  const archive = {
    name: `${name}.tar.gz`,
    content: execFileSync('tar', ['-czf', '-', '-C', `${root}/source`, name]),
  };
  serve = (path) => {
    if (path === '/kubernetes/stable-1.30.txt') return 'v1.30.14\n';
    if (path === `/etcd/v3.6.5/${archive.name}`) return archive.content;
    if (path === '/etcd/v3.6.5/SHA256SUMS')
      return `${sha256('')}  other.zip\n${sha256(archive.content)}  ${archive.name}\n`;
    return path.endsWith('.sha256') ? sha256(binary(path.slice(0, -7))) : binary(path);
  };
  program('assets/kube-apiserver', 'echo Kubernetes v1.300.0');

  const found = await findKubernetesPrograms({
    version: 'v1.30',
    controllerManager: true,
    scheduler: true,
    onProgress,
  });
  const release = (file: string) => expect.stringMatching(`^/kubernetes/v1.30.14/bin/linux/\\w+/${file}\n$`);
  expect(Object.values(found).map((path) => execFileSync(path).toString())).toEqual([
    'etcd\n',
    ...['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl'].map(release),
  ]);
});

test("envtest's assets suffice without the garbage collector", async () => {
  const [etcd, apiServer] = [
    program('assets/etcd'),
    program('assets/kube-apiserver', 'echo Kubernetes v1.31.2'),
  ];
  const found = await findKubernetesPrograms({ version: '1.31', controllerManager: false });
  expect(found).toEqual({ etcd, apiServer, controllerManager: undefined, kubectl: undefined });
});

test.each(['latest', '../1.30', 1.3])('refuses the version %p', async (version) => {
  const wanted = { version: version as string, controllerManager: true };
  await expect(findKubernetesPrograms(wanted)).rejects.toThrow('is no Kubernetes version');
});
