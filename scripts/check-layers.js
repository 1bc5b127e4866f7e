// Fails if a folder of @steersman/core imports from one that is not below it.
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
  ['telemetry'],
  ['coordination'],
  ['manager'],
  ['tooling'],
];

const root = process.argv[2] ?? path.join(import.meta.dirname, '../packages/core/src');
const folderOf = (file) => path.dirname(file).split(path.sep)[0];
const rankOf = (folder) => LAYERS.findIndex((row) => row.includes(folder));

const problems = [];
for (const file of readdirSync(root, { recursive: true, encoding: 'utf8' })) {
  const folder = folderOf(file);
  if (folder === '.' || !file.endsWith('.ts') || /\.(test|fixture)\.ts$/.test(file)) continue;
  if (rankOf(folder) < 0) problems.push(`${file}: the folder "${folder}" is in no layer`);
  const source = readFileSync(path.join(root, file), 'utf8');
  for (const [, specifier] of source.matchAll(/(?:from |import\(?\s*)'(\.[^']*|@steersman\/[^']*)'/g)) {
    const target = specifier.startsWith('.') ? folderOf(path.join(path.dirname(file), specifier)) : specifier;
    const isBelow = rankOf(target) >= 0 && rankOf(target) < rankOf(folder);
    if (target !== folder && !isBelow) problems.push(`${file}: "${folder}" must not import ${specifier}`);
  }
}
console.log(problems.join('\n') || 'The layers hold.');
process.exitCode = problems.length > 0 ? 1 : 0;
