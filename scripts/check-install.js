// Installs Steersman as users do, in projects outside the checkout, and runs an operator there.
// Arguments choose among the PARTS below. The git parts install the last commit; the others, the built working tree.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { pathToFileURL } from 'node:url';

const ROOT = path.join(import.meta.dirname, '..');
const FOLDERS = readdirSync(path.join(ROOT, 'packages')).map((name) => `packages/${name}`);
const read = (...parts) => readFileSync(path.resolve(ROOT, ...parts), 'utf8');
const manifestOf = (folder) => JSON.parse(read(folder, 'package.json'));

/** Returns a function that runs a command in `cwd` and gives its output, or throws with all that it printed. */
function runnerIn(cwd, programs) {
  mkdirSync(cwd, { recursive: true });
  // "npm run" puts the checkout's programs on PATH and its settings in the environment. A user has neither.
  const folders = process.env.PATH.split(path.delimiter).filter((each) => !each.includes('node_modules'));
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(npm_config_(local_)?prefix|STEERSMAN_(?!TEST_))/.test(name),
  );
  const env = {
    ...Object.fromEntries(inherited),
    PATH: [programs ?? [], folders].flat().join(path.delimiter),
  };
  return (command, args, { mayFail = false } = {}) => {
    console.log(`  ${command} ${args.join(' ')}`);
    const { status, error, stdout, stderr } = spawnSync(command, args, {
      cwd,
      env,
      encoding: 'utf8',
      maxBuffer: Infinity,
    });
    if (error || (status !== 0 && !mayFail))
      throw new Error(`${command} failed in ${cwd}\n${error ?? stdout + stderr}`);
    return stdout;
  };
}

const INSTALL = ['install', '--no-audit', '--no-fund'];

/** From git, npm reads only the root's package.json. So that has to ask for all that the packages need. */
function checkManifests() {
  const root = manifestOf('.');
  const asked = { ...root.dependencies, ...root.peerDependencies };
  const needed = new Set();
  for (const folder of FOLDERS) {
    const { name, version, dependencies, peerDependencies, peerDependenciesMeta } = manifestOf(folder);
    assert.equal(version, root.version, `${name} needs the root's version`);
    assert.equal(read(folder, 'LICENSE'), read('LICENSE'), `${name} needs a copy of LICENSE`);
    const ranges = Object.entries({ ...dependencies, ...peerDependencies }).filter(
      ([each]) => !each.startsWith('@steersman/') && !peerDependenciesMeta?.[each]?.optional,
    );
    for (const [each, range] of [...ranges, [name, `file:${folder}`]]) {
      assert.equal(asked[each], range, `The root's package.json needs "${each}": "${range}", for ${name}`);
      needed.add(each);
    }
  }
  const needless = Object.keys(asked).filter((name) => !needed.has(name));
  assert.deepEqual(
    needless,
    [],
    `No package needs ${needless.join(', ')}. Remove it from the root's dependencies`,
  );
}

/** The linters are installed here, so that they do not slow down every `npm ci`. */
function lintPackages(work) {
  const run = runnerIn(work);
  run('npm', [...INSTALL, '--prefix', '.', 'publint@0.3', '@arethetypeswrong/cli@0.18']);
  for (const folder of FOLDERS) {
    const tarball = run('npm', ['pack', '--silent', path.join(ROOT, folder)]).trim();
    run('node_modules/.bin/publint', ['run', '--strict', tarball]);
    // Jest loads the preset, and nobody imports it.
    run('node_modules/.bin/attw', [tarball, '--profile', 'esm-only', '--exclude-entrypoints', 'jest-preset']);
  }
}

function fromTarballs(run, project) {
  run('node', [path.join(ROOT, 'packages/cli/bin/steersman.js'), 'init', project]);
  const webhooks = run('npm', [
    'pack',
    '--silent',
    '--pack-destination=vendor',
    path.join(ROOT, 'packages/webhooks'),
  ]);
  return [`./vendor/${webhooks.trim()}`];
}

