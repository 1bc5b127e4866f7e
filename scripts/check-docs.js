// Fails if a TypeScript example in the Markdown files does not compile, or a link between them is broken.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { compileExamples, FENCE } from './examples.js';

process.chdir(path.join(import.meta.dirname, '..'));
const listed = execFileSync('git', ['ls-files', '--cached', '--others', '--exclude-standard', '*.md'], {
  encoding: 'utf8',
});
const chosen = process.argv.slice(2);
const pages = (chosen.length > 0 ? chosen : listed.split('\n')).filter((page) => existsSync(page));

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

const compiled = compileExamples(pages);
const broken = pages.flatMap(brokenLinks);
for (const problem of broken) console.log(problem);
process.exitCode = compiled && broken.length === 0 ? 0 : 1;
