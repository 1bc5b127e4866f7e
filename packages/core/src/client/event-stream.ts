import { EventEmitter, on } from 'node:events';
import { jsonEqual } from '../util/json.ts';
import { keyOf, type KubernetesObject } from '../resource/object.ts';
import type { Connection } from './transport/connection.ts';
import { listAll, watchOnce, type Collection, type WatchEvent } from './reads.ts';
import { WireObject } from './wire/wire-object.ts';

/** A list and then one watch, for `for await`. It ends with the watch, when `until` aborts, or when its reader leaves. */
export async function* eventsOf<T extends KubernetesObject>(
  connection: Connection,
  collection: Collection<T>,
  until: AbortSignal | undefined,
): AsyncGenerator<WatchEvent<T>> {
  const left = new AbortController();
  const signal = until ? AbortSignal.any([left.signal, until]) : left.signal;
  const emitter = new EventEmitter();
  const events = on(emitter, 'event', { close: ['end'] });
  /** A watch that starts at no version may begin by announcing the existing objects. */
  const mayBeRepeated = new Map<string, T>();
  const onEvent = ({ type, object }: WatchEvent<WireObject<T>>): void => {
    if (type === 'BOOKMARK') return;
    const listed = mayBeRepeated.get(object.key);
    mayBeRepeated.delete(object.key);
    const isRepeat = type === 'ADDED' && listed !== undefined && listed.metadata.uid === object.metadata.uid;
    if (isRepeat && jsonEqual(listed, object.read())) return;
    emitter.emit('event', { type: isRepeat ? 'MODIFIED' : type, object: object.parse() });
  };
  // Not an 'error' event: the reader may have just left, and one that nobody hears would end the process.
  let failure: { error: unknown } | undefined;
  const follow = async (): Promise<void> => {
    try {
      const { items, resourceVersion } = await listAll(
        connection,
        collection,
        (object) => object.parse(),
        signal,
      );
      for (const object of items) {
        if (resourceVersion === '') mayBeRepeated.set(keyOf(object.metadata), WireObject.of(object).read());
        emitter.emit('event', { type: 'ADDED', object });
      }
      await watchOnce(connection, collection, { resourceVersion, signal, onEvent });
    } catch (error) {
      if (!signal.aborted) failure = { error };
    }
    emitter.emit('end');
  };
  void follow();
  try {
    for await (const [event] of events) yield event as WatchEvent<T>;
    if (failure) throw failure.error;
  } finally {
    left.abort();
  }
}
