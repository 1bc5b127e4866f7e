import { writeFileSync } from 'node:fs';
import type { Program, Side } from '../sides.ts';
import { median } from '../statistics.ts';
import { measureAdmission } from './measure.ts';

/** What `npm run bench -- --admission N` was asked for. */
export interface AdmissionBench {
  /** The first is the one that the others are compared with. */
  readonly sides: readonly Side[];
  readonly creates: number;
  readonly repeats: number;
  readonly hardware: string;
  readonly json: string | undefined;
  readonly profileFolder: string | undefined;
}

/** Measures each side's webhook server, and returns the medians as a Markdown table. */
export async function benchAdmission(bench: AdmissionBench): Promise<string> {
  const { creates, repeats, hardware, json } = bench;
  const programs: Program[] = [];
  for (const side of bench.sides) {
    console.error(`Building ${side.name}`);
    const built = await side.build('admission', bench.profileFolder);
    if (typeof built === 'string') console.error(`Skipping ${side.name}: ${built}`);
    else programs.push({ ...built, side: side.name });
  }
  const facts: Record<string, string> = { Hardware: hardware };
  const runs: { side: string; figures: Record<string, number> }[] = [];
  for (let repeat = 1; repeat <= repeats; repeat++) {
    for (const program of repeat % 2 === 1 ? programs : programs.toReversed()) {
      console.error(`admission, ${program.side}, run ${repeat} of ${repeats}`);
      const { figures, kubernetes } = await measureAdmission(program, creates, `admission-${repeat}`);
      Object.assign(facts, { Kubernetes: kubernetes, [program.side]: program.version });
      runs.push({ side: program.side, figures });
      if (json) writeFileSync(json, `${JSON.stringify({ facts, creates, runs }, null, 2)}\n`);
    }
  }
  const sides = programs.map(({ side }) => side);
  const ratios = sides.slice(1).map((peer) => `${sides[0]} / ${peer}`);
  const header = [
    `admission, ${creates.toLocaleString('en')} creates (median of ${repeats})`,
    ...sides,
    ...ratios,
  ];
  const rows = Object.keys(runs[0]?.figures ?? {}).map((title) => {
    const [first = NaN, ...others] = sides.map((side) =>
      median(runs.filter((run) => run.side === side).map(({ figures }) => figures[title] ?? NaN)),
    );
    const values = [first, ...others].map((value) => value.toFixed(1));
    return [title, ...values, ...others.map((other) => (first / other).toFixed(2))];
  });
  const rule = header.map((_, column) => (column === 0 ? '---' : '--:'));
  const table = [header, rule, ...rows].map((cells) => `| ${cells.join(' | ')} |`);
  return [...table, '', ...Object.entries(facts).map(([name, text]) => `- ${name}: ${text}`)].join('\n');
}
