import { spawn } from 'node:child_process';
import * as z from 'zod';
import { ConfigurationError } from '../../util/errors.ts';
import { finishesWithin, type Clock } from '../../util/clock.ts';
import type { ClusterEntry } from './kube-config-file.ts';

/** The `exec` section of a kubeconfig user. */
export interface ExecPlugin {
  readonly apiVersion?: string;
  readonly command?: string;
  readonly args?: readonly string[];
  readonly env?: readonly { readonly name: string; readonly value: string }[];
  readonly installHint?: string;
  readonly provideClusterInfo?: boolean;
  readonly interactiveMode?: string;
}

/** Long enough to sign in through a browser. */
const TIMEOUT_SECONDS = 60;
const LARGEST_OUTPUT = 1024 * 1024;

const outputSchema = z.object({
  status: z
    .object({
      token: z.string().nullish(),
      clientCertificateData: z.string().nullish(),
      clientKeyData: z.string().nullish(),
      expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
    })
    .refine((status) => status.token || status.clientCertificateData),
});

/** The status of the ExecCredential that a plugin prints. */
export type ExecCredential = z.output<typeof outputSchema>['status'];

/**
 * Runs a credential plugin. client-node's runner is not used, because it has no timeout, does not set
 * `KUBERNETES_EXEC_INFO`, cannot be told of a 401, and puts the plugin's output into its errors.
 * Errors here show neither output, arguments nor environment: any of them may hold a secret.
 */
export async function runExecPlugin(
  plugin: ExecPlugin,
  cluster: ClusterEntry,
  ca: string | undefined,
  clock: Clock,
): Promise<ExecCredential> {
  const { command } = plugin;
  if (!command)
    throw new ConfigurationError('The kubeconfig user has an "exec" section without a "command".');
  const subject = `The credential plugin "${command}"`;
  if (plugin.interactiveMode === 'Always') {
    throw new ConfigurationError(
      `${subject} needs a terminal, which an operator cannot give it. Sign in first and set interactiveMode: IfAvailable.`,
    );
  }
  const env = {
    ...process.env,
    ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify(execInfo(plugin, cluster, ca)),
  };
  // As with kubectl, the plugin's standard error is ours: that is where it asks the user to sign in.
  const child = spawn(command, plugin.args ?? [], { env, stdio: ['ignore', 'pipe', 'inherit'] });
  let output = '';
  const ended = new Promise<void>((resolve, reject) => {
    child.stdout.setEncoding('utf8').on('data', (chunk: string) => {
      output += chunk;
      if (output.length > LARGEST_OUTPUT) reject(new Error(`${subject} printed more than 1 MiB.`));
    });
    child.on('error', ({ code }: NodeJS.ErrnoException) => {
      const remedy = plugin.installHint ?? 'Install it, or correct "exec.command" in the kubeconfig.';
      reject(new ConfigurationError(`${subject} cannot be started: ${code}. ${remedy}`));
    });
    child.on('close', (code, signal) => {
      if (code === 0) return resolve();
      const cause = signal ?? `exit code ${code}`;
      reject(
        new Error(
          `${subject} failed with ${cause}. See its message on standard error; you may need to sign in.`,
        ),
      );
    });
  });
  try {
    if (!(await finishesWithin(clock, TIMEOUT_SECONDS * 1000, ended))) {
      throw new Error(
        `${subject} did not finish within ${TIMEOUT_SECONDS} s. Run it yourself to see what it waits for.`,
      );
    }
  } finally {
    child.kill('SIGKILL');
    child.stdout.destroy();
  }
  try {
    return outputSchema.parse(JSON.parse(output.trim())).status;
  } catch {
    throw new Error(
      `${subject} must print one ExecCredential as JSON, with status.token or status.clientCertificateData, and any expirationTimestamp in RFC 3339 form.`,
    );
  }
}

function execInfo(plugin: ExecPlugin, cluster: ClusterEntry, ca: string | undefined): object {
  const clusterInfo = {
    server: cluster.server,
    'tls-server-name': cluster.tlsServerName,
    'insecure-skip-tls-verify': cluster.skipTLSVerify || undefined,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'proxy-url': cluster.proxyUrl,
    config: cluster.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension,
  };
  return {
    apiVersion: plugin.apiVersion ?? 'client.authentication.k8s.io/v1',
    kind: 'ExecCredential',
    spec: { interactive: false, cluster: plugin.provideClusterInfo ? clusterInfo : undefined },
  };
}
