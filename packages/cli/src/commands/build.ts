import { statSync } from 'node:fs';
import { bundleOptions, compile, launcherOf, showMessages } from '../bundle.ts';
import { progress } from '../terminal.ts';

/** Runs `steersman build`. The entry is not executed, so none of the operator's settings are needed. */
export async function build(
  entry: string,
  { out, external }: { out: string; external?: string[] },
): Promise<void> {
  const stdin = launcherOf(entry);
  progress(`Bundling ${entry}`);
  const warnings = await compile({ ...bundleOptions(), stdin, outfile: out, external });
  if (warnings.length > 0) progress(await showMessages(warnings, 'warning'));
  progress(
    `Wrote ${out} (${(statSync(out).size / 1e6).toFixed(1)} MB), its source map and its licence notices.`,
  );
}
