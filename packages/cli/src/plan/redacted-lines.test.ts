import { expect, test } from '@jest/globals';
import { redactorOf } from '@steersman/core/tooling';
import { lineDiff } from './line-diff.ts';
import { redactedLines } from './redacted-lines.ts';

const hide = redactorOf([btoa('sesame'), btoa('-----BEGIN-----\nMIIEvQIBADAN\n')]);

test.each([
  [
    'a secret that stays',
    'url: a:sesame@x',
    'url: a:sesame@y',
    ['- url: a:[hidden]@x', '+ url: a:[hidden]@y'],
  ],
  [
    'a secret that was rotated',
    'url: a:former@x',
    'url: a:sesame@x',
    ['- url: [hidden]', '+ url: a:[hidden]@x'],
  ],
  ['a secret of several lines', 'a: 1', 'a: 1\n  MIIEvQIBADAN', ['  a: 1', '+   [hidden]']],
  ['a change beside a secret', 'a: 1\nb: sesame', 'a: 2\nb: sesame', ['- a: 1', '+ a: 2', '  b: [hidden]']],
])('a diff with %s shows the change, and not the secret', (_, before, after, expected) => {
  expect(redactedLines(lineDiff(before, after), hide)).toEqual(expected);
});
