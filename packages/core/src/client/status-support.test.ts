import { expect, test } from '@jest/globals';
import { ManualClock } from '../util/manual-clock.ts';
import { ApiError } from './errors.ts';
import { StatusSupport } from './status-support.ts';
import { Connection } from './transport/connection.ts';

const RULE = { apiVersion: 'example.com/v1', kind: 'Rule' };
const DISCOVERY = '/apis/example.com/v1';
const OPENAPI = '/openapi/v3/apis/example.com/v1';
const listed = { resources: [{ name: 'rules', kind: 'Rule' }] };
const schemaWith = (properties: object) => {
  const kinds = [{ group: 'example.com', version: 'v1', kind: 'Rule' }];
  return { components: { schemas: { any: { 'x-kubernetes-group-version-kind': kinds, properties } } } };
};

/** `published` has the document, or the status code, for each path. Any other path is not found. */
function setUp(published: Record<string, object | number> = {}) {
  const clock = new ManualClock();
  const requests: string[] = [];
  const connection = new Connection({ clock });
  connection.interceptor = async ({ path }) => {
    requests.push(path);
    const document = published[path] ?? 404;
    if (typeof document === 'number') throw new ApiError({ code: document, reason: '', message: path });
    return { status: 200, body: Buffer.from(JSON.stringify(document)) };
  };
  const support = new StatusSupport();
  return { clock, requests, published, ask: (server = '') => support.of(RULE, connection, server) };
}

test('a kind that is not published yet is asked for once in each interval, and only for what is missing', async () => {
  const { clock, requests, published, ask } = setUp();
  const unpublished = { askAgainAt: expect.any(Number) };
  expect(await Promise.all([ask(), ask()])).toEqual([unpublished, unpublished]);
  expect(await ask()).toEqual(unpublished);
  expect(requests.splice(0)).toEqual([DISCOVERY]);

  published[DISCOVERY] = listed;
  await clock.advance(1000);
  expect(await ask()).toEqual(unpublished);
  expect(requests.splice(0)).toEqual([DISCOVERY, OPENAPI]);

  published[OPENAPI] = schemaWith({ spec: {} });
  await clock.advance(2000);
  expect([await ask(), await ask()]).toEqual([false, false]);
  expect(requests).toEqual([OPENAPI]);
});

test.each([
  ['a subresource', { [DISCOVERY]: { resources: [{ name: 'rules/status', kind: 'Rule' }] } }],
  ['a field in its schema', { [DISCOVERY]: listed, [OPENAPI]: schemaWith({ status: {} }) }],
  ['a server that refuses to tell', { [DISCOVERY]: 403 }],
])('a kind with %s has a status', async (_, published) => {
  expect(await setUp(published).ask()).toBe(true);
});

test('a failure is not remembered, and neither is the answer of another server', async () => {
  const { published, ask } = setUp({ [DISCOVERY]: 500, [OPENAPI]: schemaWith({}) });
  await expect(ask()).rejects.toThrow(ApiError);
  published[DISCOVERY] = listed;
  expect(await ask()).toBe(false);
  published[OPENAPI] = schemaWith({ status: {} });
  expect(await ask('other')).toBe(true);
});
