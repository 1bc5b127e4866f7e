/** One series in Prometheus' text format. */
interface Sample {
  readonly labels: Readonly<Record<string, string | undefined>>;
  readonly value: number;
}

/** Requests that the API server has answered, failed ones included. */
export interface RequestCounts {
  readonly writes: number;
  /** GETs of single objects. */
  readonly reads: number;
}

const WRITE_VERBS = new Set(['POST', 'PUT', 'PATCH', 'APPLY', 'DELETE', 'DELETECOLLECTION']);
/** The control plane's own traffic, such as its Lease, is on other resources. */
const COUNTED_RESOURCES = new Set(['sites', 'configmaps', 'secrets', 'deployments', 'services', 'events']);

/** Counts requests from the API server's `/metrics`. */
export function requestCounts(page: string): RequestCounts {
  const counted = samples(page, 'apiserver_request_total').filter(({ labels }) =>
    COUNTED_RESOURCES.has(labels['resource'] ?? ''),
  );
  return {
    writes: sum(counted.filter(({ labels }) => WRITE_VERBS.has(labels['verb'] ?? ''))),
    reads: sum(counted.filter(({ labels }) => labels['verb'] === 'GET')),
  };
}

/** Counts reconciles, whatever their result, from an operator's `/metrics`. */
export function reconcileCount(page: string): number {
  return sum(samples(page, 'controller_runtime_reconcile_total'));
}

/** Reads a process's own CPU time from its `/metrics`. */
export function cpuSeconds(page: string): number {
  return sum(samples(page, 'process_cpu_seconds_total'));
}

function samples(page: string, metric: string): Sample[] {
  const found = [...page.matchAll(new RegExp(`^${metric}(?:\\{(.*)\\})? (\\S+)`, 'gm'))];
  if (found.length === 0) throw new Error(`/metrics has no ${metric}.`);
  return found.map(([, labels = '', value]) => ({
    labels: Object.fromEntries(
      [...labels.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)].map(([, key, text]) => [key, text]),
    ),
    value: Number(value),
  }));
}

const sum = (series: readonly Sample[]): number => series.reduce((total, { value }) => total + value, 0);
