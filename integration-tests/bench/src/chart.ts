// Prints the tables of saved results, or with --svg, a chart: node dist/chart.js [--svg SITES] FILE...
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import type { Figures } from './phases.ts';
import { toMarkdown, type Results, type Run } from './report.ts';
import { median } from './statistics.ts';

const OURS = 'steersman';
const PANELS: [title: string, read: (figures: Figures) => number, decimals: number][] = [
  ['CPU to converge, s', (figures) => figures.convergeCpuSeconds, 1],
  ['CPU to restart, s', (figures) => figures.restartCpuSeconds, 1],
  ['Peak memory, MB', (figures) => Math.max(figures.convergePeakMegabytes, figures.restartPeakMegabytes), 0],
];
const LABELS = 160;
const PANEL = 230;
const LONGEST_BAR = 170;
const ROW = 26;

/** One row for each side, and one panel for each measure. */
function toSvg(runs: readonly Run[]): string {
  const sides = [...new Set(runs.map(({ side }) => side))];
  const [width, height] = [LABELS + PANEL * PANELS.length, ROW * (sides.length + 1) + 16];
  const top = (row: number): number => ROW * (row + 1) + 8;
  const text = (x: number, y: number, content: string, more = ''): string =>
    `<text x="${x}" y="${y}"${more}>${content}</text>`;
  const panels = PANELS.flatMap(([title, read, decimals], panel) => {
    const left = LABELS + PANEL * panel;
    const values = sides.map((side) =>
      median(runs.filter((run) => run.side === side).map(({ figures }) => read(figures as Figures))),
    );
    const bars = values.flatMap((value, row) => {
      const length = Math.round((LONGEST_BAR * value) / Math.max(...values));
      const fill = sides[row]?.startsWith(OURS) ? '#1f6feb' : '#9aa4af';
      return [
        `<rect x="${left}" y="${top(row)}" width="${length}" height="18" fill="${fill}"/>`,
        text(left + length + 6, top(row) + 14, value.toFixed(decimals)),
      ];
    });
    return [text(left, 22, title, ' font-weight="bold"'), ...bars];
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="sans-serif" font-size="13">`,
    `<rect width="${width}" height="${height}" fill="white"/>`,
    ...sides.map((side, row) => text(LABELS - 10, top(row) + 14, side, ' text-anchor="end"')),
    ...panels,
    '</svg>',
  ].join('\n');
}

const { values, positionals } = parseArgs({ options: { svg: { type: 'string' } }, allowPositionals: true });
const files = positionals.map((file) => JSON.parse(readFileSync(file, 'utf8')) as Results);
const runs = files.flatMap((results) => results.runs);
const chosen = runs.filter(
  ({ scenario, sites, figures }) =>
    !values.svg || (scenario === 'site' && sites === Number(values.svg) && figures.convergeCpuSeconds),
);
if (!files[0] || chosen.length === 0)
  throw new Error('Name files of `npm run bench -- --json FILE` that hold runs of that size.');
const versions = Object.fromEntries(files.flatMap((results) => Object.entries(results.versions)));
console.log(values.svg ? toSvg(chosen) : toMarkdown({ hardware: files[0].hardware, versions, runs }, OURS));
