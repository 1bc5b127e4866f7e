import { isApiError } from '@steersman/core';
import { backoffDelay, sleep, toError } from '@steersman/core/extension';
import { RETRY_BACKOFF, type Wiring, type WiringParts } from './wiring.ts';

/** The least time between two refreshes. It slows down a fight with another writer over a `caBundle`. */
const PAUSE = 100;

/**
 * Refreshes the wiring whenever a watched object changes or the time that it asked for has passed, until the signal
 * aborts.
 */
export async function keepUp(wiring: Wiring, { api, log, signal }: WiringParts): Promise<void> {
  const { clock } = api;
  let changed = new AbortController();
  const wake = (): void => changed.abort();
  const watches = wiring.watched.map(({ type, ...object }) => api.onChange(type, object, wake));
  signal.addEventListener('abort', wake);
  for (let failures = 0; !signal.aborted; await sleep(clock, PAUSE, signal)) {
    changed = new AbortController();
    let wait: number;
    try {
      wait = await wiring.refresh();
      failures = 0;
    } catch (error) {
      wait = backoffDelay(RETRY_BACKOFF, ++failures);
      // A conflict only means that another replica was first.
      if (!signal.aborted && !isApiError(error, 409))
        log.error({ err: toError(error) }, 'The certificate or its caBundle cannot be kept current');
    }
    await sleep(clock, wait, changed.signal);
  }
  for (const stop of watches) stop();
}
