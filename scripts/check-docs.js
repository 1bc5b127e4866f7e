// Fails if a TypeScript example in the Markdown files does not compile, or a link between them is broken.
// Each example is a module. One whose first line is `// NAME.ts` can be imported by others on its page, as './NAME.js'.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';

process.chdir(path.join(import.meta.dirname, '..'));
const listed = execFileSync('git', ['ls-files', '--cached', '--others', '--exclude-standard', '*.md'], {
  encoding: 'utf8',
});
const chosen = process.argv.slice(2);
const pages = (chosen.length > 0 ? chosen : listed.split('\n')).filter((page) => existsSync(page));

const FENCE = /^( *)```(\w*)\n(.*?)^\1```$/gms;
const proseOf = (page) => readFileSync(page, 'utf8').replace(FENCE, '');
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w\- ]/g, '')
      .replaceAll(' ', '-'),
  );

function brokenLinks(page) {
  return [...proseOf(page).matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(
    ([link, file, anchor]) => {
      const target = file ? path.join(path.dirname(page), file) : page;
      const resolves = existsSync(target) && (anchor === undefined || anchorsOf(target).includes(anchor));
      return resolves ? [] : [`${page}: broken link ${link.slice(1)}`];
    },
  );
}

/** Blank lines in front keep the compiler's line numbers equal to the page's. */
function writeExamples(page, folder) {
  const text = readFileSync(page, 'utf8');
  const examples = [...text.matchAll(FENCE)].filter(([, , language]) => language === 'ts');
  mkdirSync(path.join(folder, page), { recursive: true });
  for (const { 3: code, index } of examples) {
    const line = text.slice(0, index).split('\n').length;
    const name = /^\s*\/\/ ([\w.-]+\.ts)\n/.exec(code)?.[1] ?? `line-${line}.ts`;
    writeFileSync(path.join(folder, page, name), `${'\n'.repeat(line)}${code}\nexport {};\n`);
  }
  return examples.length;
}

// Inside the checkout, so that the examples find the packages by name.
const folder = mkdtempSync('.examples-');
try {
  const count = pages.reduce((sum, page) => sum + writeExamples(page, folder), 0);
  const compilerOptions = {
    target: 'es2023',
    module: 'nodenext',
    types: ['node'],
    strict: true,
    skipLibCheck: true,
    noEmit: true,
    allowImportingTsExtensions: true,
  };
  writeFileSync(path.join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  const compiled =
    count === 0 || spawnSync('node_modules/.bin/tsc', ['-p', folder], { stdio: 'inherit' }).status === 0;
  const broken = pages.flatMap(brokenLinks);
  console.log(
    [
      ...broken,
      `${count} examples on ${pages.length} pages ${compiled ? 'compile' : 'do not all compile'}.`,
    ].join('\n'),
  );
  process.exitCode = compiled && broken.length === 0 ? 0 : 1;
} finally {
  rmSync(folder, { recursive: true });
}
