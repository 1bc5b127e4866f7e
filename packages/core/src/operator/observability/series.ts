import type { Metric, Registry } from 'prom-client';

type Labels = Readonly<Record<string, string | number>>;

interface Sample {
  readonly metricName?: string;
  readonly labels: Labels;
  readonly value: number;
}

interface Series {
  samples(name: string, labels: Labels): Sample[];
  reset(): void;
}

/** One series of a counter. */
export class Count implements Series {
  #value = 0;

  add(amount = 1): void {
    this.#value += amount;
  }

  samples(_: string, labels: Labels): Sample[] {
    return [{ labels, value: this.#value }];
  }

  reset(): void {
    this.#value = 0;
  }
}

/** One series of a histogram of times. */
export class Durations implements Series {
  /** Upper bounds in seconds, rising. */
  readonly #bounds: readonly number[];
  /** For each bound, and then for all that is above the last. Not cumulative. */
  readonly #counts: Float64Array;
  #seconds = 0;

  constructor(bounds: readonly number[]) {
    this.#bounds = bounds;
    this.#counts = new Float64Array(bounds.length + 1);
  }

  add(milliseconds: number): void {
    const seconds = milliseconds / 1000;
    let bucket = 0;
    while (bucket < this.#bounds.length && seconds > (this.#bounds[bucket] as number)) bucket++;
    (this.#counts[bucket] as number)++;
    this.#seconds += seconds;
  }

  samples(name: string, labels: Labels): Sample[] {
    let total = 0;
    const buckets = Array.from(this.#counts, (count, bucket) => ({
      metricName: `${name}_bucket`,
      labels: { le: this.#bounds[bucket] ?? '+Inf', ...labels },
      value: (total += count),
    }));
    return [
      ...buckets,
      { metricName: `${name}_sum`, labels, value: this.#seconds },
      { metricName: `${name}_count`, labels, value: total },
    ];
  }

  reset(): void {
    this.#counts.fill(0);
    this.#seconds = 0;
  }
}

/**
 * A metric whose series can be looked up once and then kept. prom-client's own sort and join their labels on every
 * update, and a run makes several.
 */
export class Family<Label extends string, S extends Series> {
  readonly name: string;
  readonly help: string;
  readonly type: 'counter' | 'histogram';
  readonly #create: () => S;
  readonly #series = new Map<string, { labels: Labels; series: S }>();

  constructor(
    registry: Registry,
    name: string,
    help: string,
    type: 'counter' | 'histogram',
    create: () => S,
  ) {
    this.name = name;
    this.help = help;
    this.type = type;
    this.#create = create;
    registry.registerMetric(this as unknown as Metric);
  }

  /** The series with these labels, which starts at 0. */
  of(labels: Readonly<Record<Label, string | number>>): S {
    const key = JSON.stringify(labels, Object.keys(labels).toSorted());
    let known = this.#series.get(key);
    if (!known) this.#series.set(key, (known = { labels, series: this.#create() }));
    return known.series;
  }

  /** Called by the registry. */
  get(): object {
    const { name, help, type } = this;
    const values = [...this.#series.values()].flatMap(({ labels, series }) => series.samples(name, labels));
    return { name, help, type, aggregator: 'sum', values };
  }

  /** Called by the registry. */
  reset(): void {
    for (const { series } of this.#series.values()) series.reset();
  }
}
