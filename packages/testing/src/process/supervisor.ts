// The entry point of a sandbox's supervisor. It makes the folder and starts the programs itself, so at no
// moment does anything exist that it does not know of. The kernel closes the channel to the owner however
// the owner ends, SIGKILL included, and that is the signal to clean up.
import { spawn } from 'node:child_process';
import { chownSync, closeSync, mkdtempSync, openSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { killGroup, logName, type Launch, type Order, type Report } from './protocol.ts';

const GRACE = 5000;
const NOBODY = { uid: 65534, gid: 65534 };

const [prefix = '', mode] = process.argv.slice(2);
const user = mode === 'unprivileged' && process.getuid?.() === 0 ? NOBODY : undefined;
const running = new Map<number, () => Promise<void>>();
let folder: string | undefined;
let closing = false;

function report(message: Report): void {
  // The callback takes the error of a channel that has just closed.
  process.send?.(message, () => {});
}

function launch(cwd: string, { id, command, args, env, stopSignal }: Launch): void {
  const log = openSync(join(cwd, logName(id)), 'a', 0o600);
  const child = spawn(command, args, { cwd, env, stdio: ['ignore', log, log], detached: true, ...user });
  closeSync(log);
  const { pid } = child;
  if (pid === undefined) {
    child.once('error', (error) => reportUnstarted(id, error));
    return;
  }
  const ended = new Promise<void>((resolve) => {
    child.once('exit', (code, signal) => {
      killGroup(pid);
      running.delete(id);
      const outcome = signal ? `was ended by ${signal}` : `exited with code ${code}`;
      report({ type: 'ended', id, succeeded: code === 0, outcome });
      resolve();
    });
  });
  running.set(id, async () => {
    child.kill(stopSignal);
    const timer = setTimeout(killGroup, GRACE, pid);
    await ended;
    clearTimeout(timer);
  });
  report({ type: 'launched', id, pid });
}

function reportUnstarted(id: number, error: unknown): void {
  report({ type: 'ended', id, succeeded: false, outcome: `could not be started (${String(error)})` });
}

async function close(keepFolder: boolean): Promise<void> {
  if (closing) return;
  closing = true;
  await Promise.all([...running.values()].map((stop) => stop()));
  if (folder && !keepFolder) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  process.exit(0);
}

for (const event of ['disconnect', 'SIGINT', 'SIGTERM', 'SIGHUP']) process.on(event, () => void close(false));

process.on('message', (order: Order) => {
  if (order.type === 'close') return void close(order.keepFolder);
  if (order.type === 'stop') return void running.get(order.id)?.();
  if (closing || !folder) return;
  try {
    launch(folder, order);
  } catch (error) {
    reportUnstarted(order.id, error);
  }
});

try {
  folder = mkdtempSync(prefix);
  if (user) chownSync(folder, user.uid, user.gid);
  report({ type: 'ready', folder });
} catch (error) {
  report({ type: 'failed', message: String(error) });
}
// The owner may have died while this module was loading.
if (!process.connected) void close(false);
