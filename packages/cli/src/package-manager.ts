import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** In the order in which the generated Dockerfile looks for them. */
const LOCK_FILES = { pnpm: 'pnpm-lock.yaml', yarn: 'yarn.lock', npm: 'package-lock.json' };

/**
 * The commands to show for a project, in the words of its package manager. That is the one with the nearest lock file,
 * or else the one that has started this process.
 */
export function commandsFor(folder: string, userAgent = process.env.npm_config_user_agent ?? '') {
  const name = lockedBy(folder) ?? /^(pnpm|yarn)\//.exec(userAgent)?.[1] ?? 'npm';
  return {
    install: `${name} install`,
    dedupe: `${name} dedupe`,
    test: `${name} test`,
    dev: `${name} run dev`,
    plan: `${name} run plan`,
    // Only npm needs "--" before a script's options. The others would pass it on.
    manifests: name === 'npm' ? 'npm run manifests --' : `${name} run manifests`,
    steersman: `${name === 'npm' ? 'npx' : name} steersman`,
  };
}

function lockedBy(folder: string): string | undefined {
  const found = Object.entries(LOCK_FILES).find(([, file]) => existsSync(join(folder, file)));
  return found?.[0] ?? (dirname(folder) === folder ? undefined : lockedBy(dirname(folder)));
}
