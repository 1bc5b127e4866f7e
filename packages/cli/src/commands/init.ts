import { execFile } from 'node:child_process';
import {
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { defineResource } from '@steersman/core';
import { toOperatorName } from '../entry.ts';
import { NODE_FLAGS } from '../bundle.ts';
import { CommandError, UsageError } from '../errors.ts';
import { commandsFor } from '../package-manager.ts';
import { progress, shellWord } from '../terminal.ts';

interface Options {
  group: string;
  kind: string;
  vendor: boolean;
}

const PACKAGES = ['core', 'testing', 'cli'];
const TEMPLATE = fileURLToPath(new URL('../../template', import.meta.url));
/** Template files have this suffix, so that tools do not take them for this package's own sources. */
const SUFFIX = '.tmpl';
/** The template already uses these names, so the new kind cannot have one of them. */
const TAKEN_NAMES = [
  'ConfigMap',
  'Context',
  'ControllerConfiguration',
  'KubernetesDependentResource',
  'Reconciler',
  'ResourceOf',
  'UpdateControl',
  'Workflow',
];

/** Runs `steersman init`, which writes a new project from the template. */
export async function init(folder: string, { group, kind, vendor }: Options, version: string): Promise<void> {
  if (TAKEN_NAMES.includes(kind))
    throw new UsageError(`The project uses the name ${kind} itself. Choose another --kind.`);
  // defineResource() validates the group and the kind, so both are safe to write into code afterwards.
  const { plural } = defineResource({ group, version: 'v1', kind });
  const tarballOf = (name: string): string => `vendor/steersman-${name}-${version}.tgz`;
  const commands = commandsFor(resolve(folder));
  const values: Record<string, string> = {
    ...commands,
    name: toOperatorName(resolve(folder)),
    group,
    kind,
    plural,
    nodeFlags: NODE_FLAGS.map((flag) => JSON.stringify(flag)).join(', '),
    copyVendor: vendor ? 'COPY vendor vendor\n' : '',
    ...Object.fromEntries(PACKAGES.map((name) => [name, vendor ? `file:${tarballOf(name)}` : `^${version}`])),
  };
  const files = new Map<string, string | Buffer>();
  for (const path of readdirSync(TEMPLATE, { recursive: true, encoding: 'utf8' }).filter((each) =>
    each.endsWith(SUFFIX),
  )) {
    const text = readFileSync(join(TEMPLATE, path), 'utf8').replace(
      /\{\{(\w+)\}\}/g,
      (_, key: string) => values[key] ?? '',
    );
    files.set(path.slice(0, -SUFFIX.length), text);
  }

  const paths = [...files.keys(), ...(vendor ? PACKAGES.map(tarballOf) : [])];
  const existing = paths.filter((path) => lstatSync(join(folder, path), { throwIfNoEntry: false }));
  if (existing.length > 0)
    throw new CommandError(
      `Nothing was written, because ${folder} already has ${existing.join(', ')}. Choose another folder.`,
    );
  if (vendor) for (const [name, content] of await pack()) files.set(`vendor/${name}`, content);
  for (const [path, content] of files) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content, { flag: 'wx' });
  }
  const next = [`cd ${shellWord(folder)}`, commands.install, commands.test, commands.dev];
  console.log(`Created ${values.name}. Next:\n\n  ${next.join('\n  ')}`);
}

/** Packs the installed Steersman packages, so that the project needs no registry that has them. */
async function pack(): Promise<[name: string, content: Buffer][]> {
  progress('Packing the Steersman packages');
  const folders = PACKAGES.map((name) =>
    packageFolder(fileURLToPath(import.meta.resolve(`@steersman/${name}`))),
  );
  const cwd = mkdtempSync(join(tmpdir(), 'steersman-pack-'));
  try {
    await promisify(execFile)('npm', ['pack', '--ignore-scripts', '--loglevel=error', ...folders], { cwd });
    return readdirSync(cwd).map((name) => [name, readFileSync(join(cwd, name))]);
  } catch (error) {
    throw new CommandError(
      `"npm pack" failed, so nothing was written. It needs npm on PATH. ${(error as Error).message}`,
    );
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

function packageFolder(path: string): string {
  return existsSync(join(path, 'package.json')) ? path : packageFolder(dirname(path));
}