function fromGit(run, project) {
  writeFileSync(path.join(project, 'package.json'), '{ "type": "module" }');
  run('npm', [...INSTALL, `git+${pathToFileURL(ROOT).href}`]);
  const template = path.join(project, '../template');
  run('node_modules/.bin/steersman', ['init', template]);
  for (const name of ['src', 'tsconfig.json', 'jest.config.js']) {
    cpSync(path.join(template, name), path.join(project, name), { recursive: true });
  }
  const { scripts, dependencies, devDependencies } = manifestOf(template);
  writeFileSync(path.join(project, 'package.json'), JSON.stringify({ ...manifestOf(project), scripts }));
  return Object.entries({ ...dependencies, ...devDependencies })
    .filter(([name]) => !name.startsWith('@steersman/'))
    .map(([name, range]) => `${name}@${range}`);
}

const MAIN = `import { KubeConfig } from '@kubernetes/client-node';
import type {} from '@steersman/cli';
import type { OperatorOptions } from '@steersman/core';
import type {} from '@steersman/testing/jest';
import type {} from '@steersman/webhooks';
import operator from './operator.ts';

({ kubeConfig: new KubeConfig() }) satisfies OperatorOptions;
await operator.run();
`;

/** Every declaration file is checked. Only other libraries' may have errors. */
function compile(run, project) {
  writeFileSync(path.join(project, 'src/main.ts'), MAIN);
  for (const decorators of ['standard', 'legacy']) {
    const legacy = decorators === 'legacy';
    const compilerOptions = {
      noEmit: false,
      rootDir: 'src',
      rewriteRelativeImportExtensions: true,
      skipLibCheck: legacy,
      experimentalDecorators: legacy,
      emitDecoratorMetadata: legacy,
    };
    const config = `tsconfig.${decorators}.json`;
    writeFileSync(
      path.join(project, config),
      JSON.stringify({ extends: './tsconfig.json', compilerOptions }),
    );
    for (const [major, name] of [
      [7, 'typescript'],
      [5, 'typescript5'],
    ]) {
      const args = [`node_modules/${name}/bin/tsc`, '-p', config, '--outDir', `out/${major}-${decorators}`];
      const ours = run('node', args, { mayFail: true })
        .split('\n')
        .filter((line) => /error TS/.test(line) && !/^node_modules\/(?!@?steersman\/)/.test(line));
      assert.equal(ours.length, 0, ours.join('\n'));
    }
  }
}

function checkProject(work, source, { node, clientNode }) {
  const prefix = path.join(work, 'node');
  runnerIn(work)('micromamba', ['create', '-qy', '-p', prefix, '-c', 'conda-forge', `nodejs=${node}`]);
  const project = path.join(work, 'shop');
  const run = runnerIn(project, path.join(prefix, 'bin'));
  assert.match(run('node', ['--version']), new RegExp(`^v${node}\\.`));

  const tools = [`@kubernetes/client-node@${clientNode}`, 'tsx@4'];
  run('npm', [...INSTALL, ...source(run, project), ...tools, 'typescript5@npm:typescript@5']);
  // The lock file alone has to bring the same project back.
  run('npm', ['ci', '--no-audit', '--no-fund']);
  compile(run, project);
  run('npm', ['test']);
  run('npm', ['run', 'build']);
  run('npm', ['run', 'manifests']);
  assert.ok(existsSync(path.join(project, 'deploy/kustomization.yaml')));
  cpSync(path.join(import.meta.dirname, 'install'), project, { recursive: true });
  console.log(run('node', ['exercise.js']).trimEnd());
}

// client-node 2 does not load on Node 20.
const OLD = { node: 20, clientNode: 1 };
const NEW = { node: 24, clientNode: 2 };
const PARTS = {
  manifests: checkManifests,
  lint: lintPackages,
  'tarballs-20': (work) => checkProject(work, fromTarballs, OLD),
  'tarballs-24': (work) => checkProject(work, fromTarballs, NEW),
  'git-20': (work) => checkProject(work, fromGit, OLD),
  'git-24': (work) => checkProject(work, fromGit, NEW),
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
for (const name of chosen) {
  assert.ok(
    Object.hasOwn(PARTS, name),
    `There is no part "${name}". Choose among ${Object.keys(PARTS).join(', ')}`,
  );
}
for (const name of chosen) {
  const work = mkdtempSync(path.join(tmpdir(), 'steersman-install-'));
  PARTS[name](work);
  // After a failure the folder stays, for a look.
  rmSync(work, { recursive: true });
  console.log(`Install check "${name}" passes.`);
}
