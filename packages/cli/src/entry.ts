import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Operator } from '@steersman/core';
import type * as Tooling from '@steersman/core/tooling';
import type { BuildOptions, Loader, Plugin } from 'esbuild';
import { compile, COMPILE_OPTIONS, entryPath } from './bundle.ts';
import { CommandError } from './errors.ts';
import { commandsFor } from './package-manager.ts';

/** The operator that an entry exports, and the copy of core that created it. */
export interface Loaded {
  readonly operator: Operator;
  readonly core: typeof Tooling;
}

const EXAMPLE = 'export default new Operator().register(reconciler);';

/**
 * Keeps each source file's `import.meta`, so that it finds the files beside it although it runs in a bundle elsewhere.
 */
const keepLocations: Plugin = {
  name: 'keep-locations',
  setup(build) {
    build.initialOptions.define = Object.fromEntries(
      ['url', 'filename', 'dirname'].map((name) => [`import.meta.${name}`, `__location.${name}`]),
    );
    build.onLoad({ filter: /\.[cm]?[jt]s$/ }, ({ path }) => {
      const source = readFileSync(path, 'utf8').replace(/^\uFEFF?(#!.*)?/, '');
      if (!source.includes('import.meta')) return undefined;
      const location = { url: pathToFileURL(path).href, filename: path, dirname: dirname(path) };
      const loader: Loader = path.endsWith('ts') ? 'ts' : 'js';
      return { contents: `const __location = ${JSON.stringify(location)};${source}`, loader };
    });
  },
};

/**
 * Compiles the user's own sources, and no package. The result goes into the nearest node_modules, from where it
 * finds the very packages that the entry would.
 */
export function sourceOptions(entry: string): BuildOptions & { outfile: string } {
  const path = entryPath(entry);
  corePathFor(path);
  const modules = nearest(dirname(path), 'node_modules') ?? join(dirname(path), 'node_modules');
  return {
    ...COMPILE_OPTIONS,
    entryPoints: [path],
    packages: 'external',
    sourcemap: 'inline',
    plugins: [keepLocations],
    outfile: join(modules, '.cache', 'steersman', `${randomUUID()}.mjs`),
  };
}

/** Loads an entry. `environment` stands for its Deployment's, so no `STEERSMAN_*` variable of the shell counts. */
export async function loadEntry(entry: string, environment: Record<string, string> = {}): Promise<Loaded> {
  for (const name of Object.keys(process.env)) if (name.startsWith('STEERSMAN_')) delete process.env[name];
  Object.assign(process.env, environment);
  const options = sourceOptions(entry);
  try {
    await compile(options);
    return await importEntry(entry, options.outfile);
  } finally {
    rmSync(options.outfile, { force: true });
  }
}

/** Imports a compiled entry, and keeps it from starting its operator. */
export async function importEntry(entry: string, compiled: string): Promise<Loaded> {
  const core = (await import(pathToFileURL(corePathFor(entryPath(entry))).href)) as typeof Tooling;
  process.env[core.START_REFUSAL_VARIABLE] =
    `${entry} starts its operator. Export it instead, and leave run() to "steersman build": ${EXAMPLE}`;
  process.setSourceMapsEnabled(true);
  try {
    // The export may be a promise. The code that settles it is the user's too, so it must not print or start the
    // operator.
    const exported = await aside(
      async () => ((await import(pathToFileURL(compiled).href)) as { default?: unknown }).default,
    );
    if (exported instanceof core.Operator) return { operator: exported, core };
    const isLookAlike = typeof (exported as Partial<Operator> | undefined)?.register === 'function';
    throw new CommandError(
      isLookAlike
        ? `The Operator of ${entry} comes from a second copy of @steersman/core. Run "${commandsFor(dirname(entryPath(entry))).dedupe}", and name a source file, not a bundle.`
        : `The default export of ${entry} is not an Operator or a promise of one. End the file with: ${EXAMPLE}`,
    );
  } finally {
    delete process.env[core.START_REFUSAL_VARIABLE];
  }
}

/** Runs the user's code with what it prints sent to standard error, where it cannot spoil the command's result. */
export async function aside<T>(work: () => Promise<T>): Promise<T> {
  const write = process.stdout.write.bind(process.stdout);
  process.stdout.write = process.stderr.write.bind(process.stderr);
  try {
    return await work();
  } finally {
    process.stdout.write = write;
  }
}

/** The name and version of the entry's package. The name is made fit for a Deployment and its Services. */
export function projectOf(entry: string): { name: string; version: string } {
  const file = nearest(dirname(entryPath(entry)), 'package.json');
  const { name, version = '0.0.0' } = (file ? createRequire(file)(file) : {}) as Partial<
    Record<string, string>
  >;
  return { name: toOperatorName(name ?? dirname(file ?? entryPath(entry))), version };
}

/** Turns the last part of a path or of a package name into a DNS label. */
export function toOperatorName(text: string): string {
  const name = basename(text)
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '-')
    .replace(/^[^a-z]+/, '');
  return name.slice(0, 50).replace(/-$/, '') || 'operator';
}

function corePathFor(path: string): string {
  try {
    return createRequire(path).resolve('@steersman/core/tooling');
  } catch {
    const { install } = commandsFor(dirname(path));
    throw new CommandError(`@steersman/core is not installed for ${path}. Run "${install}" in its project.`);
  }
}

function nearest(folder: string, name: string): string | undefined {
  if (existsSync(join(folder, name))) return join(folder, name);
  return dirname(folder) === folder ? undefined : nearest(dirname(folder), name);
}
