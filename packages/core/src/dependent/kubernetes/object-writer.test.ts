import { expect, jest, test } from '@jest/globals';
import { ConnectionError } from '../../client/errors.ts';
import { attemptAll } from './object-writer.ts';

const { signal } = new AbortController();
const failing = (error: Error) => () => Promise.reject(error);

test('goes on past failures, keeps them all, and names the first few', async () => {
  const errors = ['a', 'b', 'c', 'd'].map((message) => new Error(message));
  const last = jest.fn(async () => {});
  await expect(attemptAll(signal, [...errors.map(failing), last])).rejects.toMatchObject({
    errors,
    message: '4 objects failed, among them: a; b; c',
  });
  expect(last).toHaveBeenCalledTimes(1);
});

test.each([
  ['the server does not answer', signal, new ConnectionError('No answer')],
  ['the run is aborted', AbortSignal.abort(), new Error('Aborted')],
])('stops once %s', async (_, given, error) => {
  const last = jest.fn(async () => {});
  await expect(attemptAll(given, [failing(error), last])).rejects.toBe(error);
  expect(last).not.toHaveBeenCalled();
});
