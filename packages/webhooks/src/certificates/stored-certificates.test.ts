import { expect, test } from '@jest/globals';
import { toSecret } from './stored-certificates.ts';

test("the Secret's keys and format stay as they are, also during a renewal", () => {
  const stored = { current: { cert: 'a', key: 'b' }, next: { cert: 'c', key: 'd' }, authorities: ['e', 'f'] };
  expect(toSecret(stored)).toEqual({
    type: 'kubernetes.io/tls',
    metadata: { annotations: { 'webhooks.steersman.dev/format': '1' } },
    data: {
      'tls.crt': btoa('a'),
      'tls.key': btoa('b'),
      'next.crt': btoa('c'),
      'next.key': btoa('d'),
      'ca.crt': btoa('ef'),
    },
  });
});
