import type { IncomingMessage, ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import { expect, test } from '@jest/globals';
import { defineResource, type Logger } from '@steersman/core';
import { z } from 'zod';
import { MAX_BYTES } from '../server/request-body.ts';
import { Conversion } from './conversion.ts';
import { conversionRoute } from './review.ts';

const names = { group: 'example.com', kind: 'Note', spec: z.object({ text: z.string() }) };
const V1 = defineResource({ ...names, version: 'v1' });
const V2 = defineResource({ ...names, version: 'v2' });
const conversion = new Conversion(V2).spoke(V1, {
  toHub({ spec }) {
    if (spec.text === '') throw new Error('It is empty.');
    return { spec: { text: String(spec.text.length) } };
  },
  fromHub: ({ spec }) => ({ spec }),
});

const HEADER = `"uid":"u","desiredAPIVersion":"${V2.apiVersion}"`;
const listOf = (lengths: number[]) =>
  JSON.stringify(
    lengths.map((length) => ({
      apiVersion: V1.apiVersion,
      kind: 'Note',
      metadata: { name: 'a' },
      spec: { text: 'x'.repeat(length) },
    })),
  );

/** Sends a review with these members in its `request`, in chunks as a socket gives them. */
async function answerTo(members: string) {
  const body = Buffer.from(`{"apiVersion":"apiextensions.k8s.io/v1","request":{${members}}}`);
  function* chunks() {
    for (let at = 0; at < body.length; at += 65_536) yield body.subarray(at, at + 65_536);
  }
  let sent = '';
  const route = conversionRoute(conversion, { error() {} } as unknown as Logger);
  const rest = await route(
    Readable.from(chunks()) as IncomingMessage,
    { write: (text: string) => (sent += text) } as unknown as ServerResponse,
  );
  return JSON.parse(sent + rest).response;
}
const lengthsIn = (response: any) => response.convertedObjects.map(({ spec }: any) => Number(spec.text));

test('the limit applies to one object, not to those around it', async () => {
  const lengths = [1, MAX_BYTES - 1000, 2 ** 20, 2];
  expect(lengthsIn(await answerTo(`${HEADER},"objects":${listOf(lengths)}`))).toEqual(lengths);
  const tooLarge = answerTo(`${HEADER},"objects":${listOf([MAX_BYTES + 2 ** 20])}`);
  await expect(tooLarge).rejects.toMatchObject({ status: 413 });
});

test('objects that come before the version wait for it', async () => {
  const lengths = [300_000, 300_001, 3];
  expect(lengthsIn(await answerTo(`"objects":${listOf(lengths)},${HEADER}`))).toEqual(lengths);
});

test('a failure in one batch is reported after the others have been read', async () => {
  const { result } = await answerTo(`${HEADER},"objects":${listOf([300_000, 0, 300_000, 300_000])}`);
  expect(result).toEqual({ status: 'Failure', message: expect.stringContaining('It is empty.') });
});

test.each([
  ['under an escaped key', `"obj\\u0065cts":${listOf([1])}`],
  ['in a second list', `"objects":[],"objects":${listOf([1])}`],
])('objects %s are refused, and never answered with an empty list', async (_, objects) => {
  await expect(answerTo(`${HEADER},${objects}`)).rejects.toMatchObject({ status: 400 });
});
