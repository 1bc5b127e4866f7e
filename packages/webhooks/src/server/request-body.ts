import type { IncomingMessage } from 'node:http';
import type { ExactJson } from './exact-json.ts';

/**
 * The most bytes of a request that are held at once. The API server takes objects of 3 MiB, its JSON spends up to six
 * bytes on one, and a review holds an old and a new object.
 */
export const MAX_BYTES = 48 * 2 ** 20;

/** A request that no API server would send. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** The refusal of more than {@link MAX_BYTES}. */
export function tooLarge(what: string): Refusal {
  return new Refusal(413, `${what} is larger than ${MAX_BYTES / 2 ** 20} MiB.`);
}

/** Parses a request's bytes. `JSON.parse` would quote them in its error, and they may hold a Secret. */
export function parseJson(json: ExactJson, parts: readonly Buffer[]): unknown {
  try {
    return json.parse((parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts)).toString());
  } catch {
    throw new Refusal(400, 'The body is not JSON.');
  }
}

/** The whole body, in parts. */
export function readBody(request: IncomingMessage): Promise<Buffer[]> {
  return new Promise((resolve, reject) => {
    if (Number(request.headers['content-length']) > MAX_BYTES) throw tooLarge('The body');
    const parts: Buffer[] = [];
    let size = 0;
    request.on('data', (part: Buffer) => {
      size += part.length;
      if (size <= MAX_BYTES) parts.push(part);
      else reject(tooLarge('The body'));
    });
    request.on('end', () => resolve(parts)).on('error', reject);
  });
}
