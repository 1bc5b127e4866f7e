// Installs Steersman as users do, in projects outside the checkout, and runs an operator there.
// Arguments choose among the PARTS below. The git parts install the last commit; the others, the built working tree.
import assert from 'node:assert/strict';
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { checkManager, MANAGERS } from './check-managers.js';
import { BIN, INSTALL, installNode, ROOT, runnerIn, runParts, vendor } from './projects.js';

const FOLDERS = readdirSync(path.join(ROOT, 'packages')).map((name) => `packages/${name}`);
const read = (...parts) => readFileSync(path.resolve(ROOT, ...parts), 'utf8');
const manifestOf = (folder) => JSON.parse(read(folder, 'package.json'));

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
  run('node', [BIN, 'init', project]);
  return [vendor(run, 'webhooks')];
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
  const project = path.join(work, 'shop');
  const run = runnerIn(project, path.join(installNode(node), 'bin'));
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

/** Runs the operator in Bun, and inside a NestJS application that is compiled to CommonJS. */
function checkHosts(work) {
  const project = path.join(work, 'shop');
  const run = runnerIn(project, path.join(installNode(24), 'bin'));
  const hosts = ['bun@1', '@nestjs/common@12', '@nestjs/core@12', 'reflect-metadata', 'rxjs'];
  run('npm', [...INSTALL, ...fromTarballs(run, project), ...hosts, '@kubernetes/client-node@1']);
  run('npm', ['run', 'build']);
  writeFileSync(path.join(project, 'src/main.ts'), MAIN);
  cpSync(path.join(import.meta.dirname, 'install'), project, { recursive: true });
  const compilerOptions = {
    noEmit: false,
    allowImportingTsExtensions: false,
    verbatimModuleSyntax: false,
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
  };
  const config = { extends: './tsconfig.json', compilerOptions, include: ['nest.cts'] };
  writeFileSync(path.join(project, 'tsconfig.nest.json'), JSON.stringify(config));
  run('node_modules/.bin/tsc', ['-p', 'tsconfig.nest.json']);
  console.log(run('node', ['exercise.js', 'hosts']).trimEnd());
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
  ...Object.fromEntries(Object.keys(MANAGERS).map((name) => [name, (work) => checkManager(work, name)])),
  hosts: checkHosts,
};

await runParts('install', PARTS);
