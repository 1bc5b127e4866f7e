import { expect, it } from '@jest/globals';
import { ConfigMap } from '../../resource/kinds.ts';
import { Operator } from '../operator.ts';

it('keeps no series of a controller whose registration failed', async () => {
  const operator = new Operator({ logLevel: 'silent' });
  const register = (name: string) =>
    operator.register(
      { reconcile() {}, cleanup() {} },
      { resource: ConfigMap, name, finalizerName: 'example.com/same' },
    );
  register('accepted');
  expect(() => register('refused')).toThrow('would share the finalizer');
  const text = await operator.metricsRegistry?.metrics();
  expect(text).toContain('controller="accepted"');
  expect(text).not.toContain('controller="refused"');
});
