import { writeFileSync } from 'node:fs';
import type { Program, Side } from './sides.ts';
import { median } from './statistics.ts';

/** One side's run: its figures by their titles, and the API server's version. */
export interface Measurement {
  readonly figures: Record<string, number>;
  readonly kubernetes: string;
}

/** A job that several sides do in turn. */
export interface Comparison {
  readonly title: string;
  /** The first is the one that the others are compared with. */
  readonly programs: readonly Program[];
  readonly measure: (program: Program, label: string) => Promise<Measurement>;
  readonly repeats: number;
  readonly hardware: string;
  readonly json: string | undefined;
}

/** Builds each side's operator for the job, and leaves out the sides whose tools this machine lacks. */
export async function buildSides(
  sides: readonly Side[],
  job: string,
  profileFolder: string | undefined,
): Promise<Program[]> {
  const programs: Program[] = [];
  for (const side of sides) {
    console.error(`Building ${side.name}`);
    const built = await side.build(job, profileFolder);
    if (typeof built === 'string') console.error(`Skipping ${side.name}: ${built}`);
    else programs.push({ ...built, side: side.name });
  }
  return programs;
}

/** Measures the sides in alternating order, and returns the medians as a Markdown table. */
export async function compare(comparison: Comparison): Promise<string> {
  const { title, programs, measure, repeats, hardware, json } = comparison;
  const facts: Record<string, string> = { Hardware: hardware };
  const runs: { side: string; figures: Record<string, number> }[] = [];
  for (let repeat = 1; repeat <= repeats; repeat++) {
    for (const program of repeat % 2 === 1 ? programs : programs.toReversed()) {
      console.error(`${title}, ${program.side}, run ${repeat} of ${repeats}`);
      const { figures, kubernetes } = await measure(program, `run-${repeat}`);
      Object.assign(facts, { Kubernetes: kubernetes, [program.side]: program.version });
      runs.push({ side: program.side, figures });
      if (json) writeFileSync(json, `${JSON.stringify({ title, facts, runs }, null, 2)}\n`);
    }
  }
  const sides = programs.map(({ side }) => side);
  const ratios = sides.slice(1).map((peer) => `${sides[0]} / ${peer}`);
  const header = [`${title} (median of ${repeats})`, ...sides, ...ratios];
  const rows = Object.keys(runs[0]?.figures ?? {}).map((row) => {
    const [first = NaN, ...others] = sides.map((side) =>
      median(runs.filter((run) => run.side === side).map(({ figures }) => figures[row] ?? NaN)),
    );
    const values = [first, ...others].map((value) => value.toFixed(value < 10 ? 2 : 0));
    return [row, ...values, ...others.map((other) => (first / other).toFixed(2))];
  });
  const rule = header.map((_, column) => (column === 0 ? '---' : '--:'));
  const table = [header, rule, ...rows].map((cells) => `| ${cells.join(' | ')} |`);
  return [...table, '', ...Object.entries(facts).map(([name, text]) => `- ${name}: ${text}`)].join('\n');
}
