/** One phase of one feature, at one size. */
export interface Measurement {
  readonly feature: string;
  readonly phase: string;
  readonly size: number;
  /** What the size counts. */
  readonly of: string;
  readonly unit: string;
  readonly units: number;
  readonly wallMilliseconds: number;
  readonly cpuMilliseconds: number;
  /** Since the process began. Absent, like `requests`, where no operator runs. */
  readonly peakMegabytes?: number;
  readonly requests?: number;
  /** What a full garbage collection leaves. Present where it must not grow with the size. */
  readonly retainedMegabytes?: number | undefined;
}

type Pair = [small: Measurement, large: Measurement];

/** "No faster than the job" and "does not move", with room for the noise of a single run. */
const MOST_COST_GROWTH = 1.5;
const MOST_MEMORY_GROWTH = 1.1;

const costOf = ({ cpuMilliseconds, units }: Measurement): number => (cpuMilliseconds * 1000) / units;
const growthOf = ([small, large]: Pair): number => costOf(large) / costOf(small);
const titleOf = ({ feature, phase }: Measurement): string => `${feature}: ${phase}`;

function pairsOf(measurements: readonly Measurement[]): Pair[] {
  return [...new Set(measurements.map(titleOf))]
    .map((title) => measurements.filter((one) => titleOf(one) === title))
    .filter((both): both is Pair => both.length === 2);
}

/** A Markdown row for each phase, with the figures of the small and the large size side by side. */
export function toFeatureTable(measurements: readonly Measurement[]): string {
  const header = [
    'Feature',
    'Sizes',
    'Wall ms',
    'CPU ms',
    'CPU µs per unit',
    'Unit',
    'Growth per unit',
    'Peak MB',
    'Requests',
  ];
  const rows = pairsOf(measurements).map((pair) => {
    const both = (read: (one: Measurement) => number | undefined): string =>
      pair.map((one) => read(one)?.toLocaleString('en', { maximumFractionDigits: 0 }) ?? 'n/a').join(' / ');
    return [
      titleOf(pair[0]),
      `${both(({ size }) => size)} ${pair[0].of}`,
      both(({ wallMilliseconds }) => wallMilliseconds),
      both(({ cpuMilliseconds }) => cpuMilliseconds),
      both(costOf),
      pair[0].unit,
      growthOf(pair).toFixed(2),
      both(({ peakMegabytes }) => peakMegabytes) +
        (pair[0].retainedMegabytes
          ? ` (retained: ${both(({ retainedMegabytes }) => retainedMegabytes)})`
          : ''),
      both(({ requests }) => requests),
    ];
  });
  const rule = header.map((title) => (['Feature', 'Sizes', 'Unit'].includes(title) ? '---' : '--:'));
  return [header, rule, ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

/** A sentence for each phase whose cost has grown faster than its job. */
export function excessesOf(measurements: readonly Measurement[]): string[] {
  return pairsOf(measurements).flatMap((pair) => {
    const [small, large] = pair;
    const memory = (large.retainedMegabytes ?? 1) / (small.retainedMegabytes ?? 1);
    const limits = [
      [`CPU per ${large.unit}`, growthOf(pair), MOST_COST_GROWTH],
      ['retained memory', memory, MOST_MEMORY_GROWTH],
    ] as const;
    return limits
      .filter(([, growth, most]) => !(growth <= most))
      .map(
        ([what, growth]) =>
          `${titleOf(large)}: ${what} is ${growth.toFixed(2)} times that at the small size.`,
      );
  });
}
