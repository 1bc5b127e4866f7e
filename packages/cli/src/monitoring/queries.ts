/** The PromQL that the alerts and the dashboard share. `scope` holds the label matchers that choose one installation. */
export function queriesFor(scope: string) {
  const series = (metric: string, matcher?: string): string =>
    `${metric}{${scope}${matcher ? `,${matcher}` : ''}}`;
  const rate = (metric: string, by: string, matcher?: string): string =>
    `sum by (${by}) (rate(${series(metric, matcher)}[5m]))`;
  return {
    series,
    /** A counter's increase per second, for each value of the labels in `by`. */
    rate,
    /** The part of a counter's increase that has the labels in `matcher`, from 0 to 1. */
    share: (metric: string, by: string, matcher: string): string =>
      `${rate(metric, by, matcher)} / ${rate(metric, by)}`,
    /** The 99th percentile of a histogram. */
    p99: (metric: string, by: string): string =>
      `histogram_quantile(0.99, ${rate(`${metric}_bucket`, `${by}, le`)})`,
    /** A gauge, added up or at its greatest over the replicas. */
    gauge: (operation: 'sum' | 'max', metric: string, by: string, matcher?: string): string =>
      `${operation} by (${by}) (${series(metric, matcher)})`,
  };
}
