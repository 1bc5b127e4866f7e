import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

/** A built operator. Each reads `KUBECONFIG`. */
export interface Program {
  readonly side: string;
  readonly version: string;
  /** `label` tells apart the files that one process leaves. */
  readonly command: (label: string) => readonly [string, ...string[]];
  /** The environment variable that takes the metrics port, if it serves any. */
  readonly portVariable?: string;
  readonly env?: Readonly<Record<string, string>>;
  /** How many processes share the work. One by default. */
  readonly replicas?: number;
  readonly isProfiled?: boolean;
}

/** One framework. */
export interface Side {
  readonly name: string;
  /** The scenarios that it has an operator for. All, if left out. */
  readonly scenarios?: readonly string[];
  /** It is left out of larger runs. */
  readonly mostSites?: number;
  /** Resolves to the reason, if this machine lacks the tools. */
  readonly build: (
    scenario: string,
    profileFolder: string | undefined,
  ) => Promise<Omit<Program, 'side'> | string>;
}

const root = fileURLToPath(new URL('..', import.meta.url));

/** The side that the others are compared with. */
export const ours: Side = {
  name: 'steersman',
  async build(scenario, profileFolder) {
    const outfile = join(root, 'dist/bin', `steersman-${scenario}.mjs`);
    await build({
      entryPoints: [join(root, 'dist/operators', `${scenario}.js`)],
      outfile,
      bundle: true,
      // A profile needs the functions' names.
      minify: profileFolder === undefined,
      platform: 'node',
      format: 'esm',
      banner: {
        js: "import{createRequire as __require_from}from'node:module';const require=__require_from(import.meta.url);",
      },
    });
    const manifest = readFileSync(join(root, '../../packages/core/package.json'), 'utf8');
    const profiling = (label: string): string[] =>
      profileFolder === undefined
        ? []
        : ['--cpu-prof', `--cpu-prof-dir=${resolve(profileFolder)}`, `--cpu-prof-name=${label}.cpuprofile`];
    return {
      version: `${(JSON.parse(manifest) as { version: string }).version}, Node ${process.versions.node}`,
      command: (label) => [process.execPath, ...profiling(label), outfile],
      portVariable: 'STEERSMAN_PORT',
      isProfiled: profileFolder !== undefined,
    };
  },
};
