import { expect, test } from '@jest/globals';
import { diffOf } from './object-diff.ts';

test("a diff leaves out a Secret's inputs key, with which its values could be guessed", () => {
  const annotations = { team: 'sales', 'steersman.dev/inputs-key': 'sesame' };
  const { lines } = diffOf({
    after: { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'db', annotations } },
  });
  expect(lines.join()).toContain('sales');
  expect(lines.join()).not.toContain('sesame');
});
