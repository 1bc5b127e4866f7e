// Writes the API reference to api-reference/, as Markdown, from the TSDoc in the built declarations.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { CompilerState, Extractor } from '@microsoft/api-extractor';
import { entries, extractorConfig } from './api-entries.js';

process.chdir(path.join(import.meta.dirname, '..'));
const OUTPUT = 'api-reference';

const models = mkdtempSync(path.join(tmpdir(), 'steersman-api-'));
try {
  const configs = entries.map((entry) => {
    const docModel = {
      enabled: true,
      // Exported classes inherit from base classes that are not exported. In a further entry point of a package, this
      // would repeat what the main one exports.
      includeForgottenExports: entry.name === entry.folder,
      apiJsonFilePath: path.join(models, `${entry.flatName}.api.json`),
    };
    // API Documenter knows one entry point for each package, so each entry point poses as a package.
    return extractorConfig(entry, { docModel }, { name: `@steersman/${entry.flatName}` });
  });
  const compilerState = CompilerState.create(configs[0]);
  for (const config of configs) {
    if (!Extractor.invoke(config, { compilerState, localBuild: true }).succeeded)
      throw new Error(`API Extractor could not read ${config.mainEntryPointFilePath}. Its errors are above.`);
  }
  execFileSync('node_modules/.bin/api-documenter', ['markdown', '-i', models, '-o', OUTPUT], {
    stdio: 'inherit',
  });
  console.log(`The API reference starts at ${OUTPUT}/index.md.`);
} finally {
  rmSync(models, { recursive: true });
}
