// Fails if the public API differs from its snapshot in api/, holds `any`, has an export without TSDoc, or refers to a
// declaration that `stripInternal` has removed. With --update it writes the snapshot. It reads the built declarations.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';

process.chdir(path.join(import.meta.dirname, '..'));
const { update } = parseArgs({ options: { update: { type: 'boolean' } } }).values;

const PRIVATE_ENTRIES = ['./internal', './tooling'];

const entries = readdirSync('packages').flatMap((folder) =>
  Object.entries(JSON.parse(readFileSync(`packages/${folder}/package.json`, 'utf8')).exports)
    .filter(([subpath, target]) => !PRIVATE_ENTRIES.includes(subpath) && target.startsWith('./dist/'))
    .map(([subpath, target]) => ({
      name: path.posix.join(folder, subpath),
      projectFolder: path.resolve('packages', folder),
      declarations: path.resolve('packages', folder, target.replace(/\.js$/, '.d.ts')),
    })),
);
const fileOf = ({ name }) => `${name.replace('/', '-')}.api.md`;

function configOf(entry, folder) {
  const compilerOptions = {
    target: 'es2023',
    module: 'nodenext',
    lib: ['es2023', 'esnext.decorators'],
    types: ['node'],
    strict: true,
    skipLibCheck: true,
  };
  return ExtractorConfig.prepare({
    packageJsonFullPath: path.join(entry.projectFolder, 'package.json'),
    configObject: {
      projectFolder: entry.projectFolder,
      mainEntryPointFilePath: entry.declarations,
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions, files: entries.map((each) => each.declarations) } },
      apiReport: {
        enabled: true,
        includeForgottenExports: true,
        reportFileName: fileOf(entry),
        reportFolder: folder,
        reportTempFolder: folder,
      },
      messages: {
        compilerMessageReporting: { default: { logLevel: 'error' } },
        extractorMessageReporting: {
          default: { logLevel: 'none' },
          'ae-wrong-input-file-type': { logLevel: 'error' },
        },
      },
    },
  });
}

const withoutComments = (report) => report.replace(/^ *\/\/.*\n/gm, '');

/** An exported name needs TSDoc on one of its declarations, such as a kind's value or its type. Members need none. */
function faultsOf(report) {
  const declared = [...report.matchAll(/^(\/\/ .*)\n(export )?(?:abstract )?\w+ (\w+)/gm)];
  // A name that clashes with a global one is declared as Name_2, and exported on a line of its own.
  const exported = declared.filter(([, , keyword, name]) => keyword || report.includes(`export { ${name} `));
  const undocumented = new Set(exported.map(([, , , name]) => name));
  for (const [, tags, , name] of exported) if (!tags.includes('(undocumented)')) undocumented.delete(name);
  const untyped = withoutComments(report)
    .split('\n')
    .filter((line) => /\bany\b(?!\??[:(])/.test(line.replace(/'[^']*'|"[^"]*"/g, '')));
  return [
    ...[...undocumented].map((name) => `${name} has no TSDoc`),
    ...untyped.map((line) => `"any": ${line.trim()}`),
  ];
}

/** The build does not read its own declarations, so it misses a reference to one that `stripInternal` has removed. */
function danglingReferences() {
  const options = [
    '--ignoreConfig',
    '--noEmit',
    '--module',
    'nodenext',
    '--target',
    'esnext',
    '--types',
    'node',
  ];
  const { stdout } = spawnSync(
    'node_modules/.bin/tsc',
    [...options, ...entries.map((each) => each.declarations)],
    { encoding: 'utf8' },
  );
  return stdout.split('\n').filter((line) => /error TS/.test(line) && !line.startsWith('node_modules/'));
}

const fresh = mkdtempSync(path.join(tmpdir(), 'steersman-api-'));
try {
  // One program for all entries: loading client-node's declarations takes most of the time.
  const compilerState = CompilerState.create(configOf(entries[0], fresh));
  const faults = entries.flatMap((entry) => {
    const errors = [];
    const messageCallback = (message) => {
      message.handled = true;
      if (message.logLevel === 'error') errors.push(message.formatMessageWithLocation(process.cwd()));
    };
    Extractor.invoke(configOf(entry, fresh), { compilerState, localBuild: true, messageCallback });
    const file = path.join(fresh, fileOf(entry));
    const report = readFileSync(file, 'utf8');
    const code = withoutComments(/^```ts$(.*)^```$/ms.exec(report)[1]).trim();
    // Not "ts", which marks the examples that have to compile.
    writeFileSync(
      file,
      `# @steersman/${entry.name}\n\nWritten by \`npm run api:update\`.\n\n\`\`\`typescript\n${code}\n\`\`\`\n`,
    );
    return [...errors, ...faultsOf(report)].map((fault) => `@steersman/${entry.name}: ${fault}`);
  });

  faults.push(...danglingReferences());

  if (update) {
    rmSync('api', { recursive: true, force: true });
    cpSync(fresh, 'api', { recursive: true });
  }
  const diff = spawnSync('git', ['--no-pager', 'diff', '--no-index', 'api', fresh], { stdio: 'inherit' });
  if (diff.status !== 0)
    faults.push('The public API has changed. If you meant that, run "npm run api:update".');
  console.log(faults.join('\n') || `The ${entries.length} entry points match api/.`);
  process.exitCode = faults.length === 0 ? 0 : 1;
} finally {
  rmSync(fresh, { recursive: true });
}
