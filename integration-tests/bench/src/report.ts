import type { Figures } from './phases.ts';
import { median } from './statistics.ts';

/** One side's run on one fresh control plane. */
export interface Run {
  readonly scenario: string;
  readonly sites: number;
  readonly side: string;
  readonly figures: Figures;
}

/** Everything that one invocation measured. */
export interface Results {
  readonly hardware: string;
  /** Of Kubernetes and each side, and any variable that tunes a runtime. */
  readonly versions: Readonly<Record<string, string>>;
  readonly runs: readonly Run[];
}

const rows: Record<keyof Figures, [title: string, decimals: number]> = {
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
  const body = Object.entries(rows).map(([figure, [name, decimals]]) => {
    const of = (side: string): number =>
      median(runs.filter((run) => run.side === side).map((run) => run.figures[figure as keyof Figures]));
    const ratio = (peer: string): string => show(of(baseline) / of(peer), 2);
    return [name, ...sides.map((side) => show(of(side), decimals)), ...peers.map(ratio)];
  });
  const rule = header.map((_, column) => (column === 0 ? '---' : '--:'));
  return [header, rule, ...body].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

const show = (value: number, decimals: number): string =>
  Number.isFinite(value) ? value.toFixed(decimals) : 'n/a';
