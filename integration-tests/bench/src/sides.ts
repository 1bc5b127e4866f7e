import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { bundleOptions, NODE_FLAGS } from '@steersman/cli';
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

function steersman(name: string, flags: readonly string[], scenarios?: readonly string[]): Side {
  return {
    name,
    scenarios,
    async build(scenario, profileFolder) {
      const outfile = join(root, 'dist/bin', `steersman-${scenario}.mjs`);
      const entryPoints = [join(root, 'dist/operators', `${scenario}.js`)];
      // A profile needs line numbers.
      await build({
        ...bundleOptions(),
        minifyWhitespace: profileFolder === undefined,
        entryPoints,
        outfile,
      });
      const manifest = readFileSync(join(root, '../../packages/core/package.json'), 'utf8');
      const { version } = JSON.parse(manifest) as { version: string };
      const profiling = (label: string): string[] =>
        profileFolder === undefined
          ? []
          : [
              '--cpu-prof',
              `--cpu-prof-dir=${resolve(profileFolder)}`,
              `--cpu-prof-name=${name}-${label}.cpuprofile`,
            ];
      return {
        version: [`${version}, Node ${process.versions.node}`, ...flags].join(' '),
        command: (label) => [process.execPath, ...flags, ...profiling(label), outfile],
        portVariable: 'STEERSMAN_PORT',
        isProfiled: profileFolder !== undefined,
      };
    },
  };
}

/** The side that the others are compared with: built by `steersman build`, and started as the generated Dockerfile does. */
export const ours = steersman('steersman', NODE_FLAGS);

/** The same file, started with no option for `node`. */
export const oursWithoutFlags = steersman('steersman-no-flags', [], ['site']);
