// Fails if the public API differs from its snapshot in api/, holds `any`, has an export without TSDoc, reaches a
// declaration that is not exported, or refers to one that `stripInternal` has removed. With --update it writes the
// snapshot. It reads the built declarations.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { CompilerState, Extractor } from '@microsoft/api-extractor';
import { entries, extractorConfig, PRIVATE_ENTRIES } from './api-entries.js';

process.chdir(path.join(import.meta.dirname, '..'));
const { update } = parseArgs({ options: { update: { type: 'boolean' } } }).values;

/** Declarations that the public API may reach without exporting them. Nobody has to write their names. */
const UNEXPORTED = [
  // Steps in computing a type. The type aliases that such a step uses are allowed with it.
  ['Flat', 'Names', 'ReadMetadata', 'ReadFields', 'WrittenFields'], // What defineResource returns
  ['BuiltIn', 'WireName', 'WireNames', 'WireField'], // The built-in kinds, from client-node's models
  ['V1PodCertificateRequest', 'V1DeviceTaintRule', 'V1StorageVersionMigration'], // Models that client-node lacks
  ['Written', 'UnknownPaths', 'CheckedOptions', 'CheckedConversion'], // The check for misspelt fields
  ['WorkflowEntries', 'PrimaryHint', 'Serving'], // Inferring a workflow's primary from its dependents
  ['ConditionOf', 'ScalarKey'], // Picking from the caller's own type
  // The lists from which an exported union of texts is made.
  ['VERBS', 'CONTAINER_STATES', 'FAULT_TYPES'],
  // The key under which a ResourceType carries its types. It does not exist at run time.
  'objectTypes',
  // Base classes that exported classes share. Exporting them would invite subclasses.
  ['CacheSource', 'ExternalSource', 'KubernetesDependent', 'ExternalDependent', 'ReadOnlyDependent'],
].flat();

const fileOf = ({ flatName }) => `${flatName}.api.md`;

const configOf = (entry, folder) =>
  extractorConfig(entry, {
    apiReport: {
      enabled: true,
      includeForgottenExports: true,
      reportFileName: fileOf(entry),
      reportFolder: folder,
      reportTempFolder: folder,
    },
  });

const withoutComments = (report) => report.replace(/^ *\/\/.*\n/gm, '');

/** The statements of a report: its imports, and its declarations with the names that each mentions. */
function parse(report) {
  const code = /^```ts$(.*)^```$/ms.exec(report)[1];
  // A namespace, or a name that clashes with a global one, is exported by a statement of its own.
  const exportedApart = [...code.matchAll(/^ *export \{([^}]*)\}/gm)].flatMap(([, names]) => wordsIn(names));
  const statements = code.split(/\n\n(?=\S)/).map((text) => ({ text, code: withoutComments(text).trim() }));
  const declarations = statements.flatMap(({ text, code }) => {
    const [, keyword, sort, name] = DECLARATION.exec(code) ?? [];
    const isExported = keyword !== undefined || exportedApart.includes(name) || sort === 'namespace';
    const isDocumented = !/^\/\/ @public.*\(undocumented\)/m.test(text) || sort === 'namespace';
    return name ? [{ name, sort, code, isExported, isDocumented, mentions: wordsIn(code) }] : [];
  });
  return {
    imports: code.match(/^import .*/gm) ?? [],
    reexports: code.match(/^export \{ \w+ \}$/gm) ?? [],
    declarations,
  };
}

const DECLARATION = /^(export )?(?:abstract |declare )?(class|const|function|interface|namespace|type) (\w+)/;
const withoutStrings = (code) => code.replace(/'[^'\n]*'|"[^"\n]*"/g, '');
/** Leaves out the names of members and parameters, which are followed by a colon, and are never capitalised. */
const wordsIn = (code) => withoutStrings(code).match(/\b[A-Z]\w*|\b\w+\b(?!\??[:(<])/g) ?? [];

/** The exports of an entry, and what they reach short of the names that another entry of its package exports. */
function reachable(declarations, exportedElsewhere) {
  const found = new Map(declarations.filter((each) => each.isExported).map((each) => [each, undefined]));
  for (const [from] of found) {
    for (const each of declarations)
      if (from.mentions.includes(each.name) && !exportedElsewhere.has(each.name) && !found.has(each))
        found.set(each, from);
  }
  return found;
}

/** `found` maps each declaration to the one through which it was reached. */
function faultsOf(found, imports, reexports) {
  const declarations = [...found.keys()];
  const isAllowedStep = (each) => each?.sort === 'type' && !each.isExported && isAllowed(each);
  const isAllowed = (each) =>
    UNEXPORTED.includes(each.name) || (each.sort === 'type' && isAllowedStep(found.get(each)));
  // A name needs TSDoc on one of its declarations, such as a kind's value or its type. Members need none.
  const documented = declarations.filter((each) => each.isDocumented).map((each) => each.name);
  const privateImports = imports
    .filter((line) => PRIVATE_ENTRIES.some((entry) => line.endsWith(`${entry.slice(1)}';`)))
    .filter((line) => !reexports.some((reexport) => line.includes(reexport.replace('export', ''))));
  return [
    ...declarations
      .filter((each) => each.isExported && !documented.includes(each.name))
      .map(({ name }) => `${name} has no TSDoc`),
    ...declarations
      .filter((each) => !each.isExported && !isAllowed(each))
      .map(
        (each) => `${found.get(each).name} reaches ${each.name}. Export that, or mark the member @internal.`,
      ),
    ...privateImports.map((line) => `a public type comes from a private entry: ${line}`),
    ...declarations
      .flatMap(({ code }) => code.split('\n'))
      .filter((line) => /\bany\b(?!\??[:(])/.test(withoutStrings(line)))
      .map((line) => `"any": ${line.trim()}`),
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
  const reports = entries.map((entry) => {
    const errors = [];
    const messageCallback = (message) => {
      message.handled = true;
      if (message.logLevel === 'error') errors.push(message.formatMessageWithLocation(process.cwd()));
    };
    Extractor.invoke(configOf(entry, fresh), { compilerState, localBuild: true, messageCallback });
    return { entry, errors, ...parse(readFileSync(path.join(fresh, fileOf(entry)), 'utf8')) };
  });

  const faults = reports.flatMap(({ entry, errors, declarations, imports, reexports }) => {
    const siblings = reports.filter((other) => other.entry !== entry && other.entry.folder === entry.folder);
    const exported = siblings.flatMap((other) => other.declarations.filter((each) => each.isExported));
    const found = reachable(declarations, new Set(exported.map((each) => each.name)));
    const kept = declarations.filter((each) => found.has(each));
    const mentioned = new Set([...kept.flatMap((each) => each.mentions), ...reexports.flatMap(wordsIn)]);
    const used = imports.filter((line) => mentioned.has(/(\w+)(?: \})? from/.exec(line)[1]));
    const code = [used.join('\n'), ...reexports, ...kept.map((each) => each.code)].join('\n\n').trim();
    // Not "ts", which marks the examples that have to compile.
    writeFileSync(
      path.join(fresh, fileOf(entry)),
      `# @steersman/${entry.name}\n\nWritten by \`npm run api:update\`.\n\n\`\`\`typescript\n${code}\n\`\`\`\n`,
    );
    return [...errors, ...faultsOf(found, used, reexports)].map(
      (fault) => `@steersman/${entry.name}: ${fault}`,
    );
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
