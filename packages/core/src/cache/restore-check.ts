/**
 * Notices a restore of etcd. The restored server accepts a watch from any version. It is silent until it has reached that
 * version, and then goes on with a history that does not continue ours.
 */
import { isApiError } from '../client/errors.ts';
import { currentVersion, listAll, type Collection } from '../client/reads.ts';
import type { Connection } from '../client/transport/connection.ts';
import { isNewerVersion } from '../resource/object.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../util/backoff.ts';
import { sleep } from '../util/clock.ts';
import { isTransient } from './diagnosis.ts';

/** What a store held when its watch was resumed. */
export interface Checkpoint {
  readonly version: string;
  /** Each object's resourceVersion, by its UID. Without them, only a server that is still behind is noticed. */
  readonly objects: ReadonlyMap<string, string> | undefined;
}

/**
 * Compares the server's history with the checkpoint, and tries until it gets an answer. That is `expired` if the server no
 * longer has that version. The result is absent if `signal` aborts, or the server cannot be asked such a question.
 */
export async function compareHistory(
  connection: Connection,
  collection: Collection,
  checkpoint: Checkpoint,
  signal: AbortSignal,
): Promise<'same' | 'restored' | 'expired' | undefined> {
  for (let attempt = 1; !signal.aborted; attempt++) {
    try {
      return (await differs(connection, collection, checkpoint, signal)) ? 'restored' : 'same';
    } catch (error) {
      if (isApiError(error, 410)) return 'expired';
      if (isApiError(error) && !isTransient(error)) break;
      await sleep(connection.clock, backoffDelay(RECONNECT_BACKOFF, attempt), signal);
    }
  }
  return undefined;
}

async function differs(
  connection: Connection,
  collection: Collection,
  { version, objects }: Checkpoint,
  signal: AbortSignal,
): Promise<boolean> {
  const current = await currentVersion(connection, collection, signal);
  if (current !== '' && isNewerVersion(version, current)) return true;
  if (!objects) return false;
  const { items, resourceVersion } = await listAll(
    connection,
    { ...collection, metadataOnly: true, atVersion: version },
    ({ metadata }) => objects.get(metadata.uid ?? '') === metadata.resourceVersion,
    signal,
  );
  // An extension API server may ignore the version that was asked for.
  return resourceVersion === version && (items.length !== objects.size || items.includes(false));
}
