import type { Pod } from '@steersman/core/kinds';

/** Answers the operator's commands in place of the servers, since no container runs in a test cluster. */
export class SimulatedServers {
  /** By a Pod's name, how many writes it has. The default is 0. */
  readonly offsets = new Map<string, number>();
  /** Each command but `INFO`, after the name of its Pod. */
  readonly commands: string[] = [];
  /** The UIDs of the Pods that lead. A new Pod starts as a replica. */
  readonly #leaders = new Set<string | undefined>();

  /** The names of those among the Pods that lead. */
  leadersAmong(pods: readonly Pod[]): string[] {
    return pods
      .filter(({ metadata }) => this.#leaders.has(metadata.uid))
      .map(({ metadata }) => metadata.name);
  }

  readonly exec = ({ pod, command }: { pod: Pod; command: readonly string[] }): string => {
    const { name, uid } = pod.metadata;
    const text = command.slice(command.indexOf('operator') + 1).join(' ');
    if (text === 'INFO replication') {
      const role = this.#leaders.has(uid) ? 'master' : 'slave';
      return `# Replication\r\nrole:${role}\r\nmaster_repl_offset:${this.offsets.get(name) ?? 0}\r\n`;
    }
    this.commands.push(`${name}: ${text}`);
    if (text === 'REPLICAOF NO ONE') this.#leaders.add(uid);
    else if (text.startsWith('REPLICAOF')) this.#leaders.delete(uid);
    return 'OK\n';
  };
}
