import { inspect } from 'node:util';
import { describe, expect, test } from '@jest/globals';
import {
  ApiError,
  ConnectionError,
  createClient,
  defineResource,
  TerminalError,
  untypedResource,
} from '@steersman/core';
import { ConfigMap, Deployment, Namespace, Secret, ServiceAccount } from '@steersman/core/kinds';
import { eventually } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { Agent, fetch } from 'undici';
import { z } from 'zod';

const Box = defineResource({
  group: 'client.steersman.dev',
  version: 'v1',
  kind: 'Box',
  spec: z.looseObject({}),
  status: z.object({ phase: z.string().optional() }),
});

const env = useTestCluster({ crds: [Box] });

const named = (name: string, data: Record<string, string> = { a: '1' }) => ({ metadata: { name }, data });
const failureOf = (work: Promise<unknown>) =>
  work.then(
    () => Promise.reject(new Error('It did not fail')),
    (error) => error,
  );

async function throughProxy() {
  const proxy = await env.startProxy();
  const waits: number[] = [];
  const clock = {
    now: () => performance.now(),
    date: () => new Date(),
    setTimer(delay: number, callback: () => void) {
      waits.push(delay);
      const timer = setImmediate(callback);
      return () => clearImmediate(timer);
    },
  };
  const client = createClient({ kubeConfig: proxy.kubeConfig, namespace: env.namespace, clock });
  env.defer(() => client.close());
  return { proxy, client, waits };
}

