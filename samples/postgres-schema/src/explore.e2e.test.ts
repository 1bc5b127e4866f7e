import { test } from '@jest/globals';
import { Operator } from '@steersman/core';
import { assertSurvives } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { Secret } from '@steersman/core/kinds';
import { PostgresSchema } from './postgres-schema.ts';
import { startPostgres } from './postgres.fixture.ts';
import { registerPostgresSchemas } from './reconciler.ts';

const env = useTestCluster({ crds: [PostgresSchema] });

test('the login in the Secret opens the database, and nothing is left, whatever the fault', async () => {
  const postgres = await startPostgres();
  env.defer(postgres.stop);
  const pool = await postgres.connectAsOperator();
  env.defer(() => pool.end());
  // By namespace, the marks of all primaries that a trial has had. A role has no other tie to its trial.
  const marks = new Map<string, Set<string>>();

  await assertSurvives({
    cluster: env.cluster,
    resource: PostgresSchema,
    operator: ({ kubeConfig, namespace }) =>
      registerPostgresSchemas(new Operator({ kubeConfig, namespaces: [namespace] }), pool),
    specs: [({ namespace }) => ({ database: namespace })],
    async observe({ client, namespace }) {
      const known = marks.get(namespace) ?? new Set();
      marks.set(namespace, known);
      for (const { metadata } of await client.list(PostgresSchema))
        known.add(`k8s_${metadata.uid.replaceAll('-', '')}`);
      const sql = `SELECT rolname AS name, datname FROM pg_roles r LEFT JOIN pg_database ON datdba = r.oid WHERE rolname = ANY($1)`;
      return (await pool.query(sql, [[...known]])).rows;
    },
    invariants: [
      {
        name: 'the login works',
        async check({ client, namespace }) {
          const { data } = (await client.get(Secret, 'example')) ?? {};
          if (!data) return;
          const [user, password] = [data['username'], data['password']].map((value) => atob(value ?? ''));
          await postgres.query({ user, password, database: namespace }, 'SELECT 1');
        },
      },
    ],
    budget: { trials: 10 },
  });
}, 900_000);
