import { Operator } from '@steersman/core';
import { Pool } from 'pg';
import { registerPostgresSchemas } from './reconciler.ts';

// PGHOST, PGUSER, PGPASSWORD and the other variables of libpq say where to connect.
const pool = new Pool({ connectionTimeoutMillis: 10_000, query_timeout: 60_000, allowExitOnIdle: true });
// Without a listener, an idle connection that breaks would end the process.
pool.on('error', ({ message }) => console.error(`A connection to PostgreSQL broke: ${message}`));

export default registerPostgresSchemas(new Operator(), pool);
