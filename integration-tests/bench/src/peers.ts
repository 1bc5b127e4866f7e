import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { oursWithoutFlags, type Program, type Side } from './sides.ts';

type Built = Omit<Program, 'side'>;

const root = fileURLToPath(new URL('..', import.meta.url));
const source = (...path: string[]): string => join(root, 'peers', ...path);
const built = (...path: string[]): string => join(root, 'dist/bin', ...path);
const find = (file: string, pattern: RegExp): string | undefined =>
  pattern.exec(readFileSync(file, 'utf8'))?.[1];

function run(folder: string, command: string, ...args: string[]): string {
  const env = { ...process.env, CGO_ENABLED: '0' };
  return execFileSync(command, args, {
    cwd: source(folder),
    env,
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'inherit'],
  }).trim();
}

/** A peer that is built with `tool`, and skipped on a machine that lacks it. */
function peer(name: string, tool: string, build: () => Built, more?: Partial<Side>): Side {
  const isMissing = (): boolean => spawnSync(tool, ['--version']).error !== undefined;
  return {
    name,
    scenarios: ['site'],
    build: async () => (isMissing() ? `${tool} is not on PATH` : build()),
    ...more,
  };
}

function controllerRuntime(...flags: string[]): Built {
  return goProgram('.', built('controller-runtime'), flags);
}

function goProgram(folder: string, binary: string, flags: string[] = []): Built {
  const go = (...args: string[]): string => run('controller-runtime', 'go', ...args);
  go('build', '-trimpath', '-o', binary, folder);
  return {
    version: `${go('list', '-m', '-f', '{{.Version}}', 'sigs.k8s.io/controller-runtime')}, ${go('env', 'GOVERSION')}`,
    command: () => [binary, ...flags],
    portVariable: 'METRICS_PORT',
  };
}

function kubeRs(): Built {
  run('kube-rs', 'cargo', 'build', '--quiet', '--release', '--locked', '--target-dir', built('kube-rs'));
  const compiler = run('kube-rs', 'rustc', '--version').replace(/ \(.*/, '');
  return {
    version: `${find(source('kube-rs/Cargo.lock'), /name = "kube"\nversion = "(.*)"/)}, ${compiler}`,
    command: () => [built('kube-rs/release/site-operator')],
  };
}

function josdk(): Built {
  run('josdk', 'mvn', '--quiet', '--batch-mode', 'compile', 'dependency:copy-dependencies');
  const java = run('josdk', 'java', '--version').split(' ', 2).join(' ');
  return {
    version: `${find(source('josdk/pom.xml'), /<josdk.version>(.*?)</)}, ${java}`,
    command: () => [
      'java',
      '-cp',
      `${built('josdk/classes')}:${built('josdk/dependency/*')}`,
      'bench.SiteOperator',
    ],
  };
}

function kopf(): Built {
  run('kopf', 'python3', '-m', 'venv', built('kopf'));
  run(
    'kopf',
    built('kopf/bin/pip'),
    'install',
    '--quiet',
    '--disable-pip-version-check',
    '-r',
    'requirements.txt',
  );
  const options = ['--standalone', '--all-namespaces', '--quiet'];
  return {
    version: `${find(source('kopf/requirements.txt'), /kopf==(.*)/)}, ${run('kopf', 'python3', '--version')}`,
    command: () => [
      built('kopf/bin/python'),
      '-B',
      '-m',
      'kopf',
      'run',
      ...options,
      source('kopf/site_operator.py'),
    ],
  };
}

function clientNode(): Built {
  const { version } = createRequire(import.meta.url)('@kubernetes/client-node/package.json') as {
    version: string;
  };
  return {
    version: `${version}, Node ${process.versions.node}`,
    command: () => [process.execPath, source('client-node/site-operator.js')],
  };
}

/** The frameworks that ours is compared with. Their sources are in `peers/`. */
export const peers: readonly Side[] = [
  oursWithoutFlags,
  peer('controller-runtime', 'go', controllerRuntime),
  // With its experimental read-your-writes cache, which saves it the writes that stale reads cause.
  peer('controller-runtime-ryw', 'go', () => controllerRuntime('--read-your-writes')),
  peer('kube-rs', 'cargo', kubeRs),
  peer('josdk', 'mvn', josdk),
  // Beyond these sizes, a run takes a quarter of an hour or more.
  peer('kopf', 'python3', kopf, { mostSites: 2000 }),
  peer('client-node', process.execPath, clientNode, { mostSites: 10_000 }),
];

/** The webhook servers that ours is compared with. */
export const admissionPeers: readonly Side[] = [
  peer('controller-runtime', 'go', () => goProgram('./admission', built('controller-runtime-admission'))),
];
