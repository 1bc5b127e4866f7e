import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from '@jest/globals';
import { startOwner } from '../process/owner.fixture.ts';
import { eventually, waitFor } from '../wait-for.ts';
import { findPrograms } from './find-programs.ts';
import { script, sha256, useMirror } from './mirror.fixture.ts';

const mirror = useMirror();
const { cached, program, onProgress } = mirror;

const tool = () => ({
  name: 'tool-1',
  programs: ['tool'] as const,
  conda: ['tool=1'],
  downloads: () => [{ url: `${mirror.origin}/moved/tool`, checksumUrl: `${mirror.origin}/tool.sha256` }],
  onProgress,
});

beforeEach(() => mirror.publish('/tool', script('echo downloaded')));

test('looks in the given folders, then the cache, then PATH', async () => {
  for (const place of ['path/tool', 'cache/tool-1/bin/tool', 'given/tool']) {
    const path = program(place);
    expect(await findPrograms({ ...tool(), folders: [join(mirror.root, 'given')] })).toEqual({ tool: path });
  }
  expect([mirror.requested, mirror.progress]).toEqual([[], []]);
});

test('prefers conda-forge to a download, and keeps the prefix where conda made it', async () => {
  const source = program('source/tool', 'echo conda');
  program('path/micromamba', `echo "$@" > '${mirror.root}/args'; mkdir -p "$5/bin"; cp '${source}' "$5/bin"`);
  expect(execFileSync((await findPrograms(tool())).tool).toString()).toBe('conda\n');
  const args = readFileSync(join(mirror.root, 'args'), 'utf8');
  const [, prefix] = /-p (.*) --override-channels -c conda-forge tool=1/.exec(args)!;
  expect([readdirSync(`${prefix}/bin`), mirror.requested]).toEqual([['tool'], []]);
});

test('downloads when conda fails, with progress, once for any number of callers', async () => {
  program('path/micromamba', 'exit 1');
  for (const found of await Promise.all([1, 2, 3].map(() => findPrograms(tool())))) {
    expect(execFileSync(found.tool).toString()).toBe('downloaded\n');
  }
  expect(mirror.requested).toEqual(['/tool.sha256', '/tool']);
  expect(mirror.progress).toContainEqual(expect.stringContaining('tool: 100%'));
  expect(cached()).toHaveLength(2);
});

test.each([
  ['a wrong checksum', sha256('other'), 'not the published'],
  ['a checksum for another file', `${sha256(script('true'))}  other`, 'no SHA-256 for tool'],
  ['a login page for a checksum', '<html>', 'no SHA-256 for tool'],
  ['no checksum', undefined, 'HTTP 404'],
])('installs nothing with %s', async (_, checksum, message) => {
  mirror.files = { '/tool': script('true'), '/tool.sha256': checksum };
  await expect(findPrograms(tool())).rejects.toThrow(
    new RegExp(`Put tool on PATH, or install micromamba.*${message}`, 's'),
  );
  expect(cached()).toEqual([]);
});

test('an installation that is killed leaves no part of itself', async () => {
  program(
    'path/micromamba',
    `mkdir -p "$5/bin"; cp "$0" "$5/bin/tool"; : > '${mirror.root}/begun'; while :; do :; done`,
  );
  const owner = await startOwner(`
    void testing.findPrograms({ name: 'tool-1', programs: ['tool'], conda: ['tool'], onProgress() {} });
    console.log(1);`);
  await waitFor(() => readdirSync(mirror.root).includes('begun')).finally(() =>
    process.kill(owner.pid, 'SIGKILL'),
  );
  await eventually(() => expect(cached()).toEqual(['install.lock']));
});

test('downloads nothing that it cannot verify', async () => {
  const downloads = () => [{ url: `${mirror.origin}/tool` }];
  await expect(findPrograms({ ...tool(), downloads })).rejects.toThrow('tool cannot be verified');
  expect(mirror.requested).toEqual([]);
});
