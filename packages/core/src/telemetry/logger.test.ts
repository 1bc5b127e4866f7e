import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { expect, test } from '@jest/globals';

const LOGGER = new URL('../../dist/telemetry/logger.js', import.meta.url);

/** Starts a process that logs `count` lines of 1 kB, and resolves once it has. It ends when its input does. */
async function logging(count: number) {
  const program = `
    import { createDefaultLogger } from ${JSON.stringify(LOGGER)};
    const log = createDefaultLogger('info');
    for (let line = 0; line < ${count}; line++) log.info({ line }, 'é'.repeat(500));
    console.error('logged');
    process.stdin.on('data', () => log.info('later'));`;
  const child = spawn(process.execPath, ['--input-type=module', '--eval', program]);
  await once(child.stderr, 'data');
  return child;
}

test('a process exits although nobody reads its log', async () => {
  const child = await logging(2000);
  child.stdin.end();
  expect(await once(child, 'exit')).toEqual([0, null]);
}, 30_000);

test('a reader that is behind gets whole lines in order, a count of those dropped, and then new ones', async () => {
  const child = await logging(10_000);
  const lines = [];
  for await (const text of createInterface(child.stdout)) {
    lines.push(JSON.parse(text));
    if (lines.at(-1).dropped) child.stdin.end('\n');
  }
  const [warning, last] = lines.splice(-2);
  expect(lines.map(({ line }) => line)).toEqual([...lines.keys()]);
  expect(lines.length).toBeLessThan(5000);
  expect(warning).toMatchObject({ level: 'warn', dropped: 10_000 - lines.length });
  expect(last.msg).toBe('later');
}, 30_000);

test('the lines that wait when the process ends are still written', async () => {
  const child = await logging(1000);
  child.stdin.end();
  let count = 0;
  for await (const _ of createInterface(child.stdout)) count++;
  expect(count).toBe(1000);
}, 30_000);

test('a reader that has gone does not end the process', async () => {
  const child = await logging(1);
  child.stdout.destroy();
  child.stdin.end('\n');
  expect(await once(child, 'exit')).toEqual([0, null]);
}, 30_000);
