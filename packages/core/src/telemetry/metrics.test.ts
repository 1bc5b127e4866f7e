import { expect, it } from '@jest/globals';
import { collectDefaultMetrics } from 'prom-client';
import { ConfigMap } from '../resource/kinds.ts';
import { Operator } from '../manager/operator.ts';

it('keeps no series of a controller whose registration failed', async () => {
  const operator = new Operator({ logLevel: 'silent' });
  const register = (name: string) =>
    operator.register(
      { reconcile() {}, cleanup() {} },
      { resource: ConfigMap, name, finalizerName: 'example.com/same' },
    );
  register('accepted');
  expect(() => register('refused')).toThrow('would share the finalizer');
  const text = await operator.metricsRegistry?.metrics();
  expect(text).toContain('controller="accepted"');
  expect(text).not.toContain('controller="refused"');
});

it("starts a controller's counters and histograms at 0", async () => {
  const operator = new Operator({ logLevel: 'silent' });
  operator.register({ reconcile() {} }, { resource: ConfigMap, name: 'pages' });
  const text = await operator.metricsRegistry?.metrics();
  expect(text).toContain('controller_runtime_reconcile_total{controller="pages",result="error"} 0\n');
  expect(text).toContain('controller_runtime_reconcile_time_seconds_count{controller="pages"} 0\n');
});

it('run() keeps the default metrics that the user has registered', async () => {
  const operator = new Operator({
    kubeConfig: '/no/kubeconfig',
    port: false,
    explainPort: false,
    logLevel: 'silent',
  });
  operator.register({ reconcile() {} }, { resource: ConfigMap, name: 'pages' });
  collectDefaultMetrics({ register: operator.metricsRegistry, labels: { team: 'web' } });
  const handlers = process.listenerCount('SIGTERM');
  await expect(operator.run()).rejects.toThrow('/no/kubeconfig');
  expect(process.listenerCount('SIGTERM')).toBe(handlers);
  const text = await operator.metricsRegistry?.metrics();
  expect(text).toContain('process_cpu_seconds_total{team="web"}');
  expect(text).toContain('nodejs_eventloop_lag_p99_seconds{team="web"}');
  expect(text).toContain('steersman_event_loop_delay_seconds{');
});
