import { readFileSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import type { Cluster, Context, User } from '@kubernetes/client-node';
import * as z from 'zod';
import { ConfigurationError } from '../../util/errors.ts';
import { readYaml, YamlError } from '../yaml.ts';

/** A kubeconfig cluster, with the field that client-node has no place for. */
export interface ClusterEntry extends Cluster {
  readonly extensions?: readonly { readonly name: string; readonly extension?: unknown }[];
  /** Without a `proxyUrl`, it is reached directly, whatever `HTTPS_PROXY` says. */
  readonly ignoresProxyVariables?: boolean;
}

/** A kubeconfig user, with the fields that client-node has no place for. */
export interface UserEntry extends User {
  readonly tokenFile?: string;
  readonly impersonateUid?: string;
  readonly impersonateGroups?: string[];
  readonly impersonateExtra?: Record<string, string[]>;
}

/** What a kubeconfig holds. Of two entries with one name, the first counts. */
export interface KubeConfigEntries {
  readonly clusters: readonly ClusterEntry[];
  readonly users: readonly UserEntry[];
  readonly contexts: readonly Context[];
  readonly currentContext: string;
}

/** kubectl writes `null` and `""` for what is not set. */
const optional = <T extends z.ZodType>(schema: T) =>
  schema.nullish().transform((value) => value || undefined);
const text = optional(z.string());
const texts = optional(z.array(z.string()));
const flag = optional(z.boolean());

const clusterSchema = z.object({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': flag,
  'tls-server-name': text,
  'proxy-url': text,
  extensions: optional(z.array(z.object({ name: z.string(), extension: z.unknown().optional() }))),
});

const userSchema = z.object({
  token: text,
  tokenFile: text,
  'token-file': text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  username: text,
  password: text,
  as: text,
  'as-uid': text,
  'as-groups': texts,
  'as-user-extra': optional(z.record(z.string(), z.array(z.string()))),
  'auth-provider': optional(z.looseObject({ name: z.string() })),
  exec: optional(
    z.object({
      apiVersion: text,
      command: text,
      args: texts,
      env: optional(z.array(z.object({ name: z.string(), value: z.string() }))),
      installHint: text,
      provideClusterInfo: flag,
      interactiveMode: text,
    }),
  ),
});

const contextSchema = z.object({ cluster: text, user: text, namespace: text });

const fileSchema = z.object({
  clusters: optional(z.array(z.object({ name: z.string(), cluster: optional(clusterSchema) }))),
  users: optional(z.array(z.object({ name: z.string(), user: optional(userSchema) }))),
  contexts: optional(z.array(z.object({ name: z.string(), context: optional(contextSchema) }))),
  'current-context': text,
});

/** Reads and merges kubeconfig files as kubectl does: the first file to set a name or the current context wins. */
export function readKubeConfigFiles(paths: readonly string[]): KubeConfigEntries {
  const files = paths.map(readEntries);
  return {
    clusters: files.flatMap((file) => file.clusters),
    users: files.flatMap((file) => file.users),
    contexts: files.flatMap((file) => file.contexts),
    currentContext: files.find((file) => file.currentContext)?.currentContext ?? '',
  };
}

/** Reads a file that a kubeconfig is or names. `what` names it in the error. */
export function readConfiguredFile(what: string, path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    // A key or a whole kubeconfig that was given in place of its path must not reach the log.
    const shown =
      /[\n{]/.test(path) || path.length > 300 ? '(its content was given in place of a path)' : path;
    const { code } = error as NodeJS.ErrnoException;
    throw new ConfigurationError(
      `Cannot read the ${what} ${shown}: ${code}. Check the path and its permissions.`,
    );
  }
}

/** Parses a kubeconfig that does not come from a file. Its errors quote nothing of the text, and its paths stay as they are. */
export function parseKubeConfig(content: string): KubeConfigEntries {
  const result = fileSchema.safeParse(parseDocument(content, 'The kubeconfig'), { jitless: true });
  if (!result.success) {
    // Further down, a path may hold the key of a map.
    const where = result.error.issues[0]?.path.slice(0, 4).join('.') || 'its top level';
    throw new ConfigurationError(`The kubeconfig is not valid at ${where}. Check it with kubectl.`);
  }
  const [list] = repeatedName(result.data) ?? [];
  if (list) throw new ConfigurationError(`The kubeconfig has two ${list} of one name. Remove or rename one.`);
  return entriesOf(result.data, (path) => path);
}

function readEntries(path: string): KubeConfigEntries {
  const file = parse(path);
  const [list, twice] = repeatedName(file) ?? [];
  if (list)
    throw new ConfigurationError(
      `The kubeconfig ${path} has two ${list} named "${twice}". Remove or rename one.`,
    );
  return entriesOf(file, (relative) => relative && resolve(dirname(path), relative));
}

function repeatedName(file: z.output<typeof fileSchema>): [list: string, name: string] | undefined {
  for (const list of ['clusters', 'users', 'contexts'] as const) {
    const names = new Set<string>();
    for (const { name } of file[list] ?? []) {
      if (names.has(name)) return [list, name];
      names.add(name);
    }
  }
  return undefined;
}

/** `beside` resolves a path that the kubeconfig names. */
function entriesOf(
  file: z.output<typeof fileSchema>,
  beside: (path: string | undefined) => string | undefined,
): KubeConfigEntries {
  return {
    currentContext: file['current-context'] ?? '',
    contexts: (file.contexts ?? []).map(({ name, context }) => ({
      name,
      cluster: context?.cluster ?? '',
      user: context?.user ?? '',
      namespace: context?.namespace,
    })),
    clusters: (file.clusters ?? []).map(({ name, cluster }) => ({
      name,
      server: cluster?.server?.replace(/\/+$/, '') ?? '',
      caFile: beside(cluster?.['certificate-authority']),
      caData: cluster?.['certificate-authority-data'],
      skipTLSVerify: cluster?.['insecure-skip-tls-verify'] ?? false,
      tlsServerName: cluster?.['tls-server-name'],
      proxyUrl: cluster?.['proxy-url'],
      extensions: cluster?.extensions,
    })),
    users: (file.users ?? []).map(({ name, user }) => {
      const command = user?.exec?.command;
      return {
        name,
        token: user?.token,
        tokenFile: beside(user?.tokenFile ?? user?.['token-file']),
        certFile: beside(user?.['client-certificate']),
        certData: user?.['client-certificate-data'],
        keyFile: beside(user?.['client-key']),
        keyData: user?.['client-key-data'],
        username: user?.username,
        password: user?.password,
        impersonateUser: user?.as,
        impersonateUid: user?.['as-uid'],
        impersonateGroups: user?.['as-groups'],
        impersonateExtra: user?.['as-user-extra'],
        authProvider: user?.['auth-provider'],
        // A bare command name is looked up on PATH.
        exec: user?.exec && {
          ...user.exec,
          command: command && basename(command) !== command ? beside(command) : command,
        },
      };
    }),
  };
}

/** The content of one kubeconfig file, unchecked. */
export function readKubeConfigDocument(path: string): unknown {
  return parseDocument(readConfiguredFile('kubeconfig', path), `The kubeconfig ${path}`);
}

function parseDocument(content: string, subject: string): unknown {
  const unreadable = (place = '') =>
    new ConfigurationError(
      `${subject} cannot be parsed${place}. It must be one YAML or JSON document in UTF-8, with no repeated key.`,
    );
  // Text in UTF-16 is full of NULs.
  if (content.includes('\0')) throw unreadable();
  try {
    const [first, second] = readYaml(content).filter(({ value }) => value !== null);
    if (second) throw unreadable(` (line ${second.lineOf([])})`);
    return first?.value ?? {};
  } catch (error) {
    // The parser's message may quote the file, tokens included, so it is not passed on.
    throw error instanceof YamlError ? unreadable(` (line ${error.line}, column ${error.column})`) : error;
  }
}

function parse(path: string): z.output<typeof fileSchema> {
  const result = fileSchema.safeParse(readKubeConfigDocument(path), { jitless: true });
  if (result.success) return result.data;
  throw new ConfigurationError(
    `The file ${path} is not a valid kubeconfig:\n${z.prettifyError(result.error)}`,
  );
}
