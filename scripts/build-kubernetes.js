// Builds a control plane's servers and kubectl from their Go modules, for a release that no package has yet.
//
//   node scripts/build-kubernetes.js 1.37.3 FOLDER
//
// The test cluster uses them when KUBEBUILDER_ASSETS names FOLDER.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

const PROGRAMS = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl'];

const [version = '', folder] = process.argv.slice(2);
const [, minor, rest] = /^1\.(\d+)\.(\d+(?:-[\w.]+)?)$/.exec(version) ?? [];
if (!minor || !folder) {
  console.error('Usage: node scripts/build-kubernetes.js VERSION FOLDER, with a version such as 1.37.3');
  process.exit(2);
}

const output = resolve(folder);
const module = mkdtempSync(join(tmpdir(), 'steersman-kubernetes-'));
const go = (args, cwd = module) =>
  execFileSync('go', args, {
    cwd,
    env: { ...process.env, CGO_ENABLED: '0' },
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'inherit'],
  });

try {
  const kubernetes = `k8s.io/kubernetes@v${version}`;
  go(['mod', 'init', 'example.com/kubernetes']);
  const { GoMod } = JSON.parse(go(['list', '-m', '-json', kubernetes]));
  // Kubernetes takes its own libraries from folders that its module leaves out. Each is published as v0.<minor>.
  const libraries = JSON.parse(go(['mod', 'edit', '-json', GoMod])).Replace.map(
    ({ Old }) => `-replace=${Old.Path}=${Old.Path}@v0.${minor}.${rest}`,
  );
  go(['mod', 'edit', `-require=${kubernetes}`, ...libraries]);

  // The servers choose their feature gates and API versions by the version that they are stamped with.
  const stamps = Object.entries({ gitVersion: `v${version}`, gitMajor: 1, gitMinor: minor }).map(
    ([name, value]) => `-X k8s.io/component-base/version.${name}=${value}`,
  );
  const packages = PROGRAMS.map((program) => `k8s.io/kubernetes/cmd/${program}`);
  mkdirSync(output, { recursive: true });
  go(['build', '-mod=mod', `-ldflags=-s -w ${stamps.join(' ')}`, '-o', output, ...packages]);
  // The etcd of most packages is too old for the streaming lists that current servers offer.
  const etcd = new URL('../integration-tests/bench/peers/etcd', import.meta.url);
  go(['build', '-o', join(output, 'etcd'), '.'], etcd);
  console.log(`Built Kubernetes ${version} and etcd. Run the tests with KUBEBUILDER_ASSETS=${output}`);
} finally {
  rmSync(module, { recursive: true, force: true });
}
