import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

/** A built operator. Each reads `KUBECONFIG` and serves `/metrics`. */
export interface Program {
  readonly side: string;
  readonly version: string;
  /** `label` tells apart the files that one process leaves. */
  readonly command: (label: string) => readonly [string, ...string[]];
  /** The environment variable that takes the metrics port. */
  readonly portVariable: string;
  readonly isProfiled?: boolean;
}

/** One framework. */
export interface Side {
  readonly name: string;
  /** The scenarios that it has an operator for. All, if left out. */
  readonly scenarios?: readonly string[];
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

/** The frameworks that ours is compared with. Their sources are in `peers/`. */
export const peers: readonly Side[] = [
  { name: 'controller-runtime', scenarios: ['site'], build: async () => buildControllerRuntime() },
  // With its experimental read-your-writes cache, which saves it the writes that stale reads cause.
  {
    name: 'controller-runtime-ryw',
    scenarios: ['site'],
    build: async () => buildControllerRuntime('--read-your-writes'),
  },
];

function buildControllerRuntime(...flags: string[]): Omit<Program, 'side'> | string {
  if (spawnSync('go', ['version']).error) return 'Go is not on PATH; see https://go.dev/doc/install';
  const binary = join(root, 'dist/bin/controller-runtime');
  const go = (...args: string[]): string =>
    execFileSync('go', args, {
      cwd: join(root, 'peers/controller-runtime'),
      env: { ...process.env, CGO_ENABLED: '0' },
      encoding: 'utf8',
      stdio: ['ignore', 'pipe', 'inherit'],
    }).trim();
  go('build', '-trimpath', '-o', binary, '.');
  const version = go('list', '-m', '-f', '{{.Version}}', 'sigs.k8s.io/controller-runtime');
  return {
    version: `${version}, ${go('env', 'GOVERSION')}`,
    command: () => [binary, ...flags],
    portVariable: 'METRICS_PORT',
  };
}