describe('verbs', () => {
  test('create, get, update, the three patches and delete', async () => {
    const { client } = env;
    expect(await client.get(ConfigMap, 'a')).toBeUndefined();
    const created = await client.create(ConfigMap, named('a'));
    expect(await client.get(ConfigMap, created)).toEqual(created);
    expect((await client.update(ConfigMap, { ...created, data: { b: '2' } })).data).toEqual({ b: '2' });
    expect((await client.patch(ConfigMap, 'a', { data: { b: null, c: '3' } })).data).toEqual({ c: '3' });
    const moved = await client.patch(ConfigMap, 'a', [{ op: 'move', from: '/data/c', path: '/data/d' }]);
    expect(moved.data).toEqual({ d: '3' });
    for (const finalizer of ['example.com/one', 'example.com/two'])
      await client.patch(ConfigMap, 'a', { metadata: { finalizers: [finalizer] } }, { strategic: true });
    expect((await client.get(ConfigMap, 'a'))?.metadata.finalizers).toHaveLength(2);

    expect(await client.delete(ConfigMap, 'a')).toBe('terminating');
    await client.patch(ConfigMap, 'a', { metadata: { finalizers: null } });
    expect(await client.delete(ConfigMap, 'a')).toBe('absent');
    const successor = await client.create(ConfigMap, named('a'));
    expect(await client.delete(ConfigMap, created)).toBe('absent');
    expect(await client.delete(ConfigMap, successor)).toBe('gone');
  });

  test('update refuses an object without a resourceVersion', async () => {
    const created = await env.client.create(ConfigMap, named('a'));
    await expect(env.client.update(ConfigMap, { ...created, ...named('a', { b: '2' }) })).rejects.toThrow(
      'resourceVersion',
    );
    expect(await env.client.get(ConfigMap, 'a')).toEqual(created);
  });

  test('a dry run stores and deletes nothing', async () => {
    await env.client.create(ConfigMap, named('kept'));
    await env.client.create(ConfigMap, named('new'), { dryRun: true });
    await env.client.patch(ConfigMap, 'kept', { data: { a: '2' } }, { dryRun: true });
    await env.client.delete(ConfigMap, 'kept', { dryRun: true });
    expect(await env.client.list(ConfigMap)).toMatchObject([{ kind: 'ConfigMap', ...named('kept') }]);
  });

  test('apply refuses a field that the kind does not have', async () => {
    for (const type of [ConfigMap, Box])
      await expect(env.client.apply(type, { metadata: { name: 'a' }, dta: {} })).rejects.toThrow('.dta');
  });

  test('apply drops the fields that it no longer names, and takes over others unless force is off', async () => {
    await env.client.apply(ConfigMap, named('a', { a: '1', b: '2' }));
    expect((await env.client.apply(ConfigMap, named('a'))).data).toEqual({ a: '1' });
    const rival = (force?: boolean) =>
      env.client.apply(ConfigMap, named('a', { a: 'x' }), { fieldManager: 'rival', force });
    await expect(rival(false)).rejects.toMatchObject({ code: 409, causes: [{ field: '.data.a' }] });
    expect((await rival()).data).toEqual({ a: 'x' });
  });

  test('subresources: status, scale and token', async () => {
    const { client } = env;
    await client.create(Box, { metadata: { name: 'a' }, spec: {} });
    const box = await client.edit(Box, 'a', (each) => (each.status = { phase: 'Up' }), {
      subresource: 'status',
    });
    expect(box).toMatchObject({ status: { phase: 'Up' }, metadata: { generation: 1 } });

    const labels = { app: 'a' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'a', image: 'a' }] } };
    await client.create(Deployment, {
      metadata: { name: 'a' },
      spec: { selector: { matchLabels: labels }, template },
    });
    await client.patch(Deployment, 'a', { spec: { replicas: 4 } }, { subresource: 'scale' });
    expect(await client.getSubresource(Deployment, 'a', 'scale')).toMatchObject({ spec: { replicas: 4 } });

    await client.create(ServiceAccount, { metadata: { name: 'a' } });
    expect(await client.createSubresource(ServiceAccount, 'a', 'token', { spec: {} })).toMatchObject({
      status: { token: expect.any(String) },
    });
  });

  test('a large page comes whole', async () => {
    const data = { text: 'é<😀'.repeat(100_000) };
    for (const name of ['a', 'b']) await env.client.create(ConfigMap, named(name, data));
    expect((await env.client.list(ConfigMap)).map((item) => item.data)).toEqual([data, data]);
  });

  test('list pages, and starts over once if its place expires', async () => {
    const names = Array.from({ length: 105 }, (_, index) => `n${index + 100}`);
    await Promise.all(names.map((name) => env.client.create(ConfigMap, named(name))));
    const { proxy, client } = await throughProxy();
    const listed = async () => (await client.list(ConfigMap)).map(({ metadata }) => metadata.name);
    expect(await listed()).toEqual(names);
    expect(proxy.count()).toBe(2);
    proxy.expire({ verb: 'list' });
    expect(await listed()).toEqual(names);
    expect(proxy.requests().map(({ status }) => status)).toEqual([200, 200, 200, 410, 200]);
  });

  test('watch gives what exists and then the changes, from the version of a list', async () => {
    const { proxy, client } = await throughProxy();
    await client.create(ConfigMap, named('a'));
    const seen: string[] = [];
    for await (const { type } of client.watch(ConfigMap)) {
      seen.push(type);
      if (type === 'ADDED') await client.patch(ConfigMap, 'a', { data: { a: '2' } });
      else if (type === 'MODIFIED') await client.delete(ConfigMap, 'a');
      else break;
    }
    expect(seen).toEqual(['ADDED', 'MODIFIED', 'DELETED']);
    expect(proxy.requests({ verb: 'watch' })[0]?.query.resourceVersion).toMatch(/^[1-9]\d*$/);
  });
});

