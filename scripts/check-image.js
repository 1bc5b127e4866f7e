// Builds the Dockerfile of `steersman init` with buildah, and runs the image as its Deployment would.
// Each part installs the project with another package manager. It needs root, but no container engine or image registry.
import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { untypedResource } from '@steersman/core';
import { ConfigMap, Deployment, Lease } from '@steersman/core/kinds';
import { freePort, TestCluster, waitFor } from '@steersman/testing';
import { MANAGERS, withManager } from './check-managers.js';
import { environmentOf, writeAccount } from './pod.js';
import { BIN, installNode, runnerIn, runParts } from './projects.js';

const PRIMARIES = Number(process.env.PRIMARIES ?? 1000);
const OPERATOR = { name: 'shop', namespace: 'shop-system' };
const Greeting = untypedResource({ apiVersion: 'example.com/v1', kind: 'Greeting' });
/** What the package managers and their shell scripts call. */
const PROGRAMS = ['sh', 'env', 'sed', 'dirname', 'basename', 'uname', 'readlink'];
/** What their native parts link to, beside Node's libraries. */
const LIBRARIES = ['libgcc_s.so.1', 'librt.so.1', 'libutil.so.1'];
const AUTHORITIES = '/etc/ssl/certs/ca-certificates.crt';

/** The images go into the part's own folder, so the stand-in for node:24-slim replaces no real one. */
const storageIn = (work) => ['--storage-driver=vfs', `--root=${work}/images`, `--runroot=${work}/run`];

