import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { WireObject } from '../client/wire/wire-object.ts';
import { ConfigMap } from '../resource/kinds.ts';
import { ManualClock } from '../util/manual-clock.ts';
import { CacheEntry } from './entry.ts';
import { IndexMap } from './index-map.ts';
import { PendingWrite } from './pending-write.ts';
import { Store, type CacheEvent } from './store.ts';
import { TextArena } from './text-arena.ts';
import { RecentBlocks } from './text-block.ts';

const NAMES = ['a', 'b', 'c'];
/** A few of the first two fill a block, and the last has one of its own. */
const SIZES: Record<string, number> = { a: 5000, b: 12_000, c: 17_000 };

const objectOf = (name: string, uid: string, version: bigint | number | string): ConfigMap => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, uid, resourceVersion: String(version) },
  data: { text: `${version};`.padEnd(SIZES[name] ?? 0, name) },
});

const isIntact = (entry: CacheEntry | undefined): boolean =>
  !entry || entry.text === JSON.stringify(objectOf(entry.key, entry.uid, entry.resourceVersion));

function setUp() {
  const errors: unknown[] = [];
  const events: CacheEvent[] = [];
  const store = new Store<ConfigMap, unknown>(
    // With no room for recent blocks, each is compressed as soon as another is sealed or read.
    new TextArena(new RecentBlocks(new ManualClock(), 0)),
    (object, arena) => new CacheEntry(object, undefined, arena),
    (thrown) => errors.push(thrown),
  );
  const listen = () => store.observers.add({ onChange() {}, onEvent: (event) => events.push(event) });
  const answer = (object: ConfigMap) => {
    const { name, resourceVersion = '' } = object.metadata;
    const write = { verb: 'update', type: ConfigMap, namespace: undefined, name, body: object } as const;
    store.recordWrite(WireObject.of(object), new PendingWrite(write, {}, undefined, resourceVersion, false));
  };
  const list = (objects: ConfigMap[], version: bigint | number) =>
    store.replace(
      objects.map((object) => store.entryFor(WireObject.of(object))),
      String(version),
    );
  const told = () => events.map(({ action, entry, inferred }) => [action, entry.uid, inferred]);
  return { store, errors, listen, answer, list, told };
}

const name = fc.constantFrom(...NAMES);
const step = fc.oneof(
  { weight: 4, arbitrary: fc.record({ does: fc.constantFrom('ownWrite', 'foreignWrite', 'delete'), name }) },
  { weight: 1, arbitrary: fc.record({ does: fc.constant('noOpWrite'), name }) },
  { weight: 5, arbitrary: fc.record({ does: fc.constantFrom('answer', 'event'), pick: fc.nat() }) },
  { weight: 2, arbitrary: fc.record({ does: fc.constantFrom('bookmark', 'relist'), pick: fc.nat() }) },
);

