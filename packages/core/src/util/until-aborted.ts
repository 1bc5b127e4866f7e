import { setMaxListeners } from 'node:events';
import { toError } from './errors.ts';

/** Waits for `work`, but rejects with the signal's reason as soon as that aborts. The work itself goes on. */
export function untilAborted<R>(work: Promise<R>, signal: AbortSignal): Promise<R> {
  // A run may wait for any number of objects at once, which is no leak.
  setMaxListeners(0, signal);
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(toError(signal.reason));
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}
