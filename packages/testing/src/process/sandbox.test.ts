import { existsSync, statSync } from 'node:fs';
import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { eventually, waitFor } from '../wait-for.ts';
import { descendantsOf, startOwner, survivors } from './owner.fixture.ts';
import { Sandbox } from './sandbox.ts';

let sandbox: Sandbox;
beforeEach(async () => {
  sandbox = await Sandbox.create('test');
});
afterEach(() => sandbox.close());

test('runs a program in a private folder, with its arguments as text', async () => {
  const script = 'echo "$1 $GREETING" | tee file';
  expect(await sandbox.run('sh', ['-c', script, 'sh', '$(id); *'], { env: { GREETING: 'hi' } })).toBe(
    '$(id); * hi\n',
  );
  expect(existsSync(`${sandbox.folder}/file`)).toBe(true);
  expect(statSync(sandbox.folder).mode & 0o777).toBe(0o700);
});

test('a failure names the program and shows its output', async () => {
  await expect(sandbox.run('sh', ['-c', 'echo broken >&2; exit 3'])).rejects.toThrow(
    /sh exited with code 3.*broken/s,
  );
  await expect(sandbox.run('./missing')).rejects.toThrow(/missing could not be started.*ENOENT/);
  await expect(Sandbox.create('test', { parent: `${sandbox.folder}/missing` })).rejects.toThrow(
    'Cannot make a folder',
  );
});

test('waiting for readiness ends when the program does', async () => {
  const program = sandbox.spawn('sh', ['-c', 'echo bad flag; exit 1']);
  await expect(program.waitUntilReady(() => false, { timeout: '1h' })).rejects.toThrow('bad flag');
});

test('stops a program with its own signal', async () => {
  const script = 'trap "echo bye; exit" INT; echo up; sleep 600 & wait';
  const program = sandbox.spawn('sh', ['-c', script], { stopSignal: 'SIGINT' });
  await program.waitUntilReady(() => program.output());
  await program.stop();
  expect(program.output()).toBe('up\nbye\n');
});

test('close ends programs and their children, and removes the folder', async () => {
  const program = sandbox.spawn('sh', ['-c', 'sleep 600 & echo $$ $!; wait']);
  const pids = (await waitFor(() => program.output())).split(' ').map(Number);
  expect(survivors(pids)).toHaveLength(2);
  await sandbox.close();
  expect([survivors(pids), existsSync(sandbox.folder)]).toEqual([[], false]);
  expect(() => sandbox.spawn('true')).toThrow('closed');
});

test.each(['SIGKILL', 'SIGTERM'])('nothing is left after %s of the supervisor', async (signal) => {
  const program = sandbox.spawn('sh', ['-c', 'echo $PPID; exec sleep 600']);
  const pid = await waitFor(() => program.pid);
  process.kill(Number(await waitFor(() => program.output())), signal);
  await program.ended;
  await eventually(() => expect([survivors([pid]), existsSync(sandbox.folder)]).toEqual([[], false]));
});

test.each(['SIGINT', 'SIGKILL'])("nothing is left after %s of the owner's process group", async (signal) => {
  const owner = await startOwner(`
    const sandbox = await testing.Sandbox.create('test');
    const program = sandbox.spawn('sh', ['-c', 'sleep 600 & echo up; wait']);
    await program.waitUntilReady(() => program.output());
    console.log(JSON.stringify(sandbox.folder));`);
  const family = descendantsOf(owner.pid);
  const before = [family.length, existsSync(owner.printed)];
  process.kill(-owner.pid, signal);
  expect(before).toEqual([3, true]);
  await waitFor(() => survivors(family).length === 0 && !existsSync(owner.printed));
});

test('an unprivileged sandbox never runs a program as root, and lets it write', async () => {
  const unprivileged = await Sandbox.create('test', { unprivileged: true });
  const uid = await unprivileged.run('sh', ['-c', 'touch file && id -u']).finally(() => unprivileged.close());
  expect(Number(uid)).toBe(process.getuid!() || 65534);
});
