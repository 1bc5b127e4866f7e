import { expect, it } from '@jest/globals';
import { toMarkdown } from './report.ts';

const runs = (side: string, sites: number, seconds: number[]) =>
  seconds.map((convergeCpuSeconds) => ({
    scenario: 'site',
    sites,
    side,
    figures: { convergeCpuSeconds },
  }));

it('shows medians for each size, and the ratio of ours to each peer', () => {
  const all = [
    ...runs('ours', 100, [9, 2, 30]),
    ...runs('peer', 100, [18, 100, 3]),
    ...runs('ours', 2000, [1, 2]),
  ];
  const text = toMarkdown({ hardware: '2 cores', versions: { peer: 'v1' }, runs: all }, 'ours');
  expect(text.split('\n').filter((line) => /Sites|Converge: CPU|^- /.test(line))).toEqual([
    '| site, 100 Sites (median of 3) | ours | peer | ours / peer |',
    '| Converge: CPU s | 9.00 | 18.00 | 0.50 |',
    '| site, 2,000 Sites (median of 2) | ours |',
    '| Converge: CPU s | 1.50 |',
    '- peer: v1',
    '- Hardware: 2 cores',
  ]);
});

it('sets each of several processes beside the single one', () => {
  const run = (side: string, seconds: number[]) => {
    const each = seconds.map((cpuSeconds) => ({ cpuSeconds, peakMegabytes: 1, reconciles: 1 }));
    const figures = { convergeProcesses: each, restartProcesses: each };
    return { scenario: 'sharding', sites: 100, side, figures };
  };
  const text = toMarkdown(
    { hardware: '', versions: {}, runs: [run('ours', [6]), run('two', [4, 3])] },
    'ours',
  );
  expect(text.split('\n').filter((line) => /Converge, process.*CPU/.test(line))).toEqual([
    '| Converge, process 1: CPU s | 6.00 | 4.00 | 1.50 |',
    '| Converge, process 2: CPU s | 6.00 | 3.00 | 2.00 |',
  ]);
});
