import { expect, it } from '@jest/globals';
import { ShardMap } from './shard-map.ts';

it('keeps the shards and labels that clusters have stored', () => {
  const shards = new ShardMap('sites.example.com', 12);
  expect(['default/shop', 'team-a/blog', 'cluster-wide'].map((key) => shards.valueFor(key))).toEqual([
    '6-of-12',
    '11-of-12',
    '8-of-12',
  ]);
  expect(shards.label).toBe('shard.steersman.dev/sites.example.com');
  expect(shards.whole.labelsFor('default/shop')).toEqual({
    'owner-shard.steersman.dev/sites.example.com': '6-of-12',
  });
});

it('spreads similar names evenly', () => {
  const shards = new ShardMap('sites', 8);
  const all = Array.from({ length: 8000 }, (_, index) => shards.shardOf(`default/site-${index}`));
  const sizes = Array.from({ length: 8 }, (_, shard) => all.filter((found) => found === shard).length);
  expect(Math.min(...sizes)).toBeGreaterThan(900);
  expect(Math.max(...sizes)).toBeLessThan(1100);
});
