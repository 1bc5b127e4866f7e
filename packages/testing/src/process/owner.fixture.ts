import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';

const PACKAGE = new URL('../../dist/index.js', import.meta.url).href;

/** Runs a script in a process group of its own, with the built package as `testing`, until it prints JSON. */
export async function startOwner(script: string, env: NodeJS.ProcessEnv = {}) {
  const source = `import * as testing from ${JSON.stringify(PACKAGE)};\n${script}`;
  const child = spawn(process.execPath, ['--input-type=module', '--eval', source], {
    detached: true,
    stdio: ['ignore', 'pipe', 'inherit'],
    env: { ...process.env, ...env },
  });
  const [line] = await once(child.stdout, 'data');
  return { pid: child.pid!, printed: JSON.parse(String(line)) };
}

function liveProcesses() {
  const table = execFileSync('ps', ['-A', '-o', 'pid=,ppid=,stat=']).toString().trim().split('\n');
  const rows = table.map((row) => row.trim().split(/\s+/));
  return rows
    .filter(([, , state]) => !state!.startsWith('Z'))
    .map(([pid, parent]) => [Number(pid), Number(parent)] as const);
}

/** The ids of a process's children, then of theirs, and so on. */
export function descendantsOf(pid: number): number[] {
  const processes = liveProcesses();
  const family = [pid];
  for (const member of family)
    family.push(...processes.filter(([, parent]) => parent === member).map(([id]) => id));
  return family.slice(1);
}

/** Those of the processes that still run. */
export function survivors(pids: readonly number[]): number[] {
  return liveProcesses()
    .map(([pid]) => pid)
    .filter((pid) => pids.includes(pid));
}
