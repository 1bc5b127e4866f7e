import { randomBytes } from 'node:crypto';
import {
  ExternalDependentResource,
  KubernetesDependentResource,
  TerminalError,
  type Operator,
} from '@steersman/core';
import { Secret } from '@steersman/core/kinds';
import { escapeIdentifier as identifier, escapeLiteral as literal, type Pool } from 'pg';
import { PostgresSchema } from './postgres-schema.ts';
import { scramVerifier } from './scram.ts';

/** The role's name, and the comment that marks its database. Nothing that existed before can hold this UID. */
const markOf = ({ metadata }: PostgresSchema) => `k8s_${metadata.uid?.replaceAll('-', '')}`;

const credentials = new KubernetesDependentResource(Secret, {
  createOnly: true,
  desired: (schema: PostgresSchema) => ({
    stringData: {
      database: schema.spec.database,
      username: markOf(schema),
      password: randomBytes(24).toString('hex'),
    },
  }),
});

/** Gives each PostgresSchema a Secret, then a role, then a database. `pool` may create roles and databases. */
export function registerPostgresSchemas(operator: Operator, pool: Pool): Operator {
  const execute = (sql: string) => pool.query(sql).then(() => {});

  // A password cannot be read back, so the role's comment tells which version of the Secret it came from.
  const setPassword = (name: string, { password, version }: { password: string; version: string }) =>
    `ALTER ROLE ${identifier(name)} PASSWORD ${literal(scramVerifier(password))};
     COMMENT ON ROLE ${identifier(name)} IS ${literal(version)}`;

  const role = new ExternalDependentResource({
    name: 'role',
    desired(schema: PostgresSchema, context) {
      const { data, metadata } = context.getSecondaryResource(credentials) ?? {};
      if (!data?.['password'])
        throw new TerminalError('The Secret has no password. Delete it to get a new one.');
      const password = Buffer.from(data['password'], 'base64').toString();
      return {
        name: markOf(schema),
        password,
        version: `Secret ${metadata?.uid} ${metadata?.resourceVersion}`,
      };
    },
    async fetch(schema) {
      const sql = `SELECT rolname AS name, shobj_description(oid, 'pg_authid') AS version FROM pg_roles WHERE rolname = $1`;
      return (await pool.query<{ name: string; version: string | null }>(sql, [markOf(schema)])).rows[0];
    },
    match: (actual, desired) => actual.version === desired.version,
    create: (desired) =>
      execute(
        `CREATE ROLE ${identifier(desired.name)} LOGIN ROLE CURRENT_USER; ${setPassword(desired.name, desired)}`,
      ),
    update: ({ name }, desired) => execute(setPassword(name, desired)),
    delete: ({ name }) => execute(`DROP ROLE IF EXISTS ${identifier(name)}`),
  });

  // CREATE DATABASE cannot share a transaction with the comment. So the database is made under the mark as its name,
  // and then gets its comment and its real name in one step. Wherever we crash, it is recognisably ours.
  const publish = (from: string, name: string, mark: string) =>
    execute(
      `COMMENT ON DATABASE ${identifier(from)} IS ${literal(mark)};
       REVOKE ALL ON DATABASE ${identifier(from)} FROM PUBLIC;
       ALTER DATABASE ${identifier(from)} RENAME TO ${identifier(name)}`,
    );

  const database = new ExternalDependentResource({
    name: 'database',
    desired: (schema: PostgresSchema) => ({ name: schema.spec.database }),
    async fetch(schema) {
      const sql = `SELECT datname AS name FROM pg_database WHERE pg_get_userbyid(datdba) = $1
                   AND (datname = $1 OR shobj_description(oid, 'pg_database') = $1)`;
      return (await pool.query<{ name: string }>(sql, [markOf(schema)])).rows[0];
    },
    async create({ name }, { primary }) {
      const mark = markOf(primary);
      await execute(`CREATE DATABASE ${identifier(mark)} OWNER ${identifier(mark)}`);
      await publish(mark, name, mark);
    },
    update: (actual, { name }, { primary }) => publish(actual.name, name, markOf(primary)),
    delete: ({ name }) => execute(`DROP DATABASE IF EXISTS ${identifier(name)} WITH (FORCE)`),
  });

  const dependents = [
    credentials,
    { dependent: role, dependsOn: [credentials] },
    { dependent: database, dependsOn: [role] },
  ];
  return operator.register({ reconcile() {} }, { resource: PostgresSchema, workflow: { dependents } });
}
