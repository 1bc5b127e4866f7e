// Compiles the TypeScript examples of Markdown pages, and of the TSDoc in source files, against the built packages.
// Each example is a module. One whose first line is `// NAME.ts` can be imported by others on its page, as './NAME.js'.
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';

const ROOT = path.join(import.meta.dirname, '..');

/** A fenced block of code. Its groups are the indentation, the language and the code. */
export const FENCE = /^( *)```(\w*)\n(.*?)^\1```$/gms;

/** Blank lines in front keep the compiler's line numbers equal to the page's. */
function writeExamples(text, folder) {
  const examples = [...text.matchAll(FENCE)].filter(([, , language]) => language === 'ts');
  mkdirSync(folder, { recursive: true });
  for (const { 3: code, index } of examples) {
    const line = text.slice(0, index).split('\n').length;
    const name = /^\s*\/\/ ([\w.-]+\.ts)\n/.exec(code)?.[1] ?? `line-${line}.ts`;
    writeFileSync(path.join(folder, name), `${'\n'.repeat(line)}${code}\nexport {};\n`);
  }
  return examples.length;
}

/** A page's text. In a source file, the stars that begin the lines of TSDoc are removed, which reveals its fences. */
export function textOf(file) {
  const text = readFileSync(file, 'utf8');
  return file.endsWith('.ts') ? text.replace(/^ *\* ?/gm, '') : text;
}

/** Prints the compiler's errors and a summary, and returns whether all compile. `pages` are paths from `base`. */
export function compileExamples(pages, base = ROOT) {
  // Inside the checkout, so that the examples find the packages by name.
  const folder = mkdtempSync(path.join(ROOT, '.examples-'));
  try {
    let count = 0;
    for (const page of pages)
      count += writeExamples(textOf(path.resolve(base, page)), path.join(folder, page));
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
    const tsc = () => spawnSync('node_modules/.bin/tsc', ['-p', folder], { cwd: ROOT, stdio: 'inherit' });
    const compiled = count === 0 || tsc().status === 0;
    console.log(`${count} examples in ${pages.length} files ${compiled ? 'compile' : 'do not all compile'}.`);
    return compiled;
  } finally {
    rmSync(folder, { recursive: true });
  }
}
