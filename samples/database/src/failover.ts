import { isReady, type Context } from '@steersman/core';
import type { Pod } from '@steersman/core/kinds';
import type { Database } from './database.ts';
import { inspect, PORT, send, type Member } from './valkey.ts';

/**
 * Sees to it that one member leads, and returns its name. It asks the members in each run, so a crash between a
 * promotion and its record loses nothing. `recorded` is the member that clients are being sent to.
 */
export async function ensureLeader(
  database: Database,
  pods: readonly Pod[],
  recorded: string | undefined,
  context: Context<Database>,
): Promise<string | undefined> {
  const members = await inspectAll(pods, context);
  const leaders = members.filter(({ leads }) => leads);
  const leader = leaders.find(({ pod }) => pod.metadata.name === recorded) ?? leaders[0];
  if (leader) {
    // A former leader that was only cut off comes back believing that it still leads.
    for (const { pod } of leaders.filter((other) => other !== leader))
      await send(context.client, pod, 'REPLICAOF', database.metadata.name, String(PORT));
    return leader.pod.metadata.name;
  }

  const [best] = members.toSorted((a, b) => b.offset - a.offset);
  // Silent members may have writes that the others lack, and would lose them to the new leader.
  const mayBeSilent = best?.offset === 0 ? 0 : 1;
  if (!best || members.length < database.spec.replicas - mayBeSilent) return recorded;
  await send(context.client, best.pod, 'REPLICAOF', 'NO', 'ONE');
  context.recordEvent({ reason: 'Promoted', message: `${best.pod.metadata.name} is the leader now.` });
  return best.pod.metadata.name;
}

/** Stops the leader's writes until a replica has them all, so that the failover after its deletion loses none. */
export async function stepDown(
  leader: Pod,
  replicas: readonly Pod[],
  context: Context<Database>,
): Promise<void> {
  await send(context.client, leader, 'CLIENT', 'PAUSE', '30000', 'WRITE');
  const { offset } = await inspect(context.client, leader);
  if ((await inspectAll(replicas, context)).some((replica) => replica.offset >= offset)) return;
  await send(context.client, leader, 'CLIENT', 'UNPAUSE');
  throw new Error(`No replica has caught up with ${leader.metadata.name} yet.`);
}

/** The members that answer. One that is ready has to: if only the operator cannot reach it, it may still take writes. */
async function inspectAll(pods: readonly Pod[], { client }: Context<Database>): Promise<Member[]> {
  const running = pods.filter(
    ({ metadata, status }) => status?.phase === 'Running' && !metadata.deletionTimestamp,
  );
  const answers = await Promise.all(
    running.map((pod) =>
      inspect(client, pod).catch((error: unknown) => {
        if (isReady(pod).met) throw error;
        return [];
      }),
    ),
  );
  return answers.flat();
}
