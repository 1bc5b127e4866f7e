import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { chmod, mkdir, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, delimiter, join, resolve } from 'node:path';
import { Sandbox } from '../process/sandbox.ts';
import { downloadInto, type Download } from './download.ts';
import { micromambaDownload } from './releases.ts';

/** Which programs are needed, and where they can be had. */
export interface ProgramSpec<Name extends string> {
  /** Names the installation in the cache, so it should hold the version: `postgresql-17`. */
  name: string;
  /** The names of the executables. */
  programs: readonly Name[];
  /** Folders to search before the cache and `PATH`. */
  folders?: readonly string[];
  /** Decides whether a program in `folders` or on `PATH` will do, for instance by its version. */
  accept?: (path: string) => boolean | Promise<boolean>;
  /** conda-forge packages that hold the programs: `['postgresql=17']`. */
  conda?: readonly string[];
  /** Release files that hold the programs. Called only when nothing else has worked. */
  downloads?: () => readonly Download[] | Promise<readonly Download[]>;
  /** Takes the progress of an installation, line by line. Default: stderr. */
  onProgress?: ((line: string) => void) | undefined;
}

type Installer = (sandbox: Sandbox, prefix: string) => Promise<unknown>;

const CONDA_CLIENTS = ['micromamba', 'mamba', 'conda'];

/** Where installed programs are kept. */
function cacheFolder(): string {
  const { STEERSMAN_TEST_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  if (STEERSMAN_TEST_CACHE_DIR) return resolve(STEERSMAN_TEST_CACHE_DIR);
  // A program that root runs as `nobody` could not be read in root's home.
  if (process.getuid?.() === 0) return '/var/cache/steersman';
  return resolve(XDG_CACHE_HOME || join(homedir(), '.cache'), 'steersman');
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The executables of that name in the folders, in order. */
export function executablesIn(folders: readonly string[], program: string): string[] {
  return folders.map((folder) => resolve(folder, program)).filter(isExecutable);
}

/** The folders of `PATH`. */
export function pathFolders(): string[] {
  return (process.env['PATH'] ?? '').split(delimiter).filter(Boolean);
}

/**
 * Returns the path of each program. It looks in `folders`, the per-user cache and `PATH`. What is still missing
 * is installed into the cache: from conda-forge if a conda client is on `PATH`, or else from `downloads`.
 * If there are neither, micromamba is downloaded for that one installation.
 * Several processes may call it at once, and an interrupted installation leaves nothing in the cache.
 */
export async function findPrograms<const Name extends string>(
  spec: ProgramSpec<Name>,
): Promise<Record<Name, string>> {
  if (!/^\w[\w.+-]*$/.test(spec.name)) {
    throw new TypeError(`name: "${spec.name}" cannot name a folder; use letters, digits, dots and dashes.`);
  }
  const home = join(cacheFolder(), spec.name);
  const bin = join(home, 'bin');
  const found = {} as Record<Name, string>;
  let complete = true;
  for (const program of spec.programs) {
    let path: string | undefined;
    for (const candidate of executablesIn([...(spec.folders ?? []), bin, ...pathFolders()], program)) {
      if (
        path === undefined &&
        (candidate === join(bin, program) || (await spec.accept?.(candidate)) !== false)
      ) {
        path = candidate;
      }
    }
    complete &&= path !== undefined;
    found[program] = path ?? join(bin, program);
  }
  if (!complete) await installOnce(spec, home);
  return found;
}

function missingFrom(prefix: string, spec: ProgramSpec<string>): string[] {
  return spec.programs.filter((program) => !isExecutable(join(prefix, 'bin', program)));
}

async function installOnce(spec: ProgramSpec<string>, home: string): Promise<void> {
  const progress = spec.onProgress ?? ((line: string) => void process.stderr.write(`steersman: ${line}\n`));
  await mkdir(cacheFolder(), { recursive: true }).catch((cause: Error) => {
    const remedy = 'Set STEERSMAN_TEST_CACHE_DIR to a folder that you can write to.';
    throw new Error(`Cannot install ${spec.name}: ${cause.message}. ${remedy}`, { cause });
  });
  // One lock for the whole cache, since conda clients share a package folder between installations.
  const lockfilePath = join(cacheFolder(), 'install.lock');
  if (existsSync(lockfilePath)) progress('waiting for another process to finish installing');
  const { default: lockfile } = await import('proper-lockfile');
  const release = await lockfile.lock(cacheFolder(), {
    lockfilePath,
    retries: { retries: 30 * 60 * 5, factor: 1, minTimeout: 200 },
    // Installations never share a folder, so a lock that went stale costs only a second download.
    onCompromised: () => {},
  });
  try {
    if (missingFrom(home, spec).length > 0) await install(spec, home, progress);
  } finally {
    await release().catch(() => {});
  }
}

/** The ways to install the programs, best first, by the name of their source. */
function installersFor(
  { conda, downloads }: ProgramSpec<string>,
  client: string | undefined,
  progress: (line: string) => void,
): Map<string, Installer> {
  const installers = new Map<string, Installer>();
  if (conda && (client || !downloads)) {
    installers.set('conda-forge', async (sandbox, prefix) => {
      const args = ['create', '-y', '-q', '-p', prefix, '--override-channels', '-c', 'conda-forge', ...conda];
      if (client) return sandbox.run(client, args);
      // This micromamba keeps its packages in a folder of its own, which is removed with it.
      const root = join(sandbox.folder, 'micromamba');
      const [micromamba = ''] = await downloadInto(sandbox, root, micromambaDownload(), progress);
      await sandbox.run(micromamba, [...args, '--root-prefix', root]);
      return rm(root, { recursive: true });
    });
  }
  if (downloads) {
    installers.set('its release files', async (sandbox, prefix) => {
      for (const download of await downloads()) await downloadInto(sandbox, prefix, download, progress);
    });
  }
  return installers;
}

async function install(
  spec: ProgramSpec<string>,
  home: string,
  progress: (line: string) => void,
): Promise<void> {
  const [client] = CONDA_CLIENTS.flatMap((name) => executablesIn(pathFolders(), name));
  const failures: string[] = [];
  for (const [source, installer] of installersFor(spec, client, progress)) {
    progress(`installing ${spec.name} from ${source} into ${home} (first use only)`);
    const started = Date.now();
    const elapsed = () => `${Math.round((Date.now() - started) / 1000)} s`;
    const sandbox = await Sandbox.create(spec.name, { parent: cacheFolder() });
    const ticker = setInterval(() => progress(`still installing ${spec.name} (${elapsed()})`), 10_000);
    try {
      const prefix = join(sandbox.folder, 'prefix');
      await installer(sandbox, prefix);
      const missing = missingFrom(prefix, spec);
      if (missing.length > 0) throw new Error(`It does not hold ${missing.join(', ')}.`);
      await chmod(sandbox.folder, 0o755);
      await sandbox.close({ keepFolder: true });
      // Conda writes the prefix into the files, so a finished installation is linked to, not moved.
      await rm(home, { force: true, recursive: true });
      await symlink(join(basename(sandbox.folder), 'prefix'), home);
      return progress(`installed ${spec.name} in ${elapsed()}`);
    } catch (error) {
      failures.push(`From ${source}: ${(error as Error).message}`);
    } finally {
      clearInterval(ticker);
      await sandbox.close();
    }
  }
  const orConda =
    spec.conda && !client ? ', or install micromamba, which can fetch them from conda-forge' : '';
  const summary = `Cannot find or install ${spec.name}. Put ${spec.programs.join(', ')} on PATH${orConda}.`;
  throw new Error([summary, ...failures].join('\n'));
}
