import type { InstallationTarget } from '@steersman/core';
import { queriesFor } from './queries.ts';

/** A Prometheus rule file for one installation, whose scrape job has the operator's name. */
export function alertRulesOf({ name, namespace }: InstallationTarget): object {
  const { series, rate, share, p99, gauge } = queriesFor(`job="${name}",namespace="${namespace}"`);
  const rules = [
    {
      alert: 'OperatorDown',
      expr: `absent(${series('up')} == 1)`,
      for: '10m',
      severity: 'critical',
      summary: 'No replica can be scraped.',
      description: 'Look at the pods, and at the target in Prometheus.',
    },
    {
      alert: 'OperatorHasNoLeader',
      expr: `${gauge('max', 'leader_election_master_status', 'name')} == 0`,
      for: '5m',
      severity: 'critical',
      summary: 'No replica holds the Lease {{ $labels.name }}, so its resources are not reconciled.',
      description: "Look at the pods' /readyz, and at the Lease's holder.",
    },
    {
      alert: 'OperatorWatchFailing',
      expr: `${gauge('max', 'steersman_failing_watches', 'resource')} > 0`,
      for: '10m',
      severity: 'warning',
      summary: 'The watch of {{ $labels.resource }} cannot be opened, so changes are not seen.',
      description: 'The log gives the reason, which is mostly a missing permission or CRD.',
    },
    {
      alert: 'OperatorReconcileErrors',
      expr: `${share('controller_runtime_reconcile_total', 'controller', 'result="error"')} > 0.1`,
      for: '15m',
      severity: 'warning',
      summary: 'More than 10% of the runs of {{ $labels.controller }} fail.',
      description: 'The Events with the reason ReconcileFailed or CleanupFailed name the resources.',
    },
    {
      alert: 'OperatorReconcileTimeouts',
      expr: `${rate('controller_runtime_reconcile_timeouts_total', 'controller')} > 0`,
      severity: 'warning',
      summary: 'A run of {{ $labels.controller }} has reached its timeout.',
      description: 'The Event with the reason ReconcileTimedOut names the resource.',
    },
    {
      alert: 'OperatorQueueSlow',
      expr: `${p99('workqueue_queue_duration_seconds', 'controller')} > 30`,
      for: '15m',
      severity: 'warning',
      summary: 'Runs of {{ $labels.controller }} wait more than 30 seconds for a worker.',
      description: 'Raise the option "concurrency", or divide the work into shards.',
    },
    {
      alert: 'OperatorApiErrors',
      expr: `${share('rest_client_requests_total', 'host', 'code=~"429|5..|<error>"')} > 0.05`,
      for: '15m',
      severity: 'warning',
      summary: 'More than 5% of the requests to {{ $labels.host }} are throttled, fail or get no answer.',
      description: "Look at the API server's health, and at its priority levels.",
    },
    {
      alert: 'OperatorEventLoopBlocked',
      expr: `${gauge('max', 'steersman_event_loop_delay_seconds', 'instance', 'percentile="99"')} > 1`,
      for: '10m',
      severity: 'warning',
      summary: 'Timers in {{ $labels.instance }} fire more than a second late, which can cost it its Lease.',
      description: 'Look for a CPU limit, or for long synchronous work in a reconciler.',
    },
    {
      alert: 'OperatorWebhookErrors',
      expr: `${share('controller_runtime_webhook_requests_total', 'webhook', 'code!="200"')} > 0.05`,
      for: '10m',
      severity: 'warning',
      summary: 'More than 5% of the calls of {{ $labels.webhook }} get no verdict.',
      description: "Look at the operator's log, and at the API server's.",
    },
    {
      alert: 'OperatorWebhookFailures',
      expr: `${rate('steersman_webhook_failures_total', 'webhook')} > 0`,
      for: '10m',
      severity: 'warning',
      summary: 'The code behind {{ $labels.webhook }} keeps throwing or timing out, so requests are refused.',
      description: "The operator's log has the error.",
    },
    {
      alert: 'OperatorWebhookSlow',
      expr: `${p99('controller_runtime_webhook_latency_seconds', 'webhook')} > 1`,
      for: '15m',
      severity: 'warning',
      summary:
        'Calls of {{ $labels.webhook }} take more than a second, and hold up the writes that they check.',
      description: 'Look at what its handler waits for.',
    },
  ].map(({ severity, summary, description, ...rule }) => ({
    ...rule,
    // The sums drop these labels, which Alertmanager routes by.
    labels: { severity, job: name, namespace },
    annotations: { summary, description },
  }));
  return { groups: [{ name, rules }] };
}
