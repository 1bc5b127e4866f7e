import { expect, it } from '@jest/globals';
import { excessesOf, toFeatureTable, type Measurement } from './table.ts';

const measured = (size: number, cpuMilliseconds: number, rest?: Partial<Measurement>): Measurement => ({
  feature: 'bulk',
  phase: 'create',
  size,
  of: 'objects',
  unit: 'object',
  units: size,
  wallMilliseconds: 2 * size,
  cpuMilliseconds,
  peakMegabytes: 100,
  requests: size,
  ...rest,
});

it('sets both sizes of a phase side by side, and leaves out a phase that has only one', () => {
  const all = [measured(100, 50), measured(100, 1, { phase: 'prune' }), measured(1000, 400)];
  expect(toFeatureTable(all).split('\n').slice(2)).toEqual([
    '| bulk: create | 100 / 1,000 objects | 200 / 2,000 | 50 / 400 | 500 / 400 | object | 0.80 | 100 / 100 | 100 / 1,000 |',
  ]);
});

it('names a cost that grows faster than the job, and memory that should have stayed flat', () => {
  const small = measured(100, 50, { retainedMegabytes: 20 });
  expect(excessesOf([small, measured(1000, 550, { retainedMegabytes: 21 })])).toEqual([]);
  expect(excessesOf([small, measured(1000, 1000, { retainedMegabytes: 30 })])).toEqual([
    'bulk: create: CPU per object is 2.00 times that at the small size.',
    'bulk: create: retained memory is 1.50 times that at the small size.',
  ]);
});
