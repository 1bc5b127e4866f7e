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

const isMissing = (tool: string): boolean => spawnSync(tool, ['--version']).error !== undefined;

/** A peer that is built with `tool`, and skipped on a machine that lacks it. */
function peer(name: string, tool: string, build: () => Built, more?: Partial<Side>): Side {
  return {
    name,
    scenarios: ['site'],
    build: async () => (isMissing(tool) ? `${tool} is not on PATH` : build()),
    ...more,
  };
}

/** The same peer with one thread for its own code, which costs less CPU when two cores are shared. */
function onOneThread(side: Side, variable: string): Side {
  return {
    ...side,
    name: `${side.name}-1`,
    async build(...job) {
      const program = await side.build(...job);
      return typeof program === 'string' ? program : { ...program, env: { [variable]: '1' } };
    },
  };
}

function goPeers(name: string, folder: string, ...flags: string[]): Side[] {
  const side = peer(name, 'go', () => goProgram(folder, built('go', name, folder, 'operator'), flags));
  return [side, onOneThread(side, 'GOMAXPROCS')];
}

function rustPeers(name: string, binary: string, ...flags: string[]): Side[] {
  const side = peer(name, 'cargo', () => kubeRs(binary, flags));
  return [side, onOneThread(side, 'TOKIO_WORKER_THREADS')];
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

function kubeRs(binary: string, flags: string[]): Built {
  run('kube-rs', 'cargo', 'build', '--quiet', '--release', '--locked', '--target-dir', built('kube-rs'));
  const compiler = run('kube-rs', 'rustc', '--version').replace(/ \(.*/, '');
  return {
    version: `${find(source('kube-rs/Cargo.lock'), /name = "kube"\nversion = "(.*)"/)}, ${compiler}`,
    command: () => [built('kube-rs/release', binary), ...flags],
  };
}

function josdk(): Built {
  run('josdk', 'mvn', '--quiet', '--batch-mode', 'compile', 'dependency:copy-dependencies');
  const java = run('josdk', 'java', '--version').split(' ', 2).join(' ');
  return {
    version: `${find(source('josdk/pom.xml'), /<josdk.version>(.*?)</)}, ${java}`,
    command: () => [
      'java',
      // As for a small pod. By default the JVM would grow its heap towards a quarter of the machine's memory.
      '-Xmx768m',
      '-XX:+UseSerialGC',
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
  ...goPeers('controller-runtime', '.'),
  // With its experimental read-your-writes cache, which saves it the writes that stale reads cause.
  ...goPeers('controller-runtime-ryw', '.', '--read-your-writes'),
  ...rustPeers('kube-rs', 'site-operator'),
  peer('josdk', 'mvn', josdk),
  // Beyond these sizes, a run takes a quarter of an hour or more.
  peer('kopf', 'python3', kopf, { mostSites: 2000 }),
  peer('client-node', process.execPath, clientNode, { mostSites: 10_000 }),
];

/** The operators for the Apps job. The tuned ones watch only the Secrets' metadata, and read their own live. */
export const appsPeers: readonly Side[] = [
  ...goPeers('controller-runtime', './apps'),
  ...goPeers('controller-runtime-tuned', './apps', '--tuned'),
  ...rustPeers('kube-rs', 'apps'),
  ...rustPeers('kube-rs-tuned', 'apps', '--tuned'),
];

/**
 * Makes every control plane of this process use an etcd that allows streaming lists, and returns its version.
 * It is built from its Go module. Without Go there is no Go peer to need it, and the test kit's own etcd stays.
 */
export function useCurrentEtcd(): string {
  if (isMissing('go') || process.env['KUBEBUILDER_ASSETS']) return "the test kit's";
  run('etcd', 'go', 'build', '-trimpath', '-o', built('etcd/etcd'), '.');
  process.env['KUBEBUILDER_ASSETS'] = built('etcd');
  return run('etcd', 'go', 'list', '-m', '-f', '{{.Version}}', 'go.etcd.io/etcd/server/v3');
}

/** The webhook servers that ours is compared with. */
export const admissionPeers: readonly Side[] = [
  peer('controller-runtime', 'go', () => goProgram('./admission', built('controller-runtime-admission'))),
];
