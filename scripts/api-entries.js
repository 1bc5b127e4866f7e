// The public entry points of the packages, and how API Extractor reads their built declarations.
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { ExtractorConfig } from '@microsoft/api-extractor';

const PACKAGES = path.join(import.meta.dirname, '../packages');

export const PRIVATE_ENTRIES = ['./tooling'];

/** Each has a `name` such as `core/kinds`, and a `flatName` such as `core-kinds`. */
export const entries = readdirSync(PACKAGES).flatMap((folder) => {
  const projectFolder = path.join(PACKAGES, folder);
  const { exports } = JSON.parse(readFileSync(path.join(projectFolder, 'package.json'), 'utf8'));
  return Object.entries(exports)
    .filter(([subpath, target]) => !PRIVATE_ENTRIES.includes(subpath) && target.startsWith('./dist/'))
    .map(([subpath, target]) => {
      const name = path.posix.join(folder, subpath);
      const declarations = path.join(projectFolder, target.replace(/\.js$/, '.d.ts'));
      return { folder, name, flatName: name.replace('/', '-'), projectFolder, declarations };
    });
});

/** `outputs` is the part of API Extractor's configuration that says what to write. */
export function extractorConfig(entry, outputs, packageJson) {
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
    packageJson,
    configObject: {
      projectFolder: entry.projectFolder,
      mainEntryPointFilePath: entry.declarations,
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions, files: entries.map((each) => each.declarations) } },
      messages: {
        compilerMessageReporting: { default: { logLevel: 'error' } },
        extractorMessageReporting: {
          default: { logLevel: 'none' },
          'ae-wrong-input-file-type': { logLevel: 'error' },
        },
      },
      ...outputs,
    },
  });
}
