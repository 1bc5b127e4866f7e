import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { ConfigMap } from '../resource/kinds.ts';
import type { Connection } from './transport/connection.ts';
import type { ApiRequest } from './transport/exchange.ts';
import { watchOnce } from './reads.ts';

/** Feeds the decoder `text`, cut after each of `sizes` bytes in turn. */
function decode(text: string, sizes: number[]) {
  const bytes = Buffer.from(text);
  const send = async ({ stream }: ApiRequest) => {
    for (let start = 0, turn = 0; start < bytes.length; turn++)
      stream?.received(bytes.subarray(start, (start += sizes[turn % sizes.length]!)));
  };
  const events: unknown[] = [];
  const ended = watchOnce(
    { send } as unknown as Connection,
    { type: ConfigMap },
    {
      resourceVersion: '1',
      signal: new AbortController().signal,
      onEvent: ({ type, object }) => events.push({ type, object: object.parse() }),
    },
  );
  return { events, ended };
}

const eventOf = (text: string) => ({
  type: 'MODIFIED',
  object: { apiVersion: 'v1', kind: 'ConfigMap', data: { text } },
});
const linesOf = (events: object[]) => events.map((event) => `${JSON.stringify(event)}\n`).join('');

test('any chunking gives the same events, and a line that is cut off gives none', async () => {
  const texts = fc.array(fc.string({ unit: 'binary' }).map((text) => `${text}\n\u2028😀`));
  const sizes = fc.array(
    fc.integer({ min: 1, max: 300 }).map((size) => (size % 2 ? size : 1)),
    { minLength: 1 },
  );
  const property = fc.asyncProperty(texts, sizes, fc.nat(60), async (sent, cuts, tail) => {
    const unfinished = linesOf([eventOf('never whole')]).slice(0, tail);
    const { events, ended } = decode(linesOf(sent.map(eventOf)) + unfinished, cuts);
    await ended;
    expect(events).toEqual(sent.map(eventOf));
  });
  await fc.assert(property, { seed: 5, numRuns: 200 });
});

test('an error in the stream rejects after the events before it', async () => {
  const error = { type: 'ERROR', object: { code: 410, reason: 'Expired' } };
  const { events, ended } = decode(linesOf([eventOf('a'), error, eventOf('b')]), [1000]);
  await expect(ended).rejects.toMatchObject({ name: 'ApiError', code: 410, reason: 'Expired' });
  expect(events).toEqual([eventOf('a')]);
});

test('a malformed line is refused without being quoted', async () => {
  await expect(decode('{"password": hunter2}\n', [7]).ended).rejects.toThrow(/^(?!.*hunter2).*not JSON/s);
});