test('under any order of answers, events, bookmarks and relists, reads give the newest version known', () => {
  // Versions start just below a new digit, and beyond what a Number can tell apart.
  const FIRST = 99999999999999999990n;
  const property = fc.property(fc.array(step, { maxLength: 80, size: 'max' }), (steps) => {
    const { store, errors, answer, list } = setUp();
    const history: { object: ConfigMap; isDeletion: boolean }[] = [];
    const stateAt = (count: number, key: string) => {
      const last = history.slice(0, count).findLast(({ object }) => object.metadata.name === key);
      return last?.isDeletion ? undefined : last?.object;
    };
    const versionOf = (object: ConfigMap) => BigInt(object.metadata.resourceVersion!);
    const inTransit: ConfigMap[] = [];
    const answered: ConfigMap[] = [];
    let watched = 0;

    const reported = new Map<string, CacheEntry>();
    const byUid = new IndexMap();
    store.observers.add({
      onChange: (key, entry) => byUid.set(key, entry ? [entry.uid] : []),
      onEvent({ action, entry, previous }) {
        if (action === 'added') expect(reported.has(entry.key)).toBe(false);
        if (action === 'updated')
          expect(previous?.resourceVersion).toBe(reported.get(entry.key)?.resourceVersion);
        if (!isIntact(entry) || !isIntact(previous))
          throw new Error(`An event has the wrong text for ${entry.key}.`);
        if (action === 'updated') expect(previous?.uid).toBe(entry.uid);
        if (action !== 'deleted') reported.set(entry.key, entry);
        else if (reported.get(entry.key)?.uid === entry.uid) reported.delete(entry.key);
      },
    });
    list([], FIRST);

    for (const next of steps) {
      if ('name' in next) {
        const live = stateAt(history.length, next.name);
        const version = FIRST + BigInt(history.length + 1);
        const object = objectOf(next.name, live?.metadata.uid ?? `uid-${version}`, version);
        if (next.does === 'noOpWrite') inTransit.push(...(live ? [live] : []));
        else if (next.does !== 'delete' || live) history.push({ object, isDeletion: next.does === 'delete' });
        if (next.does === 'ownWrite') inTransit.push(object);
      } else if (next.does === 'answer') {
        const arrived = inTransit.splice(next.pick % (inTransit.length || 1), 1);
        answered.push(...arrived);
        arrived.forEach(answer);
      } else if (next.does === 'event') {
        const event = history[watched];
        if (event) store.observe(WireObject.of(event.object), event.isDeletion);
        if (event) watched++;
      } else if (next.does === 'bookmark') {
        store.bookmark(String(FIRST + BigInt(watched)));
      } else {
        watched += next.pick % (history.length - watched + 1);
        list(
          NAMES.flatMap((key) => stateAt(watched, key) ?? []),
          FIRST + BigInt(watched),
        );
      }

      if (errors.length > 0) throw errors[0];
      for (const key of NAMES) {
        const ahead = answered
          .filter((object) => object.metadata.name === key && versionOf(object) > FIRST + BigInt(watched))
          .toSorted((a, b) => Number(versionOf(a) - versionOf(b)));
        const newest = ahead.at(-1) ?? stateAt(watched, key);
        const filed = newest && byUid.get(newest.metadata.uid!)[0];
        const actual = [store.get(key)?.resourceVersion, reported.get(key)?.resourceVersion, filed];
        const expected = [newest, stateAt(watched, key)].map((object) => object?.metadata.resourceVersion);
        // `expect` on every step would take most of the time.
        if (actual.join() !== [...expected, newest && key].join())
          expect(actual).toEqual([...expected, newest && key]);
      }
    }
    expect([...store.values(), ...reported.values()].filter((entry) => !isIntact(entry))).toEqual([]);
  });
  fc.assert(property, { seed: 3, numRuns: 400 });
});

test('a relist reports a written object that it lacks as deleted, in an unknown state', () => {
  const { store, listen, answer, list, told } = setUp();
  list([], 1);
  listen();
  answer(objectOf('a', 'gone', 2));
  answer(objectOf('b', 'later', 9));
  list([], 5);
  expect(told()).toEqual([['deleted', 'gone', true]]);
  expect([...store.values()].map(({ key }) => key)).toEqual(['b']);
});

test('a bookmark evicts a write that the watch passed without a word', () => {
  const { store, answer, list } = setUp();
  list([], 1);
  answer(objectOf('a', 'u', 5));
  store.bookmark('4');
  expect(store.size).toBe(1);
  store.bookmark('5');
  expect(store.size).toBe(0);
});

test('a list from a restored server replaces writes that the server has lost', () => {
  const { store, listen, answer, list, told } = setUp();
  list([objectOf('a', 'u', 40)], 50);
  listen();
  answer(objectOf('a', 'u', 60));
  answer(objectOf('b', 'lost', 61));
  list([objectOf('a', 'u', 10)], 20);
  expect([...store.values()].map(({ resourceVersion }) => resourceVersion)).toEqual(['10']);
  expect(told()).toEqual([['updated', 'u', true]]);
});

test('an answer whose version has no order is not stored', () => {
  const { store, answer, list } = setUp();
  list([], 1);
  answer(objectOf('a', 'u', 'f00d'));
  expect(store.size).toBe(0);
});

test('an observer that throws costs neither the store nor other observers a change', () => {
  const { store, errors, listen, list, told } = setUp();
  const fail = () => {
    throw 'broken';
  };
  store.observers.add({ onChange: fail, onEvent: fail });
  listen();
  list([objectOf('a', 'first', 1)], 1);
  store.observe(WireObject.of(objectOf('b', 'second', 2)), false);
  expect(told()).toEqual([
    ['added', 'first', true],
    ['added', 'second', false],
  ]);
  expect(errors).toEqual(Array(4).fill('broken'));
});
