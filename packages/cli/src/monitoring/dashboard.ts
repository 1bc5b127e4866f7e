import type { InstallationTarget } from '@steersman/core';
import { queriesFor } from './queries.ts';

const DATASOURCE = { type: 'prometheus', uid: '${datasource}' };
/** Grafana's grid is 24 wide, so three panels make a row. */
const PANEL_SIZE = 8;

const { rate, p99, gauge } = queriesFor('job="$job",namespace="$namespace"');

/** Each panel draws one line for each value of the labels in `by`. */
const PANELS: [title: string, unit: string, by: string, query: (by: string) => string][] = [
  ['Runs', 'ops', 'controller, result', (by) => rate('controller_runtime_reconcile_total', by)],
  ['Time per run, p99', 's', 'controller', (by) => p99('controller_runtime_reconcile_time_seconds', by)],
  ['Primaries', 'short', 'controller, instance', (by) => gauge('sum', 'steersman_primaries', by)],
  ['Queue depth', 'short', 'controller', (by) => gauge('sum', 'workqueue_depth', by)],
  ['Time in the queue, p99', 's', 'controller', (by) => p99('workqueue_queue_duration_seconds', by)],
  ['Runs under way', 'short', 'controller', (by) => gauge('sum', 'controller_runtime_active_workers', by)],
  [
    'Operations on dependents',
    'ops',
    'controller, dependent, operation',
    (by) => rate('steersman_dependent_operations_total', by),
  ],
  [
    'Time per dependent, p99',
    's',
    'controller, dependent',
    (by) => p99('steersman_dependent_duration_seconds', by),
  ],
  [
    'Lease holders',
    'short',
    'name, instance',
    (by) => `${gauge('max', 'leader_election_master_status', by)} > 0`,
  ],
  ['Requests to the API server', 'reqps', 'method, code', (by) => rate('rest_client_requests_total', by)],
  ['Cached objects', 'short', 'resource', (by) => gauge('max', 'steersman_cache_objects', by)],
  ['Failing watches', 'short', 'resource', (by) => gauge('max', 'steersman_failing_watches', by)],
  ['Memory', 'bytes', 'instance', (by) => gauge('max', 'process_resident_memory_bytes', by)],
  ['CPU cores', 'short', 'instance', (by) => rate('process_cpu_seconds_total', by)],
  [
    'Event loop delay, p99',
    's',
    'instance',
    (by) => gauge('max', 'steersman_event_loop_delay_seconds', by, 'percentile="99"'),
  ],
  ['Webhook calls', 'reqps', 'webhook, code', (by) => rate('controller_runtime_webhook_requests_total', by)],
  [
    'Time per webhook call, p99',
    's',
    'webhook',
    (by) => p99('controller_runtime_webhook_latency_seconds', by),
  ],
  ['Failed webhook calls', 'reqps', 'webhook', (by) => rate('steersman_webhook_failures_total', by)],
];

/** A Grafana dashboard. It opens on this installation, and its variables choose any other. */
export function dashboardOf({ name, namespace }: InstallationTarget): object {
  const variable = (label: string, initial: string, selector: string): object => ({
    type: 'query',
    name: label,
    datasource: DATASOURCE,
    query: `label_values(steersman_event_loop_delay_seconds${selector}, ${label})`,
    current: { text: initial, value: initial },
    refresh: 2,
  });
  return {
    title: `${name} (${namespace})`,
    tags: ['steersman'],
    schemaVersion: 39,
    time: { from: 'now-3h', to: 'now' },
    templating: {
      list: [
        { type: 'datasource', name: 'datasource', query: 'prometheus' },
        variable('job', name, ''),
        variable('namespace', namespace, '{job="$job"}'),
      ],
    },
    panels: PANELS.map(([title, unit, by, query], index) => ({
      id: index + 1,
      type: 'timeseries',
      title,
      datasource: DATASOURCE,
      gridPos: {
        x: (index % 3) * PANEL_SIZE,
        y: Math.floor(index / 3) * PANEL_SIZE,
        w: PANEL_SIZE,
        h: PANEL_SIZE,
      },
      fieldConfig: { defaults: { unit, min: 0 }, overrides: [] },
      targets: [{ refId: 'A', expr: query(by), legendFormat: by.replace(/(\w+),?/g, '{{$1}}') }],
    })),
  };
}
