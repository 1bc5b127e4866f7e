// Fails if today's build breaks a promise to the users of a release: the examples in that release's manual must
// compile, and what it stored in a cluster must be taken over. Arguments choose among "examples" and the
// scenarios of integration-tests/upgrade/src/main.ts.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { compileExamples } from './examples.js';

/** The commit of each release. */
const RELEASES = { '0.1.0': 'c9555afbfa745aa79aa3637f09653bacb7b35c8b' };

process.chdir(path.join(import.meta.dirname, '..'));
const git = (...args) => execFileSync('git', args, { maxBuffer: Infinity });

/** Builds a commit with the libraries of its own lock file, and returns the folder. It is kept for the next time. */
function build(version, commit) {
  // Jest, the linters and git all pass over node_modules.
  const folder = path.resolve('node_modules/.cache/steersman-releases', commit);
  const doneFile = path.join(folder, '.built');
  if (existsSync(doneFile)) return folder;
  if (spawnSync('git', ['cat-file', '-e', commit]).status !== 0)
    throw new Error(`This clone lacks ${commit}, which is release ${version}. Run: git fetch --unshallow`);

  console.log(`Building release ${version}.`);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  execFileSync('tar', ['-x', '-C', folder], { input: git('archive', commit) });
  const run = (command, ...args) => execFileSync(command, args, { cwd: folder, stdio: 'inherit' });
  run('npm', 'ci', '--prefix', folder, '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund');
  run('node_modules/.bin/tsc', '-b', '--noCheck', 'packages/cli', 'packages/webhooks');
  writeFileSync(doneFile, '');
  return folder;
}

const chosen = process.argv.slice(2);
const scenarios = chosen.filter((name) => name !== 'examples');
for (const [version, commit] of Object.entries(RELEASES)) {
  const folder = build(version, commit);
  let passes = true;
  if (chosen.length === 0 || chosen.includes('examples')) {
    const files = git('ls-tree', '-r', '--name-only', commit).toString().split('\n');
    const pages = files.filter((file) => file.endsWith('.md'));
    passes = compileExamples(pages, folder);
  }
  if (chosen.length === 0 || scenarios.length > 0) {
    const args = ['--test-reporter=spec', 'integration-tests/upgrade/dist/main.js', folder, ...scenarios];
    if (spawnSync(process.execPath, args, { stdio: 'inherit' }).status !== 0) passes = false;
  }
  console.log(`The upgrade from ${version} ${passes ? 'passes' : 'fails'}.`);
  if (!passes) process.exitCode = 1;
}
