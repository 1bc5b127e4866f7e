// Fails if a folder of @steersman/core imports from one that is not below it, or if the webhooks package
// imports more of core than anybody's extension can.
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';

/** Lowest first. Folders in one row do not know each other. */
const LAYERS = [
  ['util'],
  ['resource'],
  ['crd'],
  ['client'],
  ['cache'],
  ['write'],
  ['api'],
  ['source'],
  ['workflow'],
  ['dependent'],
  ['controller'],
  ['fleet', 'telemetry'],
  ['coordination'],
  ['manager'],
  ['tooling', 'extension'],
];

const root = process.argv[2] ?? path.join(import.meta.dirname, '../packages/core/src');
const folderOf = (file) => path.dirname(file).split(path.sep)[0];
const rankOf = (folder) => LAYERS.findIndex((row) => row.includes(folder));

/** Each source file under a folder, with what it imports by a relative path or from a Steersman package. */
function importsIn(folder) {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts') && !/\.(test|fixture)\.ts$/.test(file))
    .map((file) => {
      const source = readFileSync(path.join(folder, file), 'utf8').replace(/^ *\*.*$/gm, '');
      const imports = source.matchAll(/(?:from |import\(?\s*)'(\.[^']*|@steersman\/[^']*)'/g);
      return { file, specifiers: [...imports].map(([, specifier]) => specifier) };
    });
}

const problems = [];
for (const { file, specifiers } of importsIn(root)) {
  const folder = folderOf(file);
  if (folder === '.') continue;
  if (rankOf(folder) < 0) problems.push(`${file}: the folder "${folder}" is in no layer`);
  for (const specifier of specifiers) {
    const target = specifier.startsWith('.') ? folderOf(path.join(path.dirname(file), specifier)) : specifier;
    const isBelow = rankOf(target) >= 0 && rankOf(target) < rankOf(folder);
    if (target !== folder && !isBelow) problems.push(`${file}: "${folder}" must not import ${specifier}`);
  }
}

const SUPPORTED_ENTRIES = ['@steersman/core', '@steersman/core/kinds', '@steersman/core/extension'];
const webhooks = path.join(import.meta.dirname, '../packages/webhooks/src');
for (const { file, specifiers } of importsIn(webhooks)) {
  for (const specifier of specifiers) {
    const isAllowed = specifier.startsWith('.')
      ? !path.join(path.dirname(file), specifier).startsWith('..')
      : SUPPORTED_ENTRIES.includes(specifier);
    if (!isAllowed) problems.push(`webhooks/${file}: an extension must not import ${specifier}`);
  }
}

console.log(problems.join('\n') || 'The layers hold.');
process.exitCode = problems.length > 0 ? 1 : 0;
