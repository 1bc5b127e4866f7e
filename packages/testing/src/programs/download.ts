import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { chmod, mkdir, rename, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { EnvHttpProxyAgent, interceptors, request, type Dispatcher } from 'undici';
import type { Sandbox } from '../process/sandbox.ts';

/** A release file: an executable, or an archive that holds some. It needs either `checksumUrl` or `sha512`. */
export interface Download {
  url: string;
  /** A file with the SHA-256 alone, or with lines of `<SHA-256>  <file name>`. */
  checksumUrl?: string;
  /** The file's SHA-512, in hexadecimal. */
  sha512?: string;
  /** The paths of the executables within the archive. Leave it out if the file is itself the executable. */
  extract?: readonly string[];
}

async function get<R>(url: string, read: (response: Dispatcher.ResponseData) => Promise<R>): Promise<R> {
  const agent = new EnvHttpProxyAgent();
  try {
    const dispatcher = agent.compose(interceptors.redirect({ maxRedirections: 5 }));
    const response = await request(url, { dispatcher, headersTimeout: 30_000, bodyTimeout: 60_000 });
    if (response.statusCode === 200) return await read(response);
    await response.body.dump();
    throw new Error(`HTTP ${response.statusCode}`);
  } catch (cause) {
    // A mirror's address may hold a password.
    const { origin, pathname } = new URL(url);
    throw new Error(`Cannot download ${origin}${pathname}: ${(cause as Error).message}`, { cause });
  } finally {
    await agent.destroy();
  }
}

/** Downloads a small text file. */
export function downloadText(url: string): Promise<string> {
  return get(url, ({ body }) => body.text());
}

function checksumOf(file: string, listing: string): string {
  const lines = listing.trim().split('\n');
  for (const line of lines) {
    const [, sum, name] = /^([\da-f]{64})(?:\s+\*?(\S+))?$/i.exec(line.trim()) ?? [];
    if (sum && (name === undefined ? lines.length === 1 : basename(name) === file)) return sum.toLowerCase();
  }
  throw new Error(`The checksum file holds no SHA-256 for ${file}.`);
}

async function publishedHash(name: string, { checksumUrl, sha512 }: Download) {
  if (sha512) return { bits: 512, expected: sha512.toLowerCase() };
  if (checksumUrl) return { bits: 256, expected: checksumOf(name, await downloadText(checksumUrl)) };
  throw new TypeError(`${name} cannot be verified. Give its download a checksumUrl or a sha512.`);
}

/** Downloads a file, verifies it, and only then puts its executables into `<prefix>/bin`. Returns their paths. */
export async function downloadInto(
  sandbox: Sandbox,
  prefix: string,
  download: Download,
  progress: (line: string) => void,
): Promise<string[]> {
  const { url, extract } = download;
  const name = basename(new URL(url).pathname);
  const { bits, expected } = await publishedHash(name, download);
  const file = join(sandbox.folder, name);
  const hash = createHash(`sha${bits}`);
  await get(url, ({ body, headers }) => {
    const size = Number(headers['content-length']);
    async function* measure(chunks: AsyncIterable<Buffer>) {
      let received = 0;
      let shown = 0;
      for await (const chunk of chunks) {
        hash.update(chunk);
        received += chunk.length;
        const percent = Math.floor((received / size) * 4) * 25;
        if (percent > shown) progress(`${name}: ${(shown = percent)}% of ${(size / 1e6).toFixed(1)} MB`);
        yield chunk;
      }
    }
    return pipeline(body, measure, createWriteStream(file));
  });
  const actual = hash.digest('hex');
  if (actual !== expected) {
    throw new Error(
      `${name} has the SHA-${bits} ${actual}, not the published ${expected}, so it was discarded.`,
    );
  }

  if (extract) await sandbox.run('tar', ['--no-same-owner', '-xf', file, '--', ...extract]);
  await mkdir(join(prefix, 'bin'), { recursive: true });
  const executables = [];
  for (const member of extract ?? [name]) {
    const target = join(prefix, 'bin', basename(member));
    await rename(join(sandbox.folder, member), target);
    await chmod(target, 0o755);
    executables.push(target);
  }
  await rm(file, { force: true });
  return executables;
}
