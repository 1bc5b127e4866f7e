/** A cloud on loopback, with the habits that make real ones hard to build on. It is no part of the operator. */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';

/** The operation for a larger bucket fails. */
const QUOTA_GB = 1000;
const PAGE_SIZE = 2;
// Delays are counted in reads and not in seconds, so that they are the same on a test's clock.
const READS_UNTIL_DONE = 2;
const READS_UNTIL_VISIBLE = 1;

type Answer = [status: number, body?: unknown];
type Body = { sizeGb?: number; access?: string };

const newId = (prefix: string) => `${prefix}-${randomBytes(8).toString('hex')}`;

/** What one token gives access to. */
class Account {
  readonly buckets = new Map<string, { id: string; sizeGb: number }>();
  readonly users = new Map<string, { id: string; bucket: string; access: string; key: string }>();
  /** The method and first part of the path of each request that is no read. */
  readonly writes: string[] = [];
  /** While true, no operation succeeds. */
  isStalled = false;
  readonly #bucketOfOperation = new Map<string, string | undefined>();
  readonly #reads = new Map<string, number>();
  readonly #answers = new Map<string, { request: string; answer: Answer }>();

  handle(method: string, path: string[], body: Body, idempotencyKey: string): Answer {
    if (method !== 'GET') this.writes.push(`${method} ${path[2] ?? path[0]}`);
    if (method !== 'POST') return this.#route(method, path, body);
    const request = JSON.stringify([path, body]);
    const known = this.#answers.get(idempotencyKey);
    if (known)
      return known.request === request ? known.answer : [422, 'the key was used for another request'];
    const answer = this.#route(method, path, body);
    // A repeated request gets the first answer, but without a user's key.
    const replay: Answer = JSON.parse(
      JSON.stringify(answer, (name, value) => (name === 'key' ? undefined : value)),
    );
    this.#answers.set(idempotencyKey, { request, answer: replay });
    return answer;
  }

  #route(method: string, [kind, id = '', part = '', cursor = '']: string[], body: Body): Answer {
    const route = `${method} ${kind} ${part}`.trim();
    if (route === 'POST buckets') return [202, this.#beginBucket(body.sizeGb ?? 1)];
    if (route === 'GET operations' && this.#bucketOfOperation.has(id)) return [200, this.#operation(id)];

    const bucket = this.buckets.get(id);
    const users = [...this.users.values()].filter((one) => one.bucket === id);
    if (bucket && route === 'GET buckets' && this.#isVisible(id)) return [200, bucket];
    if (bucket && route === 'PATCH buckets')
      return (body.sizeGb ?? 0) > QUOTA_GB
        ? [400, 'that is over the quota']
        : [200, Object.assign(bucket, body)];
    if (bucket && route === 'DELETE buckets')
      return users.length > 0 ? [409, 'the bucket has users'] : [200, this.buckets.delete(id)];
    if (bucket && route === 'GET buckets pages') {
      const rest = users
        .filter((one) => cursor === 'first' || one.id > cursor)
        .toSorted((a, b) => (a.id < b.id ? -1 : 1));
      const page = rest.slice(0, PAGE_SIZE);
      const shown = page.filter((one) => this.#isVisible(one.id)).map((one) => ({ ...one, key: undefined }));
      return [200, { users: shown, next: rest.length > PAGE_SIZE ? page.at(-1)?.id : undefined }];
    }
    if (bucket && route === 'POST buckets users') {
      const created = { id: newId('user'), bucket: id, access: body.access ?? 'read', key: newId('key') };
      this.users.set(created.id, created);
      return [201, created];
    }

    const user = this.users.get(id);
    if (user && route === 'PATCH users') return [200, { ...Object.assign(user, body), key: undefined }];
    if (user && route === 'PUT users key') return [200, Object.assign(user, { key: newId('key') })];
    if (user && route === 'DELETE users') return [200, this.users.delete(id)];
    return [404, 'there is no such thing'];
  }

  /** The bucket costs money from now on, whether or not anybody asks about the operation. */
  #beginBucket(sizeGb: number): string {
    const [operation, id] = [newId('operation'), newId('bucket')];
    if (sizeGb <= QUOTA_GB) this.buckets.set(id, { id, sizeGb });
    this.#bucketOfOperation.set(operation, sizeGb <= QUOTA_GB ? id : undefined);
    return operation;
  }

  #operation(id: string): object {
    const resource = this.buckets.get(this.#bucketOfOperation.get(id) ?? '');
    if ((resource && this.isStalled) || this.#countRead(id) <= READS_UNTIL_DONE) return { state: 'running' };
    return resource
      ? { state: 'succeeded', resource }
      : { state: 'failed', message: 'that is over the quota' };
  }

  #isVisible(id: string): boolean {
    return this.#countRead(id) > READS_UNTIL_VISIBLE;
  }

  #countRead(id: string): number {
    const reads = (this.#reads.get(id) ?? 0) + 1;
    this.#reads.set(id, reads);
    return reads;
  }
}

/** Starts the cloud. It answers 429, with `Retry-After`, to each call beyond `maxCallsPerSecond`. */
export async function startCloud({ port = 0, maxCallsPerSecond = 20 } = {}) {
  const accounts = new Map<string, Account>();
  let recent: number[] = [];
  const cloud = {
    url: '',
    accounts,
    /** How many calls were over the rate limit. */
    throttled: 0,
    /** Tells whether to cut the connection in place of answering a request that has been carried out. */
    losesAnswer: (_method: string, _path: string[]): boolean => false,
    openAccount(token: string): Account {
      const account = new Account();
      accounts.set(token, account);
      return account;
    },
    stop: () => server.close().closeAllConnections(),
  };
  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = '', url = '', headers } = request;
    try {
      const body: Body = JSON.parse((await text(request)) || '{}');
      const now = performance.now();
      recent = recent.filter((time) => time > now - 1000);
      if (recent.length >= maxCallsPerSecond) {
        cloud.throttled++;
        return void response.writeHead(429, { 'retry-after': '1' }).end('too many requests');
      }
      recent.push(now);
      const token = headers.authorization?.replace('Bearer ', '') ?? '';
      const account = accounts.get(token);
      if (!account) return void response.writeHead(401).end(`the token ${token} is not valid`);
      const path = url.split('/').slice(1).map(decodeURIComponent);
      const [status, answer] = account.handle(method, path, body, String(headers['idempotency-key']));
      if (cloud.losesAnswer(method, path)) response.destroy();
      else response.writeHead(status).end(status < 400 ? JSON.stringify(answer) : String(answer));
    } catch {
      response.writeHead(400).end('the request is malformed');
    }
  }
  const server = createServer((request, response) => void serve(request, response));
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const address = server.address();
  cloud.url = `http://127.0.0.1:${typeof address === 'object' ? address?.port : port}`;
  return cloud;
}
