import { TerminalError, type ExternalFetchContext } from '@steersman/core';
import type { Secret } from '@steersman/core/kinds';
import * as z from 'zod';

const bucketSchema = z.object({ id: z.string(), sizeGb: z.int() });
const userSchema = z.object({
  id: z.string(),
  bucket: z.string(),
  access: z.string(),
  /** Only in the first answer to a creation, and in that to a new key. */
  key: z.string().optional(),
});
const pageSchema = z.object({ users: z.array(userSchema), next: z.string().optional() });
const operationSchema = z.discriminatedUnion('state', [
  z.object({ state: z.literal('running') }),
  z.object({ state: z.literal('succeeded'), resource: bucketSchema }),
  z.object({ state: z.literal('failed'), message: z.string() }),
]);

/** What the framework gives to each call. The last two come with `create`. */
type Call = ExternalFetchContext<Secret> & { idempotencyKey?: string; isRepeat?: boolean };
type User = z.output<typeof userSchema>;

/** The cloud's API at `url`. The address is the operator's to choose, and never a tenant's. */
export function cloudClient(url: string) {
  /** Returns the answer's JSON, or nothing for a read or a deletion of something that does not exist. */
  async function send(call: Call, method: string, path: string[], body?: object): Promise<unknown> {
    // An id comes from a spec, and a URL would take "." or ".." for a step in the path.
    if (path.some((part) => /^\.*$/.test(part))) throw new TerminalError('An id must not be dots alone.');
    const token = Buffer.from(call.credentials.data?.['token'] ?? '', 'base64').toString();
    const response = await fetch(`${url}/${path.map(encodeURIComponent).join('/')}`, {
      method,
      headers: { authorization: `Bearer ${token.trim()}`, 'idempotency-key': call.idempotencyKey ?? '' },
      body: JSON.stringify(body),
      signal: call.signal,
    });
    const { ok, status, headers } = response;
    const text = await response.text();
    if (ok) return JSON.parse(text);
    if (status === 404 && (method === 'GET' || method === 'DELETE')) return undefined;
    const message = `The cloud answered ${status}: ${text}`;
    // A refused token says nothing about what an earlier call with the same key has made.
    if ([400, 404, 422].includes(status) || (status === 401 && call.isRepeat === false))
      throw new TerminalError(message);
    throw Object.assign(new Error(message), { retryAfter: 1000 * Number(headers.get('retry-after')) });
  }

  return {
    getBucket: async (id: string, call: Call) =>
      bucketSchema.optional().parse(await send(call, 'GET', ['buckets', id])),
    /** Returns the id of an operation. */
    beginBucket: async (bucket: { sizeGb: number }, call: Call) =>
      z.string().parse(await send(call, 'POST', ['buckets'], bucket)),
    getOperation: async (id: string, call: Call) =>
      operationSchema.optional().parse(await send(call, 'GET', ['operations', id])),
    resizeBucket: async (id: string, sizeGb: number, call: Call) =>
      bucketSchema.parse(await send(call, 'PATCH', ['buckets', id], { sizeGb })),
    deleteBucket: (id: string, call: Call) => send(call, 'DELETE', ['buckets', id]),

    /** The cloud cannot look up one user, so this goes through the pages of the bucket's users. */
    async findUser(bucket: string, id: string, call: Call): Promise<User | undefined> {
      for (let cursor = 'first'; ; await call.throttle()) {
        const page = pageSchema
          .optional()
          .parse(await send(call, 'GET', ['buckets', bucket, 'pages', cursor]));
        const user = page?.users.find((one) => one.id === id);
        if (user || !page?.next) return user;
        cursor = page.next;
      }
    },
    createUser: async ({ bucket, access }: Omit<User, 'id'>, call: Call) =>
      userSchema.parse(await send(call, 'POST', ['buckets', bucket, 'users'], { access })),
    setAccess: async ({ id }: User, access: string, call: Call) =>
      userSchema.parse(await send(call, 'PATCH', ['users', id], { access })),
    replaceKey: async ({ id }: User, call: Call) =>
      userSchema.parse(await send(call, 'PUT', ['users', id, 'key'])),
    deleteUser: ({ id }: User, call: Call) => send(call, 'DELETE', ['users', id]),
  };
}
