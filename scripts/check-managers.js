// The parts of the install check that try each package manager, on the project of `init` and on one that exists.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { appendFileSync, cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { devNull } from 'node:os';
import path from 'node:path';
import { Worker } from 'node:worker_threads';
import { BIN, INSTALL, installNode, runnerIn, vendor } from './projects.js';

const PNPM = { command: 'pnpm', add: ['add'], frozen: ['install', '--frozen-lockfile'], exec: ['exec'] };
const YARN = { ...PNPM, command: 'yarn', exec: ['run'] };

/** Each package manager's own package, and its words. */
export const MANAGERS = {
  npm: { from: 'npm@11', command: 'npm', add: ['install'], frozen: ['ci'], exec: ['exec', '--no', '--'] },
  'pnpm-10': { ...PNPM, from: 'pnpm@10' },
  'pnpm-12': { ...PNPM, from: 'pnpm@12' },
  'yarn-1': { ...YARN, from: 'yarn@1' },
  'yarn-4': { ...YARN, from: '@yarnpkg/cli-dist@4' },
};

/** It has a thread of its own, because this one is blocked while a command runs. */
const RECORDER = `
  const { parentPort, workerData } = require('node:worker_threads');
  const server = require('node:http').createServer((request, response) => {
    require('node:fs').appendFileSync(workerData, request.url + '\\n');
    response.writeHead(404).end('{}');
  });
  server.listen(0, '127.0.0.1', () => parentPort.postMessage(server.address().port));`;

/** Installs the package manager into `work`, and gives a maker of runners that have it and Node 24 on PATH. */
export function withManager(work, name) {
  const node = path.join(installNode(24), 'bin');
  const run = runnerIn(path.join(work, 'tools'), node);
  run('npm', [...INSTALL, '--prefix', '.', MANAGERS[name].from]);
  // Yarn has a default registry of its own. In CI, Yarn 4 would also refuse to write a first lock file.
  const registry = run('npm', ['config', 'get', 'registry']).trim();
  const variables = {
    [name === 'yarn-1' ? 'YARN_REGISTRY' : 'YARN_NPM_REGISTRY_SERVER']: registry,
    YARN_ENABLE_IMMUTABLE_INSTALLS: 'false',
    YARN_ENABLE_TELEMETRY: 'false',
    KUBECONFIG: devNull,
  };
  return (project) => runnerIn(project, [path.join(work, 'tools/node_modules/.bin'), node], variables);
}

/** Our scope is pointed at a registry on loopback, which must get no request. */
export async function checkManager(work, name) {
  const { command, add, frozen, exec } = MANAGERS[name];
  const requests = path.join(work, 'requests.txt');
  writeFileSync(requests, '');
  const recorder = new Worker(RECORDER, { eval: true, execArgv: [], workerData: requests });
  const url = `http://127.0.0.1:${(await once(recorder, 'message'))[0]}/`;
  recorder.unref();
  const runnerFor = withManager(work, name);
  const record = (project) => {
    writeFileSync(path.join(project, '.npmrc'), `@steersman:registry=${url}\n`);
    appendFileSync(
      path.join(project, '.yarnrc.yml'),
      `npmScopes: { steersman: { npmRegistryServer: '${url}' } }\nunsafeHttpWhitelist: [127.0.0.1]\n`,
    );
  };

  const fresh = path.join(work, 'shop');
  let run = runnerFor(fresh);
  run('node', [BIN, 'init', fresh]);
  record(fresh);
  run(command, ['install']);
  rmSync(path.join(fresh, 'node_modules'), { recursive: true });
  run(command, frozen);
  run(command, ['test', ...(command === 'npm' ? ['--'] : []), 'operator.e2e']);
  for (const script of ['build', 'manifests']) run(command, ['run', script]);
  for (const file of ['dist/operator.mjs', 'deploy/crds.yaml']) assert.ok(existsSync(path.join(fresh, file)));

  // As the manual says for an existing project. Yarn 4 uses Plug'n'Play here, which is its default.
  const existing = path.join(work, 'existing');
  run = runnerFor(existing);
  writeFileSync(path.join(existing, 'package.json'), '{ "name": "existing", "type": "module" }');
  for (const each of ['vendor', 'pnpm-workspace.yaml', 'src'])
    cpSync(path.join(fresh, each), path.join(existing, each), { recursive: true });
  record(existing);
  const tarballs = (...names) => names.map((each) => `@steersman/${each}@file:${vendor(run, each)}`);
  run(command, [...add, 'zod', ...tarballs('core', 'webhooks')]);
  run(command, [...add, '-D', ...tarballs('cli')]);
  assert.match(run(command, [...exec, 'steersman', 'manifests', 'src/operator.ts']), /kind: Deployment/);
  run(command, [...exec, 'steersman', 'build', 'src/operator.ts']);
  // KUBECONFIG is empty, which ends the command as soon as it has found the testing package.
  const dev = () =>
    run(command, [...exec, 'steersman', 'dev', 'src/operator.ts', '--context', 'none'], { mayFail: true });
  assert.match(dev(), /error: @steersman\/testing is not installed/);
  run(command, [...add, '-D', ...tarballs('testing')]);
  assert.match(dev(), /Connecting to the context "none"/);

  assert.equal(readFileSync(requests, 'utf8'), '', 'A registry was asked for our packages');
  // This shows that a request would have been seen.
  run(command, [...add, '@steersman/absent'], { mayFail: true });
  assert.match(readFileSync(requests, 'utf8'), /absent/);
  await recorder.terminate();
}