describe('edit', () => {
  test('loses no update among twelve writers', async () => {
    await env.client.create(ConfigMap, named('a', { count: '0' }));
    const increment = () =>
      env.client.edit(ConfigMap, 'a', ({ data }) => (data!.count = `${Number(data!.count) + 1}`));
    await Promise.all(Array.from({ length: 12 }, increment));
    expect((await env.client.get(ConfigMap, 'a'))?.data).toEqual({ count: '12' });
  });

  test.each([9, 10])('makes ten attempts, against %d conflicts', async (conflicts) => {
    const { client } = await throughProxy();
    await env.client.create(ConfigMap, named('a'));
    let attempts = 0;
    const edited = client.edit(ConfigMap, 'a', async (map) => {
      map.data!.a = 'ours';
      if (++attempts <= conflicts) await env.client.patch(ConfigMap, 'a', { data: { rival: `${attempts}` } });
    });
    const outcome = await edited.then(
      ({ data }) => data?.a,
      ({ code }) => code,
    );
    expect([attempts, outcome]).toEqual([10, conflicts === 10 ? 409 : 'ours']);
  });

  test('starts over if its patch no longer fits, and never lands on a successor', async () => {
    const stale = await env.client.create(ConfigMap, named('a', { a: '1', b: '2' }));
    await env.client.patch(ConfigMap, 'a', { data: { a: null } });
    const edit = () => env.client.edit(ConfigMap, stale, (map) => (map.data = { c: '3' }));
    expect((await edit()).data).toEqual({ c: '3' });
    await env.client.delete(ConfigMap, 'a');
    await env.client.create(ConfigMap, named('a'));
    await expect(edit()).rejects.toMatchObject({
      code: 404,
      message: expect.stringMatching(/created again/),
    });
  });

  test('waits for an async change, sends nothing for no change, and refuses a returned copy', async () => {
    const { proxy, client } = await throughProxy();
    const map = await env.client.create(ConfigMap, named('a'));
    await client.edit(ConfigMap, map, () => {});
    await expect(client.edit(ConfigMap, map, (each) => ({ ...each, data: {} }))).rejects.toThrow(
      TerminalError,
    );
    expect(proxy.count()).toBe(0);
    const edited = await client.edit(ConfigMap, map, async (each) => {
      each.data = { a: await Promise.resolve('late') };
    });
    expect(edited.data).toEqual({ a: 'late' });
  });

  test('keeps integers beyond 2^53 exact, wherever their list items go; update refuses to round them', async () => {
    const { kubeConfig } = await env.startProxy();
    const { server, caData } = kubeConfig.getCurrentCluster()!;
    const dispatcher = new Agent({ connect: { ca: Buffer.from(caData!, 'base64') } });
    env.defer(() => dispatcher.close());
    const headers = {
      authorization: `Bearer ${kubeConfig.getCurrentUser()?.token}`,
      'content-type': 'application/json',
    };
    const raw = async (method: string, name: string, body?: string) => {
      const url = `${server}/apis/${Box.apiVersion}/namespaces/${env.namespace}/boxes${name}`;
      return (await fetch(url, { method, body, headers, dispatcher })).text();
    };
    const [one, two] = ['9007199254740993', '9223372036854775001'];
    const spec = `{"items":[{"n":"x"},{"id":${one},"n":"a"},{"id":${two},"n":"b"}],"top":${one}}`;
    await raw(
      'POST',
      '',
      `{"apiVersion":"${Box.apiVersion}","kind":"Box","metadata":{"name":"a"},"spec":${spec}}`,
    );

    const edits: [(items: any[]) => unknown, string][] = [
      [(items) => items.shift(), `{"id":${one},"n":"a"},{"id":${two},"n":"b"}`],
      [(items) => items.reverse(), `{"id":${two},"n":"b"},{"id":${one},"n":"a"}`],
      [
        (items) => (items.unshift({ n: 'y' }), (items[2].n = 'c')),
        `{"n":"y"},{"id":${two},"n":"b"},{"id":${one},"n":"c"}`,
      ],
    ];
    for (const [change, expected] of edits) {
      await env.client.edit(Box, 'a', (box) => change(box.spec.items as unknown[]));
      expect(await raw('GET', '/a')).toContain(`"spec":{"items":[${expected}],"top":${one}}`);
    }
    await expect(env.client.update(Box, (await env.client.get(Box, 'a'))!)).rejects.toThrow(
      /2\^53.*edit\(\)/,
    );
  });
});

