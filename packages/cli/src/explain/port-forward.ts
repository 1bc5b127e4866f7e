import { execFile, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { CommandError } from '../errors.ts';
import { NAME_LABEL } from '../target.ts';
import { progress } from '../terminal.ts';

/**
 * A port on the pods of a Deployment that `steersman manifests` has generated. The Deployment is given as
 * `NAMESPACE/NAME`.
 */
export interface PodPort {
  readonly deployment: string;
  readonly context: string | undefined;
  readonly port: number;
}

const TIMEOUT = 30_000;

/**
 * Calls `use` for each running pod, with a local port that is forwarded to it. One pod's failure does not hide the
 * others.
 */
export async function throughEachPod<T>(
  { deployment, context, port }: PodPort,
  use: (localPort: number, pod: string) => Promise<T>,
): Promise<T[]> {
  const [namespace, name] = deployment.split('/');
  const scope = [`--namespace=${namespace}`, ...(context ? [`--context=${context}`] : [])];
  const selectors = [`--selector=${NAME_LABEL}=${name}`, '--field-selector=status.phase=Running'];
  const { stdout } = await promisify(execFile)(
    'kubectl',
    ['get', 'pods', ...scope, ...selectors, '--output=name'],
    {
      timeout: TIMEOUT,
    },
  ).catch(({ code, stderr }: { code?: unknown; stderr?: string }) => {
    throw new CommandError(
      code === 'ENOENT'
        ? '--deployment needs kubectl. Put it on PATH.'
        : `kubectl cannot list the pods: ${stderr?.trim() || 'it timed out'}`,
    );
  });
  const pods = stdout.split('\n').filter(Boolean);
  if (pods.length === 0)
    throw new CommandError(
      `No pod with the label ${NAME_LABEL}=${name} runs in "${namespace}". Check --deployment.`,
    );

  const results = await Promise.allSettled(
    pods.map((pod) =>
      forward([pod, `:${port}`, ...scope], (localPort) => use(localPort, pod.replace('pod/', ''))),
    ),
  );
  const failures = results.flatMap((result) =>
    result.status === 'rejected' ? [result.reason as Error] : [],
  );
  if (failures.length === pods.length) throw failures[0] as Error;
  for (const { message } of failures) progress(`warning: ${message}`);
  return results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
}

async function forward<T>(parameters: string[], use: (localPort: number) => Promise<T>): Promise<T> {
  const kubectl = spawn('kubectl', ['port-forward', '--address=127.0.0.1', ...parameters], {
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout: TIMEOUT,
  });
  const complaint = text(kubectl.stderr);
  try {
    for await (const line of createInterface(kubectl.stdout)) {
      const localPort = /^Forwarding from 127\.0\.0\.1:(\d+)/.exec(line)?.[1];
      if (localPort) return await use(Number(localPort));
    }
    throw new CommandError(
      `kubectl cannot forward a port of ${parameters[0]}: ${(await complaint).trim() || 'it timed out'}`,
    );
  } finally {
    kubectl.kill();
  }
}
