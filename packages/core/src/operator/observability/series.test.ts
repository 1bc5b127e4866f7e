import { expect, test } from '@jest/globals';
import { Counter, Histogram, Registry } from 'prom-client';
import { Count, Durations, Family } from './series.ts';

test("is exposed exactly as prom-client's own metrics are", async () => {
  const [ours, theirs] = [new Registry(), new Registry()];
  const buckets = [0.001, 0.5, 2];
  const labelNames = ['a', 'b'];
  const counts = new Family(ours, 'runs_total', 'Runs.', 'counter', () => new Count());
  const times = new Family(ours, 'run_seconds', 'Time.', 'histogram', () => new Durations(buckets));
  const counter = new Counter({ name: 'runs_total', help: 'Runs.', labelNames, registers: [theirs] });
  const histogram = new Histogram({
    name: 'run_seconds',
    help: 'Time.',
    labelNames,
    buckets,
    registers: [theirs],
  });
  for (const [turn, milliseconds] of [0, 1, 1.5, 500, 2000, 2001, 1e6].entries()) {
    const labels = [
      { a: 'x', b: 1 },
      { b: 1, a: 'x' },
      { a: '"\\\n', b: 2 },
    ][turn % 3];
    counts.of(labels).add(turn);
    counter.inc(labels, turn);
    times.of(labels).add(milliseconds);
    histogram.observe(labels, milliseconds / 1000);
  }
  expect(await ours.metrics()).toBe(await theirs.metrics());

  ours.resetMetrics();
  const values = (await ours.getMetricsAsJSON()).flatMap((metric) => metric.values.map(({ value }) => value));
  expect(new Set(values)).toEqual(new Set([0]));
});