describe('text', () => {
  test('arrives exactly through an apply', async () => {
    const codes = [
      ...Array(0x300).keys(),
      0x2028,
      0x2029,
      0xd7ff,
      0xe000,
      0xfeff,
      0xfffd,
      0xfffe,
      0xffff,
      0x1f600,
      0x1fffe,
      0x10ffff,
    ];
    const texts = [
      ...codes.map((code) => ` ${String.fromCodePoint(code)} `),
      'yes',
      '~',
      '1e3',
      '\\u0041',
      '\n---\n',
      '# a: *b',
    ];
    const spec = {
      texts,
      '<<': { merged: 'no' },
      'a\u0085b': 1,
      null: 'key',
      numbers: [1e21, 1e-7, -0.5, 2 ** 53 - 1],
    };
    await env.client.apply(Box, { metadata: { name: 'a' }, spec });
    expect((await env.client.get(Box, 'a'))?.spec).toEqual(spec);
  });

  test('a name, namespace or selector cannot change the path', async () => {
    const { proxy, client } = await throughProxy();
    for (const text of ['../secrets/a', 'a/status', '..', '.', '', 'a%2Fb']) {
      await expect(client.get(ConfigMap, text)).rejects.toThrow(/not a valid ConfigMap name/);
      await expect(client.delete(ConfigMap, text)).rejects.toThrow(TerminalError);
      await expect(client.list(ConfigMap, { namespace: text })).rejects.toThrow(/not a valid namespace/);
      await expect(client.getSubresource(ConfigMap, 'a', text)).rejects.toThrow(/not a valid subresource/);
    }
    expect(proxy.count()).toBe(0);
    await env.client.create(ConfigMap, named('a'));
    for (const name of ['a?x=1', 'a#b']) expect(await client.get(ConfigMap, name)).toBeUndefined();
    const labelSelector = 'a=b&watch=true/../%';
    await expect(client.list(ConfigMap, { labelSelector })).rejects.toMatchObject({ code: 400 });
    expect(proxy.requests().at(-1)?.query).toEqual({ labelSelector, limit: '20' });
  });

  test('a __proto__ key stays data', async () => {
    await env.client.apply(Box, {
      metadata: { name: 'a' },
      spec: JSON.parse('{"__proto__":{"polluted":1}}'),
    });
    const box = await env.client.edit(Box, 'a', ({ spec }) =>
      Object.assign(spec['__proto__'] as object, { polluted: 2 }),
    );
    expect(JSON.stringify(box.spec)).toBe('{"__proto__":{"polluted":2}}');
    expect('polluted' in {}).toBe(false);
  });
});

