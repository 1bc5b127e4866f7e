/** All that is particular to Valkey: how a member starts, and the commands that the operator gives it. */
import type { KubernetesClient } from '@steersman/core';
import type { Container, Pod } from '@steersman/core/kinds';
import type { Database } from './database.ts';

export const PORT = 6379;

/** The client takes the operator's password from the container's environment, so no command holds it. */
const CLI = ['valkey-cli', '-e', '--user', 'operator'];
const PASSWORD_VARIABLE = 'REDISCLI_AUTH';

const imageOf = ({ spec }: Database) => `valkey/valkey:${spec.version}`;
const fromSecret = ({ metadata }: Database, name: string, key: string) => ({
  name,
  valueFrom: { secretKeyRef: { name: metadata.name, key } },
});

/** Every member starts as a replica of the Service, so a former leader that restarts accepts no writes. */
export const serverContainer = (database: Database): Container => ({
  name: 'valkey',
  image: imageOf(database),
  args: [
    'valkey-server',
    ['--dir', '/data'],
    ['--replicaof', database.metadata.name, String(PORT)],
    ['--requirepass', '$(PASSWORD)'],
    ['--user', 'operator', 'on', `>$(${PASSWORD_VARIABLE})`, '~*', '&*', '+@all'],
    ['--masteruser', 'operator', '--masterauth', `$(${PASSWORD_VARIABLE})`],
  ].flat(),
  env: [fromSecret(database, 'PASSWORD', 'password'), fromSecret(database, PASSWORD_VARIABLE, 'operator')],
  readinessProbe: {
    exec: {
      command: [
        'sh',
        '-c',
        `${CLI.join(' ')} INFO replication | grep -Eq '^(role:master|master_link_status:up)'`,
      ],
    },
    periodSeconds: 2,
  },
  volumeMounts: [{ name: 'data', mountPath: '/data' }],
});

/** Copies the leader's data to a file on the volume "backups". */
export const backupContainer = (database: Database, file: string): Container => ({
  name: 'backup',
  image: imageOf(database),
  command: [...CLI, '-h', database.metadata.name, '--rdb', `/backups/${file}`],
  env: [fromSecret(database, PASSWORD_VARIABLE, 'operator')],
  volumeMounts: [{ name: 'backups', mountPath: '/backups' }],
});

/** Gives a member a command, and returns its answer. */
export async function send(client: KubernetesClient, pod: Pod, ...command: string[]): Promise<string> {
  return (await client.exec(pod, [...CLI, ...command], { container: 'valkey', timeout: '5s' })).stdout;
}

/** What a member says of itself. */
export interface Member {
  readonly pod: Pod;
  readonly leads: boolean;
  /** How much of the leader's stream of writes it has. */
  readonly offset: number;
}

/** Asks a member for its role and its progress. */
export async function inspect(client: KubernetesClient, pod: Pod): Promise<Member> {
  const info = await send(client, pod, 'INFO', 'replication');
  const offset = /^master_repl_offset:(\d+)/m.exec(info)?.[1];
  if (offset === undefined) throw new Error(`${pod.metadata.name} did not report its replication offset.`);
  return { pod, leads: /^role:master/m.test(info), offset: Number(offset) };
}
