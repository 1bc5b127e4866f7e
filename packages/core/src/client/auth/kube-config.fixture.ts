import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterEach, beforeEach } from '@jest/globals';

/** A kubeconfig document with one context. Its cluster, user and context are all called `name`. */
export function kubeConfigOf(user: object = {}, cluster: object = {}, name = 'main') {
  return {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    clusters: [{ name, cluster: { server: `https://${name}.invalid`, ...cluster } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    users: [{ name, user }],
  };
}

/** Gives each test an empty folder. `write` stores text as it is and anything else as JSON, and returns the path. */
export function useFolder() {
  let root: string;
  beforeEach(() => void (root = mkdtempSync(join(tmpdir(), 'kubeconfig-'))));
  afterEach(() => rmSync(root, { recursive: true }));
  const path = (name = '') => join(root, name);
  const write = (name: string, content: string | object) => {
    mkdirSync(dirname(path(name)), { recursive: true });
    const isText = typeof content === 'string' || Buffer.isBuffer(content);
    writeFileSync(path(name), isText ? content : JSON.stringify(content));
    return path(name);
  };
  return { path, write };
}
