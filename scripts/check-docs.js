// Fails if a TypeScript example in the Markdown files or in an `@example` does not compile, or a link between the
// Markdown files is broken.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { compileExamples, FENCE, textOf } from './examples.js';

process.chdir(path.join(import.meta.dirname, '..'));
const patterns = ['*.md', 'packages/*/src/*.ts'];
const listed = execFileSync('git', ['ls-files', '--cached', '--others', '--exclude-standard', ...patterns], {
  encoding: 'utf8',
});
const chosen = process.argv.slice(2);
const files = (chosen.length > 0 ? chosen : listed.split('\n')).filter((file) => existsSync(file));
const pages = files.filter((file) => file.endsWith('.md'));
const sources = files.filter(
  (file) => file.endsWith('.ts') && /\* @example\b/.test(readFileSync(file, 'utf8')),
);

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

/** An example outside a `ts` fence would escape the compiler. */
function unfencedExamples(source) {
  const unfenced = /@example\b(?!.*\n```ts\n)/.test(textOf(source));
  return unfenced ? [`${source}: the line after each @example has to open a \`\`\`ts block`] : [];
}

const compiled = compileExamples([...pages, ...sources]);
const broken = [...pages.flatMap(brokenLinks), ...sources.flatMap(unfencedExamples)];
for (const problem of broken) console.log(problem);
process.exitCode = compiled && broken.length === 0 ? 0 : 1;
