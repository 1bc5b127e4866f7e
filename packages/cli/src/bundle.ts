import { statSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { dirname, resolve } from 'node:path';
import {
  build,
  formatMessages,
  type BuildFailure,
  type BuildOptions,
  type Message,
  type Plugin,
} from 'esbuild';
import { CommandError } from './errors.ts';

/** CommonJS code, such as that of most libraries, expects these names. */
const COMMON_JS_NAMES =
  "import{createRequire as __createRequire}from'node:module';" +
  'var require=__createRequire(import.meta.url),__filename=import.meta.filename,__dirname=import.meta.dirname;';

/** The esbuild options that all commands share. A fixed target makes esbuild lower decorators. */
export const COMPILE_OPTIONS = {
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node20.19',
  banner: { js: COMMON_JS_NAMES },
  logLevel: 'silent',
} as const satisfies BuildOptions;

/**
 * Turns imports of Node's own modules into `require`. An import would be hoisted out of code that is loaded lazily,
 * and would evaluate every export: for `node:http`, that loads a whole second HTTP client.
 */
const requireBuiltIns: Plugin = {
  name: 'require-built-ins',
  setup(bundler) {
    bundler.onResolve({ filter: /^[\w:/]+$/ }, ({ path, kind }) =>
      kind === 'import-statement' && isBuiltin(path)
        ? { path, namespace: 'built-in', sideEffects: false }
        : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'built-in' }, ({ path }) => ({
      contents: `module.exports = require(${JSON.stringify(path)});`,
    }));
  },
};

/**
 * The esbuild settings of `steersman build`. Add `entryPoints` or `stdin`, and `outfile`.
 *
 * @example
 * ```ts
 *
 * import { bundleOptions } from '@steersman/cli';
 * import { build } from 'esbuild';
 *
 * await build({ ...bundleOptions(), entryPoints: ['src/main.ts'], outfile: 'dist/main.mjs' });
 * ```
 */
export function bundleOptions(): BuildOptions {
  return {
    ...COMPILE_OPTIONS,
    // Identifiers are not minified. Stack traces then need no source map, and Node takes 9 MB less to load the file.
    minifyWhitespace: true,
    minifySyntax: true,
    sourcemap: 'linked',
    // Licences go into a file of their own, since one character beyond Latin-1 would make V8 store the whole bundle at
    // two bytes a character.
    legalComments: 'linked',
    plugins: [requireBuiltIns],
  };
}

/** The options for `node` in the generated Dockerfile. They lower the memory and CPU use of a small pod. */
export const NODE_FLAGS: readonly string[] = [
  // V8 would spend 35 MB on optimising the HTTP parser of `fetch`, which is WebAssembly.
  '--liftoff-only',
  // A small pod has no cores for V8's helper threads.
  '--single-threaded',
  // V8 would let the heap grow fourfold between collections, and from Node 24 on reserve over 100 MB for new objects.
  '--heap-growing-percent=50',
  '--max-semi-space-size=8',
  // On Node 24, incremental marking keeps the garbage of a long list alive: 100 MB more to start with 10,000 primaries.
  '--no-incremental-marking',
];

/** The entry's absolute path. Throws unless it is a file. */
export function entryPath(entry: string): string {
  if (statSync(entry, { throwIfNoEntry: false })?.isFile()) return resolve(entry);
  throw new CommandError(
    `${entry} is not a file. Name the module whose default export is your Operator, such as src/operator.ts.`,
  );
}

/** The input of a bundle that runs the entry's operator, which may be exported as a promise. */
export function launcherOf(entry: string): NonNullable<BuildOptions['stdin']> {
  const path = entryPath(entry);
  const contents = [
    `import operator from ${JSON.stringify(path)};`,
    'await (await operator).run();',
    // The user's shutdown code gets five seconds. A handle that stays open after that must not keep the pod alive.
    'setTimeout(() => process.exit(), 5000).unref();',
  ];
  return { contents: contents.join('\n'), resolveDir: dirname(path), sourcefile: 'steersman-launcher.js' };
}

/** Runs esbuild, and turns its complaints into an error that shows the lines. */
export async function compile(options: BuildOptions): Promise<readonly Message[]> {
  try {
    return (await build(options)).warnings;
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    if (!errors) throw error;
    throw new CommandError(`The operator does not compile.\n${await showMessages(errors, 'error')}`);
  }
}

/** Formats esbuild's messages, each with its file and line. */
export async function showMessages(messages: readonly Message[], kind: 'error' | 'warning'): Promise<string> {
  return (await formatMessages([...messages], { kind, color: false })).join('').trimEnd();
}
