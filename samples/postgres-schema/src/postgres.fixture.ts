import { existsSync, readdirSync } from 'node:fs';
import { findPrograms, freePort, Sandbox } from '@steersman/testing';
import { Client, Pool, type ClientConfig } from 'pg';

const DEBIAN = '/usr/lib/postgresql';

/** A throwaway PostgreSQL that demands passwords over TCP, and logs every statement. */
export async function startPostgres() {
  const programs = await findPrograms({
    name: 'postgresql-17',
    programs: ['initdb', 'postgres'],
    folders: existsSync(DEBIAN) ? readdirSync(DEBIAN).map((version) => `${DEBIAN}/${version}/bin`) : [],
    conda: ['postgresql=17'],
  });
  const sandbox = await Sandbox.create('postgres', { unprivileged: true });
  const port = await freePort();
  const query = async (login: ClientConfig, sql: string) => {
    const client = new Client({ host: '127.0.0.1', port, ...login });
    try {
      await client.connect();
      return (await client.query(sql)).rows;
    } finally {
      await client.end();
    }
  };
  const asSuperuser = (sql: string) =>
    query({ host: sandbox.folder, user: 'postgres', database: 'postgres' }, sql);
  try {
    const access = ['--auth-local=trust', '--auth-host=scram-sha-256'];
    await sandbox.run(programs.initdb, [
      '-D',
      'data',
      '-U',
      'postgres',
      '-E',
      'UTF8',
      '--locale=C',
      '--no-sync',
      ...access,
    ]);
    const address = ['-h', '127.0.0.1', '-p', String(port), '-k', sandbox.folder];
    const logging = ['--log-statement=all', '--logging-collector=on', '--log-filename=server.log'];
    const server = sandbox.spawn(programs.postgres, ['-D', 'data', '-F', ...address, ...logging], {
      stopSignal: 'SIGQUIT',
    });
    await server.waitUntilReady(() => asSuperuser('SELECT 1'));
  } catch (error) {
    await sandbox.close();
    throw error;
  }
  const log = async (): Promise<string> =>
    (await asSuperuser(`SELECT pg_read_file('log/server.log') AS text`))[0].text;
  /** Creates the role that the operator logs in with, which is not a superuser, and connects as it. */
  const connectAsOperator = async (): Promise<Pool> => {
    await asSuperuser(`CREATE ROLE operator LOGIN CREATEDB CREATEROLE PASSWORD 'test'`);
    return new Pool({ host: '127.0.0.1', port, user: 'operator', password: 'test', database: 'postgres' });
  };
  return { port, query, asSuperuser, connectAsOperator, log, stop: () => sandbox.close() };
}
