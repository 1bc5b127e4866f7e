import { expect, test } from '@jest/globals';
import { WireObject } from '../client/wire/wire-object.ts';
import { CacheEntry } from './entry.ts';
import { HeldObject } from './held-object.ts';

const at = (version: number): CacheEntry =>
  new CacheEntry(
    WireObject.of({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'a', uid: 'u', resourceVersion: String(version) },
    }),
  );

/** What each of the catalog's events, from one version to another, becomes if these versions have been readable. */
function pairsFor(readable: number[], events: [from: number, to: number][]): unknown[] {
  const held = new HeldObject('a');
  for (const version of readable) held.advance(at(version));
  return events.map(([from, to]) => {
    const event = held.withContent({ action: 'updated', previous: at(from), entry: at(to), inferred: false });
    return (
      event &&
      `${event.previous?.resourceVersion} to ${event.entry.resourceVersion}${event.inferred ? ', inferred' : ''}`
    );
  });
}

test('each event that a fetch has passed gets the contents around it, and is never taken for an own write', () => {
  expect(
    pairsFor(
      [7, 9, 10],
      [
        [7, 8],
        [8, 9],
        [9, 10],
      ],
    ),
  ).toEqual(['7 to 9, inferred', '7 to 9, inferred', '9 to 10']);
});

test('an event that skips a version which runs could read has no content, so that no filter can swallow it', () => {
  expect(pairsFor([7, 8, 9], [[7, 9]])).toEqual([undefined]);
});
