import { expect, test } from '@jest/globals';
import { TerminalError, toError } from './errors.ts';

const refused = (address: string) => new Error(`connect ECONNREFUSED ${address}`);
const circular = new Error();
circular.cause = circular;

test.each([
  [new AggregateError([refused('a'), refused('b')]), 'connect ECONNREFUSED a; connect ECONNREFUSED b'],
  [new AggregateError(['1', '2', '3', '4', '5', '6', '7']), '1; 2; 3; 4; 5 (and 2 more)'],
  [new Error('', { cause: new AggregateError([refused('a')]) }), 'connect ECONNREFUSED a'],
  [Object.assign(new Error(), { message: ['too long', 'too late'] }), 'too long; too late'],
  [Object.assign(new Error(), { message: 503 }), 'Error was thrown with the message 503'],
  [Object.assign(new RangeError(' '), { code: 'E_FULL' }), 'RangeError E_FULL was thrown with no message'],
  [new DOMException('', 'AbortError'), 'AbortError was thrown with no message'],
  [new TerminalError(), 'TerminalError was thrown with no message'],
  [circular, 'Error was thrown with no message'],
  [new Error('as it is', { cause: refused('a') }), 'as it is'],
])('an Error keeps its identity and has text (%#)', (thrown, message) => {
  expect(toError(thrown)).toBe(thrown);
  expect(thrown.message).toBe(message);
});

test.each([
  ['text', 'text'],
  ['', "'' was thrown"],
  [undefined, 'undefined was thrown'],
  [{ message: 'text', password: 'secret' }, 'text'],
  [
    { message: '', password: 'secret' },
    "An object that is not an Error was thrown, with the keys [ 'message', 'password' ]",
  ],
])('any other value becomes an Error with text (%#)', (thrown, message) => {
  expect(toError(thrown).message).toBe(message);
});

test('a message that is an object shows only its keys, and stays reachable as the cause', () => {
  const body = { token: 'secret' };
  const error = toError(Object.assign(new Error(), { message: body }));
  expect(error.message).toBe("Error was thrown, whose message is an object with the keys [ 'token' ]");
  expect(error.cause).toBe(body);
});

test('a frozen TerminalError with no text stays terminal', () => {
  const error = toError(Object.freeze(new TerminalError()));
  expect(error).toBeInstanceOf(TerminalError);
  expect(error.message).toBe('TerminalError was thrown with no message');
});
