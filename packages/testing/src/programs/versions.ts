import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

/** Takes `1.33`, `1.33.4` or either with a `v`, and returns it without the `v`. */
export function parseVersion(version: unknown): string {
  // A number is refused, since 1.30 would be read as 1.3.
  const parsed = typeof version === 'string' && /^v?(1\.\d+(?:\.\d+)?)$/.exec(version.trim())?.[1];
  if (parsed) return parsed;
  throw new TypeError(
    `${JSON.stringify(version)} is not a Kubernetes version; use text such as '1.33' or '1.33.4'.`,
  );
}

/** The version that a program reports, such as `1.34.3`. Empty if it reports none. */
export async function versionOf(path: string): Promise<string> {
  const { stdout } = await promisify(execFile)(path, ['--version']).catch(() => ({ stdout: '' }));
  return /\d+\.\d+\.\d+/.exec(stdout)?.[0] ?? '';
}

/** The `1.34` of `1.34.3`. */
export function minorOf(version: string): string {
  return version.split('.', 2).join('.');
}

/** Whether `version` is `wanted`, or one of its patch releases. */
export function satisfies(version: string, wanted: string): boolean {
  return `${version}.`.startsWith(`${wanted}.`);
}

/** Orders versions, oldest first. */
export function compareVersions(a: string, b: string): number {
  return a.localeCompare(b, 'en', { numeric: true });
}

/** Whether `version` is older than `than`. */
export function isBefore(version: string, than: string): boolean {
  return compareVersions(version, than) < 0;
}

/** Whether this etcd reports its progress on request, which the API server needs for streaming lists. */
export function supportsStreamingLists(etcdVersion: string): boolean {
  return !isBefore(etcdVersion, etcdVersion.startsWith('3.4.') ? '3.4.31' : '3.5.13');
}
