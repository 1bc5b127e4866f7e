import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import type { BuildResult, Plugin } from 'esbuild';
import { watchSources } from './watch-sources.ts';

test('a build waits for a file that an editor has emptied and is about to write, and writes nothing', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'steersman-watch-'));
  const [entry, outfile] = [join(folder, 'entry.js'), join(folder, 'out.js')];
  writeFileSync(entry, '');
  const slowEditor: Plugin = {
    name: 'slow-editor',
    setup: (build) =>
      build.onStart(() => void setTimeout(writeFileSync, 100, entry, 'console.log("saved");')),
  };
  let onBuilt!: (result: BuildResult) => void;
  const built = new Promise<BuildResult>((resolve) => (onBuilt = resolve));
  const options = { entryPoints: [entry], outfile, plugins: [slowEditor] };
  const watcher = await watchSources(options, async (result) => onBuilt(result));
  try {
    expect((await built).outputFiles?.[0]?.text).toContain('saved');
    expect(existsSync(outfile)).toBe(false);
  } finally {
    await watcher.dispose();
    rmSync(folder, { recursive: true });
  }
});
