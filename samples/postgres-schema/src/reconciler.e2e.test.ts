import { inspect } from 'node:util';
import { beforeAll, beforeEach, expect, test } from '@jest/globals';
import { getCondition, Operator } from '@steersman/core';
import { Event, Secret } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import type { Pool } from 'pg';
import { PostgresSchema } from './postgres-schema.ts';
import { startPostgres } from './postgres.fixture.ts';
import { registerPostgresSchemas } from './reconciler.ts';

const env = useTestCluster({ crds: [PostgresSchema], rbac: true });
let postgres: Awaited<ReturnType<typeof startPostgres>>;
let pool: Pool;
const logged: unknown[] = [];

beforeAll(async () => {
  postgres = await startPostgres();
  env.defer(postgres.stop);
  pool = await postgres.connectAsOperator();
  env.defer(() => pool.end());
}, 300_000);

beforeEach(async () => {
  const keep = (...line: unknown[]) => void logged.push(line);
  const logger = { debug: keep, info: keep, warn: keep, error: keep, child: () => logger };
  const options = {
    kubeConfig: env.kubeConfig,
    namespaces: [env.namespace],
    retry: { maxInterval: 500 },
    logger,
  };
  await env.start(registerPostgresSchemas(new Operator(options), pool));
});

const create = (name: string, database: string) =>
  env.client.create(PostgresSchema, { metadata: { name }, spec: { database } });
const reports = (name: string, ready: Record<string, unknown>) =>
  eventually(async () =>
    expect(getCondition((await env.client.get(PostgresSchema, name))!, 'Ready')).toMatchObject(ready),
  );
const remove = async (name: string) => {
  await env.client.delete(PostgresSchema, name, { propagation: 'Foreground' });
  await eventually(async () => expect(await env.client.get(PostgresSchema, name)).toBeUndefined());
};
const loginOf = async (name: string) => {
  const { data = {} } = await waitFor(() => env.client.get(Secret, name));
  const read = (key: string) => Buffer.from(data[key] ?? '', 'base64').toString();
  return { user: read('username'), password: read('password'), database: read('database') };
};
const inventory = () =>
  postgres.asSuperuser('SELECT datname FROM pg_database UNION ALL SELECT rolname FROM pg_roles ORDER BY 1');

test.each(['orders', `x"; DROP ROLE operator; --'\\`])(
  'the database %s is made, usable and removed',
  async (database) => {
    const before = await inventory();
    await create('shop', database);
    await reports('shop', { status: 'True' });
    const login = await loginOf('shop');
    await postgres.query(login, 'CREATE TABLE items (id int)');
    expect(await postgres.query(login, 'SELECT current_database() AS name')).toEqual([{ name: database }]);
    await expect(postgres.query({ ...login, password: 'wrong' }, 'SELECT 1')).rejects.toThrow(
      'authentication failed',
    );
    await remove('shop');
    expect(await inventory()).toEqual(before);
  },
);

test('the role follows its Secret, and no password is ever shown', async () => {
  await create('shop', 'rotating');
  await reports('shop', { status: 'True' });
  const first = await loginOf('shop');
  const chosen = `canary'; DROP ROLE operator; --\\ é`;
  await env.client.patch(Secret, 'shop', { stringData: { password: chosen } });
  await waitFor(() => postgres.query({ ...first, password: chosen }, 'SELECT 1'));

  // A statement that fails is where a password would leak.
  await postgres.asSuperuser('ALTER ROLE operator NOCREATEROLE');
  await env.client.delete(Secret, 'shop');
  await reports('shop', { status: 'False', message: expect.stringContaining('role: ') });
  const failed = await env.client.get(PostgresSchema, 'shop');
  const events = await waitFor(
    () => env.client.list(Event),
    ({ length }) => length > 0,
  );
  await postgres.asSuperuser('ALTER ROLE operator CREATEROLE');
  const second = await loginOf('shop');
  expect(second.password).not.toBe(first.password);
  await waitFor(() => postgres.query(second, 'SELECT 1'));

  const shown =
    inspect([logged, failed, events], { depth: null, maxArrayLength: null }) + (await postgres.log());
  expect(shown).toContain('ALTER ROLE "k8s_');
  for (const password of [first.password, 'canary', second.password]) expect(shown).not.toContain(password);
  await remove('shop');
});

test("another's database is not taken over, entered or dropped", async () => {
  await postgres.asSuperuser('CREATE DATABASE legacy OWNER operator');
  await create('first', 'shared');
  await reports('first', { status: 'True' });
  const before = await inventory();
  for (const database of ['legacy', 'shared']) {
    await create('second', database);
    await reports('second', {
      status: 'False',
      message: expect.stringContaining(`"${database}" already exists`),
    });
    if (database === 'shared')
      await expect(postgres.query(await loginOf('second'), 'SELECT 1')).rejects.toThrow('permission denied');
    await remove('second');
    expect(await inventory()).toEqual(before);
  }
  await remove('first');
});

test('a database that was only handed to the role is not dropped', async () => {
  await postgres.asSuperuser('CREATE DATABASE handed');
  await create('shop', 'handed');
  await reports('shop', { message: expect.stringContaining('already exists') });
  await postgres.asSuperuser(`ALTER DATABASE handed OWNER TO ${(await loginOf('shop')).user}`);
  await env.client.delete(PostgresSchema, 'shop');
  await reports('shop', { message: expect.stringContaining('cannot be dropped') });
  await postgres.asSuperuser('ALTER DATABASE handed OWNER TO postgres');
  await remove('shop');
});