describe('errors', () => {
  test('a refusal has a code, a reason and its causes', async () => {
    const first = await env.client.create(ConfigMap, named('a'));
    const taken = await failureOf(env.client.create(ConfigMap, named('a')));
    expect(taken).toBeInstanceOf(ApiError);
    expect(taken).toMatchObject({ code: 409, reason: 'AlreadyExists', objectName: 'a' });
    await env.client.patch(ConfigMap, 'a', { data: { a: '2' } });
    await expect(env.client.update(ConfigMap, first)).rejects.toMatchObject({
      code: 409,
      reason: 'Conflict',
    });
    await expect(env.client.create(ConfigMap, named('A!'))).rejects.toMatchObject({
      code: 422,
      causes: [{ field: 'metadata.name' }],
    });
    await expect(env.client.patch(Namespace, 'absent', {})).rejects.toMatchObject({ reason: 'NotFound' });
  });

  test('a kind that is not served is an error, not an absent object', async () => {
    for (const apiVersion of ['absent.steersman.dev/v1', Box.apiVersion, 'v1']) {
      const Absent = untypedResource({ apiVersion, kind: 'Absent' });
      await expect(env.client.get(Absent, 'a')).rejects.toMatchObject({ code: 404 });
      await expect(env.client.delete(Absent, 'a')).rejects.toMatchObject({ code: 404 });
    }
  });

  test("no refusal shows a Secret's content", async () => {
    const [stored, sent] = ['stored-hunter2', 'sent-hunter2!'];
    const secret = await env.client.create(Secret, { metadata: { name: 'a' }, stringData: { stored } });
    const metadata = { name: 'a' };
    const bad: any[] = [
      { data: { a: sent } },
      { stringData: { a: [sent] } },
      { stringData: sent },
      { stringData: { a: 271828 } },
      { stringData: { 'b d': sent } },
      { immutable: 'x', stringData: { a: sent } },
    ];
    const attempts = bad.flatMap((body) => [
      env.client.create(Secret, { metadata: { name: 'b' }, ...body }),
      env.client.update(Secret, { ...secret, ...body }),
      env.client.apply(Secret, { metadata, ...body }),
      env.client.patch(Secret, 'a', body),
      env.client.patch(Secret, 'a', body, { strategic: true }),
      env.client.edit(Secret, secret, (each) => Object.assign(each, body)),
    ]);
    attempts.push(env.client.patch(Secret, 'a', [{ op: 'test', path: '/data/stored', value: sent }]));
    const forms = [stored, sent].flatMap((text) => [text, btoa(text).replace(/=+$/, '')]);
    for (const error of await Promise.all(attempts.map(failureOf))) {
      expect(error).toBeInstanceOf(ApiError);
      for (const form of [...forms, '271828']) expect(inspect(error, { depth: null })).not.toContain(form);
    }
  });
});

describe('repeats', () => {
  test('a 429 is repeated after its Retry-After, ten attempts at most; a long wait is left to the caller', async () => {
    const { proxy, client, waits } = await throughProxy();
    const busy = (seconds: number) => ({ status: 429, headers: { 'retry-after': `${seconds}` } });
    proxy.respond({}, busy(3), { times: 2 });
    await client.create(ConfigMap, named('a'));
    expect(waits).toEqual([3000, 3000]);
    proxy.respond({}, busy(60), { times: 1 });
    await expect(client.get(ConfigMap, 'a')).rejects.toMatchObject({ code: 429, retryAfter: 60_000 });
    const always = proxy.respond({}, busy(1));
    await expect(client.get(ConfigMap, 'a')).rejects.toMatchObject({ code: 429 });
    expect(always.hits).toBe(10);
  });

  test('a read is repeated after a closed socket or a 503 with Retry-After; a write never is', async () => {
    const { proxy, client } = await throughProxy();
    const unavailable = { status: 503, headers: { 'retry-after': '1' } };
    const generate = () => client.create(ConfigMap, { metadata: { generateName: 'a-' } });
    proxy.cut({ verb: 'create' }, { phase: 'response', times: 1 });
    await expect(generate()).rejects.toThrow(ConnectionError);
    proxy.respond({ verb: 'create' }, unavailable, { phase: 'response', times: 1 });
    await expect(generate()).rejects.toMatchObject({ code: 503 });
    proxy.cut({ verb: 'list' }, { times: 3 });
    proxy.respond({ verb: 'list' }, unavailable, { phase: 'response', times: 1 });
    expect(await client.list(ConfigMap)).toHaveLength(2);
  });

  test('a delete leaves its socket open for the next request', async () => {
    const proxy = await env.startProxy();
    const client = createClient({ kubeConfig: proxy.kubeConfig, namespace: env.namespace });
    env.defer(() => client.close());
    await client.delete(ConfigMap, 'absent');
    await env.client.get(ConfigMap, 'absent');
    expect(proxy.openSockets).toBe(1);
  });

  test('one closed socket retires the other idle ones', async () => {
    const { proxy, client } = await throughProxy();
    await Promise.all(Array.from({ length: 5 }, () => client.get(ConfigMap, 'a')));
    expect(proxy.openSockets).toBe(5);
    proxy.cut({}, { times: 1 });
    await client.get(ConfigMap, 'a');
    await eventually(() => expect(proxy.openSockets).toBe(1));
  });
});
