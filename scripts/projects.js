// What the checks share that work in projects outside the checkout.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';

export const ROOT = path.join(import.meta.dirname, '..');
export const BIN = path.join(ROOT, 'packages/cli/bin/steersman.js');
export const INSTALL = ['install', '--no-audit', '--no-fund'];

/** Returns a function that runs a command in `cwd` and gives its output, or throws with all that it printed. */
export function runnerIn(cwd, programs, variables = {}) {
  mkdirSync(cwd, { recursive: true });
  // "npm run" puts the checkout's programs on PATH and its settings in the environment. A user has neither.
  const folders = process.env.PATH.split(path.delimiter).filter((each) => !each.includes('node_modules'));
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(npm_config_((local_)?prefix|user_agent)|STEERSMAN_(?!TEST_))/.test(name),
  );
  const env = {
    ...Object.fromEntries(inherited),
    ...variables,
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
    return mayFail ? stdout + stderr : stdout;
  };
}

/** Installs that major version of Node from conda-forge, once, and gives its folder. */
export function installNode(major) {
  const prefix = path.join(ROOT, `node_modules/.cache/node-${major}`);
  if (!existsSync(path.join(prefix, 'bin/node')))
    runnerIn(tmpdir())('micromamba', ['create', '-qy', '-p', prefix, '-c', 'conda-forge', `nodejs=${major}`]);
  return prefix;
}

/** Packs one of our packages into the project's vendor folder, and gives the tarball's path from the project. */
export function vendor(run, name) {
  const folder = path.join(ROOT, 'packages', name);
  return `./vendor/${run('npm', ['pack', '--silent', '--pack-destination=vendor', folder]).trim()}`;
}

/** Runs the parts that the command line names, or all of them, each in an empty folder. */
export async function runParts(check, parts) {
  const names = Object.keys(parts);
  const chosen = process.argv.length > 2 ? process.argv.slice(2) : names;
  for (const name of chosen)
    assert.ok(names.includes(name), `There is no part "${name}". Choose among ${names.join(', ')}`);
  for (const name of chosen) {
    const work = mkdtempSync(path.join(tmpdir(), `steersman-${check}-`));
    await parts[name](work);
    // After a failure the folder stays, for a look.
    rmSync(work, { recursive: true });
    console.log(`The part "${name}" of the ${check} check passes.`);
  }
}
