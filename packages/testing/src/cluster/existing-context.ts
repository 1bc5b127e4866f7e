import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, join, resolve } from 'node:path';
import { readKubeConfigDocument } from '@steersman/core/tooling';
import type { Access } from './credentials.ts';

type Fields = Record<string, unknown>;
type Kind = 'context' | 'cluster' | 'user';
type KubeConfigContent = {
  [K in Kind as `${K}s`]?: ({ name: string } & { [Key in Kind]?: Fields })[] | null;
};

const PATH_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];

function withAbsolutePaths(fields: Fields, folder: string): Fields {
  const result = { ...fields };
  for (const field of PATH_FIELDS) {
    const path = fields[field];
    if (typeof path === 'string' && path) result[field] = resolve(folder, path);
  }
  const exec = fields['exec'] as { command?: string } | null | undefined;
  if (exec?.command && basename(exec.command) !== exec.command) {
    result['exec'] = { ...exec, command: resolve(folder, exec.command) };
  }
  return result;
}

/** One context, with every field that it has, from the files of `KUBECONFIG` or from `~/.kube/config`. */
export function readContext(contextName: string, kubeConfigPath?: string): Access {
  const paths = (kubeConfigPath || process.env['KUBECONFIG'] || join(homedir(), '.kube', 'config')).split(
    delimiter,
  );
  const files = paths
    .filter((path) => existsSync(path))
    .map((path) => ({ path, content: readKubeConfigDocument(path) as KubeConfigContent }));
  const find = (kind: Kind, name: unknown): Fields => {
    const entries = files.flatMap(({ path, content }) =>
      (content[`${kind}s`] ?? []).map((entry) => ({ entry, path })),
    );
    const match = entries.find(({ entry }) => entry.name === name);
    if (match) return withAbsolutePaths(match.entry[kind] ?? {}, dirname(match.path));
    const known = entries.map(({ entry }) => `"${entry.name}"`).join(', ') || 'none';
    throw new Error(
      `There is no ${kind} "${String(name)}" in ${paths.join(', ')}. The ${kind}s there: ${known}.`,
    );
  };
  const context = find('context', contextName);
  return {
    cluster: find('cluster', context['cluster']),
    user: context['user'] ? find('user', context['user']) : {},
    namespace: context['namespace'] as string | undefined,
  };
}
