import { statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { context, type BuildContext, type BuildOptions, type BuildResult, type Plugin } from 'esbuild';

/** How often an empty file is checked again before it counts as saved, and the milliseconds between those checks. */
const LOOKS = 10;
const PAUSE = 50;

/**
 * Most editors save by emptying a file and then writing it. An empty module compiles, so a build between those
 * two steps would replace a working operator by a broken one.
 */
const awaitSaves: Plugin = {
  name: 'await-saves',
  setup(build) {
    build.onLoad({ filter: /./, namespace: 'file' }, async ({ path }) => {
      const isEmpty = () => statSync(path, { throwIfNoEntry: false })?.size === 0;
      for (let look = 0; look < LOOKS && isEmpty(); look++) await sleep(PAUSE);
      return undefined;
    });
  },
};

/**
 * Builds now and after each change, and gives `onBuilt` the output in memory. If esbuild wrote the file, it would
 * replace it, or delete it after an error, while a process that is starting has yet to read it.
 */
export async function watchSources(
  options: BuildOptions,
  onBuilt: (result: BuildResult) => Promise<void>,
): Promise<BuildContext> {
  const report: Plugin = { name: 'report', setup: (build) => build.onEnd(onBuilt) };
  const plugins = [awaitSaves, ...(options.plugins ?? []), report];
  const watcher = await context({ ...options, write: false, plugins });
  await watcher.watch();
  return watcher;
}
