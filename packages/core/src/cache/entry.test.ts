import { expect, test } from '@jest/globals';
import { JsonCursor } from '../client/wire/json-cursor.ts';
import { WireObject } from '../client/wire/wire-object.ts';
import { ConfigMap } from '../resource/kinds.ts';
import { CacheEntry } from './entry.ts';

test('large markup is kept without the escapes that the server gives it, and reads the same', () => {
  const data = { page: '<p>'.repeat(10_000) };
  const sent = JSON.stringify({ metadata: { name: 'a', managedFields: [] }, data }).replaceAll(
    '<',
    String.raw`\u003c`,
  );
  const entry = new CacheEntry(new WireObject(new JsonCursor(Buffer.from(sent)), ConfigMap));
  expect(entry.read()).toEqual({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' }, data });
  expect(entry.size).toBeLessThan(data.page.length + 100);
});

test('the metadata is read alone, wherever it stands', () => {
  const sent = JSON.stringify({ data: { metadata: '}' }, metadata: { managedFields: [], name: 'ä' }, z: 1 });
  const entry = new CacheEntry(new WireObject(new JsonCursor(Buffer.from(sent)), ConfigMap));
  expect(entry.readMetadata()).toEqual({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'ä' } });
});
