import type { Figures } from './phases.ts';
import { median } from './statistics.ts';

/** One side's run on one fresh control plane. */
export interface Run {
  readonly scenario: string;
  readonly sites: number;
  readonly side: string;
  /** A side lacks those that do not apply to it. */
  readonly figures: Partial<Figures>;
}

/** Everything that one invocation measured. */
export interface Results {
  readonly hardware: string;
  /** Of Kubernetes and each side, and any variable that tunes a runtime. */
  readonly versions: Readonly<Record<string, string>>;
  readonly runs: readonly Run[];
}

type Total = Exclude<keyof Figures, `${string}Processes`>;

const rows: Record<Total, [title: string, decimals: number]> = {
  convergeSeconds: ['Converge: wall s', 1],
  convergeCpuSeconds: ['Converge: CPU s', 2],
  convergePeakMegabytes: ['Converge: peak MB', 0],
  convergeWritesPerSite: ['Converge: writes per Site', 3],
  convergeReadsPerSite: ['Converge: GETs per Site', 3],
  convergeReconcilesPerSite: ['Converge: reconciles per Site', 3],
  editMedianMilliseconds: ['Edit: median ms', 1],
  editP99Milliseconds: ['Edit: p99 ms', 1],
  repairMedianMilliseconds: ['Repair: median ms', 1],
  restartSeconds: ['Restart: s until the edit is observed', 2],
  restartCpuSeconds: ['Restart: CPU s', 2],
  restartPeakMegabytes: ['Restart: peak MB', 0],
  restartWrites: ['Restart: writes', 0],
};

/** A table of medians for each scenario and size, with the ratio of `baseline` to each other side. */
export function toMarkdown({ hardware, versions, runs }: Results, baseline: string): string {
  const title = (run: Run): string => `${run.scenario}, ${run.sites.toLocaleString('en')} Sites`;
  const tables = [...new Set(runs.map(title))].map((heading) =>
    table(
      heading,
      runs.filter((run) => title(run) === heading),
      baseline,
    ),
  );
  const facts = Object.entries({ ...versions, Hardware: hardware }).map(
    ([name, text]) => `- ${name}: ${text}`,
  );
  return [...tables, facts.join('\n')].join('\n\n');
}

function table(heading: string, runs: readonly Run[], baseline: string): string {
  const sides = [...new Set(runs.map((run) => run.side))];
  const peers = sides.includes(baseline) ? sides.filter((side) => side !== baseline) : [];
  const header = [
    `${heading} (median of ${runs.filter((run) => run.side === sides[0]).length})`,
    ...sides,
    ...peers.map((peer) => `${baseline} / ${peer}`),
  ];
  const totals = Object.entries(rows).map(([figure, [name, decimals]]): Row => [
    name,
    decimals,
    (figures) => figures[figure as Total],
  ]);
  const body = [...totals, ...processRows(runs)].map(([name, decimals, read]) => {
    const of = (side: string): number =>
      median(runs.filter((run) => run.side === side).map((run) => read(run.figures) ?? NaN));
    const ratio = (peer: string): string => show(of(baseline) / of(peer), 2);
    return [name, ...sides.map((side) => show(of(side), decimals)), ...peers.map(ratio)];
  });
  const rule = header.map((_, column) => (column === 0 ? '---' : '--:'));
  return [header, rule, ...body].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

type Row = [title: string, decimals: number, read: (figures: Run['figures']) => number | undefined];

/** If a side has several processes: each one's part, beside the only process of the other sides. */
function processRows(runs: readonly Run[]): Row[] {
  const count = Math.max(...runs.map(({ figures }) => figures.convergeProcesses?.length ?? 1));
  const phases = [
    ['Converge', 'convergeProcesses'],
    ['Restart', 'restartProcesses'],
  ] as const;
  return phases.flatMap(([phase, list]) =>
    Array.from({ length: count > 1 ? count : 0 }, (_, index): Row[] => {
      const usageIn = (figures: Run['figures']) => figures[list]?.[index] ?? figures[list]?.[0];
      return [
        [`${phase}, process ${index + 1}: CPU s`, 2, (figures) => usageIn(figures)?.cpuSeconds],
        [`${phase}, process ${index + 1}: peak MB`, 0, (figures) => usageIn(figures)?.peakMegabytes],
      ];
    }).flat(),
  );
}

const show = (value: number, decimals: number): string =>
  Number.isFinite(value) ? value.toFixed(decimals) : 'n/a';
