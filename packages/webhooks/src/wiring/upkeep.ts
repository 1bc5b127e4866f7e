import { isApiError } from '@steersman/core';
import { backoffDelay, Informer, RECONNECT_BACKOFF, sleep, toError } from '@steersman/core/internal';
import type { Wiring, WiringParts } from './wiring.ts';

const WATCH_IDLE_TIMEOUT = 120_000;
/** Between two looks, so that a fight with another writer over a `caBundle` stays a slow one. */
const PAUSE = 100;

/** Refreshes the wiring whenever a watched object changes or its own time comes, until the signal aborts. */
export async function keepUp(wiring: Wiring, { api, log, signal }: WiringParts): Promise<void> {
  const { connection, clock } = api;
  let changed = new AbortController();
  const wake = (): void => changed.abort();
  const informers = wiring.watched.map(({ type, name, namespace }) => {
    const informer = new Informer(
      { type, namespace, fieldSelector: `metadata.name=${name}`, metadataOnly: true },
      { connection, log, watchIdleTimeout: WATCH_IDLE_TIMEOUT },
    );
    informer.store.observers.add({ onChange: wake, onEvent: wake });
    // The informer goes on trying. A look once it has listed finds what was deleted before that.
    informer.whenSynced().then(wake, (error: unknown) => signal.aborted || log.warn(toError(error).message));
    return informer;
  });
  signal.addEventListener('abort', wake);
  for (let failures = 0; !signal.aborted; await sleep(clock, PAUSE, signal)) {
    changed = new AbortController();
    let wait: number;
    try {
      wait = await wiring.refresh();
      failures = 0;
    } catch (error) {
      wait = backoffDelay(RECONNECT_BACKOFF, ++failures);
      // A conflict only means that another replica was first.
      if (!signal.aborted && !isApiError(error, 409))
        log.error({ err: toError(error) }, 'The certificate or its caBundle cannot be kept current');
    }
    await sleep(clock, wait, changed.signal);
  }
  for (const informer of informers) informer.stop();
}
