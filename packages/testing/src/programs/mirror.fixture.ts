import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { afterEach, beforeEach } from '@jest/globals';
import { setEnvironment } from '../runners/shared-cluster.ts';
import { executablesIn, pathFolders } from './find-programs.ts';

const TOOLS = ['tar', 'gzip', 'mkdir', 'cp'].map((tool) => executablesIn(pathFolders(), tool)[0]!);

export const sha256 = (content: string | Buffer) => createHash('sha256').update(content).digest('hex');
export const script = (body: string) => `#!/bin/sh\n${body}\n`;

/** Gives each test an empty cache, a `PATH` with no conda client, and a mirror on loopback for every download. */
export function useMirror() {
  const mirror = {
    root: '',
    origin: '',
    files: {} as Record<string, string | Buffer | undefined>,
    requested: [] as string[],
    progress: [] as string[],
    onProgress: (line: string) => void mirror.progress.push(line),
    cached: () => readdirSync(join(mirror.root, 'cache')),
    /** Writes a shell script below `root`. */
    program: (path: string, body = 'true') => {
      mkdirSync(dirname(join(mirror.root, path)), { recursive: true });
      writeFileSync(join(mirror.root, path), script(body), { mode: 0o755 });
      return join(mirror.root, path);
    },
    /** Serves a file, and its SHA-256 beside it. */
    publish: (path: string, content: string) => {
      Object.assign(mirror.files, { [path]: content, [`${path}.sha256`]: sha256(content) });
    },
  };
  let server: Server;
  let restore: () => void;

  beforeEach(async () => {
    const root = mkdtempSync(join(tmpdir(), 'steersman-programs-'));
    mkdirSync(join(root, 'path'));
    for (const path of TOOLS) symlinkSync(path, join(root, 'path', basename(path)));
    server = createServer(({ url = '' }, response) => {
      if (url.startsWith('/moved/')) return void response.writeHead(302, { location: url.slice(6) }).end();
      mirror.requested.push(url);
      response.statusCode = mirror.files[url] === undefined ? 404 : 200;
      response.end(mirror.files[url]);
    }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    Object.assign(mirror, { root, origin, files: {}, requested: [], progress: [] });
    restore = setEnvironment({
      PATH: join(root, 'path'),
      STEERSMAN_TEST_CACHE_DIR: join(root, 'cache'),
      STEERSMAN_TEST_KUBERNETES_MIRROR: `${origin}/kubernetes/`,
      STEERSMAN_TEST_ETCD_MIRROR: `${origin}/etcd`,
      STEERSMAN_TEST_MICROMAMBA_MIRROR: `${origin}/micromamba`,
      STEERSMAN_TEST_ENVTEST_INDEX: `${origin}/envtest/index.yaml`,
      STEERSMAN_TEST_KUBERNETES_VERSION: '',
      KUBEBUILDER_ASSETS: join(root, 'assets'),
      no_proxy: '*',
    });
  });

  afterEach(() => {
    restore();
    server.close();
    rmSync(mirror.root, { recursive: true });
  });
  return mirror;
}
