// The client loads this module when it first reads a log or runs a command.
import { Pod } from '../../resource/kinds.ts';
import { keyOf, type ResourceID } from '../../resource/object.ts';
import { toMilliseconds } from '../../util/duration.ts';
import { TerminalError } from '../../util/errors.ts';
import type { ClientScope } from '../client.ts';
import { parseBody } from '../errors.ts';
import { objectPath, withQuery } from '../paths.ts';
import {
  ExecError,
  type ContainerOptions,
  type ExecOptions,
  type ExecResult,
  type LogOptions,
} from './types.ts';

const DEFAULT_MAX_BYTES = 10 * 2 ** 20;

/** Reads a container's log as it stands now. */
export async function readLog(scope: ClientScope, pod: ResourceID, options: LogOptions): Promise<string> {
  const { container, previous, tailLines, sinceTime, timestamps } = options;
  const maxBytes = maxBytesOf(options);
  const path = withQuery(objectPath(Pod, pod.namespace, pod.name, 'log'), {
    container,
    previous,
    tailLines,
    timestamps,
    sinceTime: sinceTime?.toISOString(),
    // The server cuts a log off without saying so. The extra byte shows that it has.
    limitBytes: maxBytes + 1,
  });
  const subject = `The log of Pod ${keyOf(pod)}`;
  const { body } = await withinTime(scope, options, `${subject} did not arrive`, (signal) =>
    scope.connection.send({ method: 'GET', path, signal }),
  );
  if (body.length <= maxBytes) return body.toString();
  throw new Error(
    `${subject} is longer than ${maxBytes} bytes. Ask for less with "tailLines" or "sinceTime", or raise "maxBytes".`,
  );
}

/**
 * Runs a command in a container. It may change anything, so it goes through the connection as a POST: it is guarded
 * like a write, it is never repeated once it may have started, and a plan refuses it.
 */
export async function runCommand(
  scope: ClientScope,
  pod: ResourceID,
  command: readonly string[],
  options: ExecOptions,
): Promise<ExecResult> {
  checkCommand(command);
  const path = objectPath(Pod, pod.namespace, pod.name, 'exec');
  const maxBytes = maxBytesOf(options);
  // A first word that is not a plain path may be a whole command line, with its secrets.
  const program = /^[\w./+-]+$/.test(command[0]) ? command[0] : undefined;
  const subject = `The command ${program ? `"${program}" ` : ''}in Pod ${keyOf(pod)}`;
  const hidden = (program ? command.slice(1) : command).filter((word) => !path.includes(word));
  const { container, stdin, encoding = 'utf8', allowFailure } = options;
  const { ExecSession } = await import('./exec-session.ts');
  const { guard } = scope;
  guard?.();
  const { body } = await withinTime(
    scope,
    options,
    `${subject} may still be running. It did not end`,
    (signal) => {
      const call = { pod, container, command, stdin, encoding, maxBytes, subject, hidden, guard, signal };
      return scope.connection.send({
        method: 'POST',
        path,
        signal,
        upgrade: (access) => new ExecSession(call, access),
      });
    },
  );
  const result = parseBody(body) as ExecResult;
  if (result.exitCode === 0 || allowFailure) return result;
  throw new ExecError(
    `${subject} exited with code ${result.exitCode}. Its output may hold secrets, so it is only in the error's "stdout" and "stderr".`,
    result,
  );
}

function checkCommand(command: readonly string[]): asserts command is [string, ...string[]] {
  const isText = (word: unknown): boolean => typeof word === 'string' && !/[\0\p{Surrogate}]/u.test(word);
  if (!Array.isArray(command) || !command[0]) {
    throw new TerminalError(
      "exec() takes the program and its arguments as a list, such as ['ls', '-l']. No shell reads them.",
    );
  }
  const index = command.findIndex((word) => !isText(word));
  if (index >= 0) {
    throw new TerminalError(
      `Item ${index} of the command is not a string, or contains a NUL character. Pass binary data as "stdin".`,
    );
  }
}

function maxBytesOf({ maxBytes = DEFAULT_MAX_BYTES }: ContainerOptions): number {
  if (Number.isSafeInteger(maxBytes) && maxBytes >= 0) return maxBytes;
  throw new TerminalError(`"maxBytes" must be a whole number of bytes, and is ${maxBytes}.`);
}

/** Gives `work` a signal that aborts with the run's, with the caller's, and when the timeout has passed. */
async function withinTime<T>(
  { connection, signal: signalOfRun }: ClientScope,
  { timeout, signal }: ContainerOptions,
  complaint: string,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const expiry = new AbortController();
  const limit = timeout === undefined ? 0 : toMilliseconds(timeout, 'timeout');
  const expire = (): void => expiry.abort(new Error(`${complaint} within its timeout of ${limit} ms.`));
  const cancel = limit > 0 ? connection.clock.setTimer(limit, expire) : undefined;
  try {
    return await work(AbortSignal.any([expiry.signal, signal ?? [], signalOfRun?.() ?? []].flat()));
  } finally {
    cancel?.();
  }
}
