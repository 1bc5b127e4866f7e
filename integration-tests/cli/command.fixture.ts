import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll } from '@jest/globals';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const BIN = join(ROOT, 'packages/cli/bin/steersman.js');
export const fixture = (name: string) => join(ROOT, 'integration-tests/cli', `${name}.fixture.ts`);

export const RESTRICTED = {
  'pod-security.kubernetes.io/enforce': 'restricted',
  'pod-security.kubernetes.io/warn': 'restricted',
};

interface RunOptions {
  cwd?: string;
  env?: Record<string, string | undefined>;
  input?: string | Buffer;
}

export function run(program: string, parameters: string[], { cwd, env, input }: RunOptions = {}) {
  return new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) => {
    const options = { cwd, env: { ...process.env, ...env }, maxBuffer: 2 ** 26 };
    const child = execFile(program, parameters, options, (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
    child.stdin?.on('error', () => {}).end(input);
  });
}

/** Runs a program that has to succeed, and gives its standard output. */
export async function output(...call: Parameters<typeof run>) {
  const { code, stdout, stderr } = await run(...call);
  if (code !== 0)
    throw new Error(`${call[0]} ${call[1].join(' ')} ended with ${String(code)}:\n${stdout}${stderr}`);
  return stdout;
}

export const steersman = (parameters: string[], options?: RunOptions) =>
  run(process.execPath, [BIN, ...parameters], options);
export const generate = (parameters: string[], options?: RunOptions) =>
  output(process.execPath, [BIN, ...parameters], options);

/** A folder outside the checkout, which goes after the file's tests. `linked` gives it the checkout's packages. */
export function useFolder({ linked = true } = {}) {
  const path = mkdtempSync(join(tmpdir(), 'steersman cli '));
  afterAll(() => rmSync(path, { recursive: true, force: true }));
  const write = (name: string, content: string | Buffer) => {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(join(path, name), content);
    return join(path, name);
  };
  if (linked) {
    symlinkSync(join(ROOT, 'node_modules'), join(path, 'node_modules'));
    write('package.json', '{ "name": "@team/My_Shop", "version": "1.2.3", "type": "module" }');
  }
  return { path, write };
}
