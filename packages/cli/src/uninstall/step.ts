import { setTimeout as sleep } from 'node:timers/promises';
import { isApiError } from '@steersman/core';
import { CommandError } from '../errors.ts';
import { progress } from '../terminal.ts';

/** One step of an uninstall. Repeating it does no harm, so an interrupted uninstall starts over. */
export interface Step {
  readonly title: string;
  /** What it acts on, as of the start. A step with none is not shown, but it is run, since it may find some by then. */
  readonly subjects: readonly string[];
  run(): Promise<unknown>;
}

const REQUESTS_AT_ONCE = 8;
const MOST_SHOWN = 10;

/** The first few lines, indented, and a count of the rest. */
export function someOf(lines: readonly string[]): string {
  const rest = lines.length - MOST_SHOWN;
  return [...lines.slice(0, MOST_SHOWN), ...(rest > 0 ? [`and ${rest} more`] : [])]
    .map((line) => `\n  ${line}`)
    .join('');
}

/** Acts on each object, a few at a time. One that has gone meanwhile needs nothing. Refusals are reported together. */
export async function forEach<T extends { readonly title: string }>(
  objects: readonly T[],
  act: (object: T) => Promise<unknown>,
  remedy = 'Mend that, and run the command again.',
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
    // In a large cluster one look is costly, so the pause grows with it.
    await sleep(Math.max(250, 2 * (performance.now() - began)));
  }
}