/** Tags as node:24-slim an image of conda-forge's Node and of this machine's shell, with their libraries. */
function assembleBase(work, buildah) {
  const [node, root, run] = [installNode(24), path.join(work, 'base'), runnerIn(work)];
  const copy = (file) =>
    cpSync(file, path.join(root, file.replace(node, '/usr/local')), { recursive: true, dereference: true });
  const programs = [`${node}/bin/node`, ...PROGRAMS.map((name) => `/usr/bin/${name}`)];
  const libraries = run('ldd', programs).match(/\/\S+(?= \(0x)/g);
  const system = path.dirname(libraries.find((file) => file.endsWith('/libc.so.6')));
  libraries.push(...LIBRARIES.map((name) => path.join(system, name)));
  for (const file of new Set([...programs, ...libraries, `${node}/lib/node_modules`, AUTHORITIES]))
    copy(file);
  symlinkSync('usr/bin', path.join(root, 'bin'));
  for (const [name, script] of Object.entries({
    npm: 'npm/bin/npm-cli.js',
    npx: 'npm/bin/npx-cli.js',
    corepack: 'corepack/dist/corepack.js',
  }))
    symlinkSync(`../lib/node_modules/${script}`, path.join(root, 'usr/local/bin', name));
  for (const folder of ['tmp', 'root']) mkdirSync(path.join(root, folder));
  chmodSync(path.join(root, 'tmp'), 0o1777);

  const registry = run('npm', ['config', 'get', 'registry']).trim().replace(/\/$/, '');
  const variables = {
    PATH: '/usr/local/bin:/usr/bin',
    HOME: '/root',
    NODE_EXTRA_CA_CERTS: AUTHORITIES,
    npm_config_registry: registry,
    COREPACK_NPM_REGISTRY: registry,
    YARN_NPM_REGISTRY_SERVER: registry,
  };
  const container = buildah('from', 'scratch');
  buildah('copy', container, root, '/');
  buildah('config', ...envOptions(variables), container);
  buildah('commit', '--rm', container, 'node:24-slim');
}

const envOptions = (variables) => Object.entries(variables).map(([name, value]) => `--env=${name}=${value}`);

/** Makes the project, and gives its image and its manifests. */
function buildProject(work, manager, buildah) {
  const { command } = MANAGERS[manager];
  const project = path.join(work, OPERATOR.name);
  const run = withManager(work, manager)(project);
  run('node', [BIN, 'init', project]);
  // The Dockerfile would otherwise take the newest pnpm, or Yarn 1.
  if (command !== 'npm')
    run('npm', ['pkg', 'set', `packageManager=${command}@${run(command, ['--version']).trim()}`]);
  run(command, ['install']);
  run(command, ['run', 'manifests']);
  buildah('build', '--isolation=chroot', '--pull-never', '--tag=shop', project);
  return path.join(project, 'deploy');
}

/** The process at the end of the chain that buildah starts. */
function innermost(pid) {
  const child = Number(spawnSync('pgrep', ['--oldest', '--parent', pid]).stdout);
  return child ? innermost(child) : pid;
}

async function checkImage(work, manager) {
  const run = runnerIn(work);
  const buildah = (...args) => run('buildah', [...storageIn(work), ...args]).trim();
  assembleBase(work, buildah);
  const manifests = buildProject(work, manager, buildah);
  const { Cmd } = JSON.parse(buildah('inspect', '--type=image', 'shop')).OCIv1.config;
  const container = buildah('from', '--pull-never', 'shop');

  const cluster = await TestCluster.start();
  const pods = [];
  try {
    run(cluster.kubectlPath, [
      '--kubeconfig',
      cluster.kubeConfigPath,
      'apply',
      '--server-side',
      '-k',
      manifests,
    ]);
    await cluster.installCrds(path.join(manifests, 'crds.yaml'));
    const { template } = (await cluster.client.get(Deployment, OPERATOR)).spec;
    const [{ resources, readinessProbe }] = template.spec.containers;
    const account = path.join(work, 'account');
    await writeAccount(cluster, OPERATOR, account);

    /** Runs the image's command as the image's user until `job` is done, and gives its log and its peak memory. */
    const inPod = async (job, added = {}) => {
      const port = await freePort();
      const options = [
        '--isolation=chroot',
        `--volume=${account}:/var/run/secrets/kubernetes.io/serviceaccount:ro`,
        ...envOptions({ ...environmentOf(cluster, template), STEERSMAN_PORT: port, ...added }),
      ];
      const pod = spawn('buildah', [...storageIn(work), 'run', ...options, container, '--', ...Cmd]);
      pods.push(pod);
      const closed = once(pod, 'close');
      let log = '';
      for (const stream of [pod.stdout, pod.stderr]) stream.on('data', (chunk) => (log += chunk));
      const probe = () =>
        fetch(`http://127.0.0.1:${port}${readinessProbe.httpGet.path}`).then(
          ({ ok }) => ok,
          () => false,
        );
      await waitFor(async () => pod.exitCode !== null || (await probe()), { timeout: '1m' });
      assert.equal(pod.exitCode, null, log);
      await job();

      const pid = innermost(pod.pid);
      const status = readFileSync(`/proc/${pid}/status`, 'utf8');
      assert.match(status, /^Uid:\s+1000\s/m);
      process.kill(pid, 'SIGTERM');
      assert.deepEqual(await closed, [0, null], log);
      assert.ok(
        !(await cluster.client.get(Lease, OPERATOR)).spec.holderIdentity,
        'The Lease was not released',
      );
      assert.doesNotMatch(log, /"level":(50|"error")/);
      return { log, peak: Math.ceil(/^VmHWM:\s+(\d+) kB/m.exec(status)[1] / 1024) };
    };

    const client = cluster.client.inNamespace(await cluster.createNamespace());
    const names = Array.from({ length: PRIMARIES }, (_, index) => `hello-${index}`);
    for (const name of names)
      await client.create(Greeting, { metadata: { name }, spec: { message: 'Hello' } });
    const { log, peak } = await inPod(async () => {
      for (const name of names)
        await waitFor(async () => (await client.get(Greeting, name)).status?.configMap, { timeout: '10m' });
    });
    console.log(`  ${PRIMARIES} primaries took ${peak} MiB at most, of ${resources.limits.memory}.`);
    assert.ok(peak < 0.8 * Number(/^(\d+)Mi$/.exec(resources.limits.memory)[1]));
    assert.doesNotMatch(log, /OOMKilled/);

    // A chroot has no cgroup, so a second pod is told of a limit. It also has to repair what happened meanwhile.
    await client.delete(ConfigMap, 'hello-0');
    const NODE_OPTIONS = '--import=data:text/javascript,process.constrainedMemory=()=>2**26';
    const second = await inPod(() => waitFor(() => client.get(ConfigMap, 'hello-0'), { timeout: '1m' }), {
      NODE_OPTIONS,
    });
    assert.match(second.log, /of its container's 64 MiB.*--memory 128Mi/);
  } finally {
    for (const pod of pods) if (pod.exitCode === null) process.kill(innermost(pod.pid), 'SIGKILL');
    await cluster.stop();
  }
}

await runParts(
  'image',
  Object.fromEntries(['npm', 'pnpm-12', 'yarn-4'].map((name) => [name, (work) => checkImage(work, name)])),
);
