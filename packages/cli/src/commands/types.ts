import { createReadStream, existsSync, statSync } from 'node:fs';
import { CommandError } from '../errors.ts';
import { headerFor, writeGenerated } from '../generated-files.ts';
import { progress } from '../terminal.ts';
import { checkCrd, MAX_BYTES, readCrds } from '../types/crd-input.ts';
import type { Crd } from '../types/crd-schema.ts';
import { moduleOf } from '../types/module-code.ts';

interface Options {
  cluster?: boolean;
  context?: string;
  own?: boolean;
  out?: string;
}

/** Runs `steersman types`, which generates resource definitions from CRDs. */
export async function types(source: string, { cluster, context, own = false, out }: Options): Promise<void> {
  const crds = cluster
    ? [await fetchCrd(source, context)]
    : readCrds(await readLimited(source), source === '-' ? 'standard input' : source);
  const { code, omissions } = moduleOf(crds, own);
  const consequence = own ? 'A CRD generated from this code lacks' : 'Only the API server checks';
  if (omissions.length > 0) progress(`${consequence}:\n${omissions.map((line) => `  ${line}`).join('\n')}`);
  // With --own, the user edits the file from now on. It gets no header, so no later run replaces it.
  const header = own ? '' : headerFor('types', '//');
  if (!out) return void process.stdout.write(header + code);
  if (own && existsSync(out))
    throw new CommandError(`${out} exists, and --own replaces nothing. Choose another --out.`);
  writeGenerated(new Map([[out, header + code]]), header);
  progress(`Wrote ${out}.`);
}

async function readLimited(file: string): Promise<Buffer> {
  if (file !== '-' && !existsSync(file))
    throw new CommandError(
      `There is no file ${file}. To read a CRD of that name from a cluster, add --cluster.`,
    );
  if (file !== '-' && statSync(file).isDirectory())
    throw new CommandError(`${file} is a folder. Name one file in it.`);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of (file === '-'
    ? process.stdin
    : createReadStream(file)) as AsyncIterable<Buffer>) {
    if ((size += chunk.length) > MAX_BYTES)
      throw new CommandError(
        `${file} is larger than ${MAX_BYTES / 2 ** 20} MiB. Keep only the CRDs that you need in it.`,
      );
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

async function fetchCrd(name: string, context: string | undefined): Promise<Crd> {
  const [{ createClient }, { kubeConfigAt }, { CustomResourceDefinition }] = await Promise.all([
    import('@steersman/core'),
    import('@steersman/core/tooling'),
    import('@steersman/core/kinds'),
  ]);
  const kubeConfig = kubeConfigAt(context);
  const client = createClient({ kubeConfig });
  const crd = await client.get(CustomResourceDefinition, name).finally(() => client.close());
  if (!crd) {
    throw new CommandError(
      `The context "${kubeConfig.getCurrentContext()}" has no CRD named "${name}". "kubectl get crds" shows their names.`,
    );
  }
  return checkCrd(crd, (_, problem) => {
    throw new CommandError(`${name}: ${problem}`);
  });
}
