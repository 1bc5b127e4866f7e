import { setTimeout as sleep } from 'node:timers/promises';
import { isApiError } from '@steersman/core';
import { CommandError } from '../errors.ts';
import { progress } from '../terminal.ts';

/** One step of an uninstall. Repeating a step does no harm, so an interrupted uninstall can start over. */
export interface Step {
  readonly title: string;
  /**
   * The objects that the step would act on, as found at the start. A step with none is not shown, but still runs, as it
   * may find some.
   */
  readonly subjects: readonly string[];
  run(): Promise<unknown>;
}

const REQUESTS_AT_ONCE = 8;
const MOST_SHOWN = 10;

/** Indents the first few lines, and counts the rest. */
export function someOf(lines: readonly string[]): string {
  const rest = lines.length - MOST_SHOWN;
  return [...lines.slice(0, MOST_SHOWN), ...(rest > 0 ? [`and ${rest} more`] : [])]
    .map((line) => `\n  ${line}`)
    .join('');
}

/**
 * Acts on each object, a few at a time. An object that has gone meanwhile is skipped, and refusals are reported
 * together.
 */
export async function forEach<T extends { readonly title: string }>(
  objects: readonly T[],
  act: (object: T) => Promise<unknown>,
  remedy = 'Fix the cause, and run the command again.',
): Promise<void> {
  const remaining = objects.values();
  const refusals: string[] = [];
  const work = async (): Promise<void> => {
    for (const object of remaining) {
      await act(object).catch((error: unknown) => {
        if (!isApiError(error)) throw error;
        if (error.code !== 404 || !error.objectName) refusals.push(`${object.title}: ${error.message}`);
      });
    }
  };
  await Promise.all(Array.from({ length: REQUESTS_AT_ONCE }, work));
  if (refusals.length > 0)
    throw new CommandError(`The API server has refused:${someOf(refusals)}\n${remedy}`);
}

/** Waits until `pending` returns nothing. It gives up once that list has not become shorter for `timeout` seconds. */
export async function waitUntilNone(
  pending: () => Promise<readonly string[]>,
  timeout: number,
  remedy: string,
): Promise<void> {
  let fewest = { count: Infinity, at: 0 };
  for (;;) {
    const began = performance.now();
    const left = await pending();
    if (left.length === 0) return;
    if (left.length < fewest.count) {
      fewest = { count: left.length, at: performance.now() };
      progress(`  Waiting for ${left[0]}${left.length > 1 ? `, and ${left.length - 1} more` : ''}`);
    } else if (began - fewest.at > timeout * 1000) {
      throw new CommandError(
        `After ${timeout} s without progress, these are left:${someOf(left)}\n${remedy}`,
      );
    }
    // A search is costly in a large cluster, so the pause grows with the time that the last search took.
    await sleep(Math.max(250, 2 * (performance.now() - began)));
  }
}
