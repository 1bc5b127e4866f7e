import { once } from 'node:events';
import { createServer, get as httpGet } from 'node:http';
import type { AddressInfo } from 'node:net';
import { inspect } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import { context as otelContext, propagation, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import {
  DeleteControl,
  KubernetesDependentResource,
  TerminalError,
  untypedResource,
  UpdateControl,
  type Context,
} from '@steersman/core';
import { ConfigMap, Secret } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { systemClock } from '../../packages/core/src/util/clock.ts';
import { managerOf } from '../support/manager.fixture.ts';
import { CONTROLLER, gate, Job, parseMetrics, useProduction } from './production.fixture.ts';

const { env, define, start, serve, create, edit, done } = useProduction();

const Event = untypedResource({ apiVersion: 'events.k8s.io/v1', kind: 'Event', scope: 'Namespaced' });
const storedEvents = async () => (await env.client.list(Event)) as Record<string, any>[];
const page = new KubernetesDependentResource(ConfigMap, {
  name: 'page',
  desired: (job: Job) => ({ data: { text: job.spec.text, same: 'same' } }),
});
const withPage = { controller: { workflow: { dependents: [page] } } };
const OF = `controller="${CONTROLLER}"`;
const fail = (message: string): never => {
  throw new Error(message);
};

function recordSpans() {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  env.defer(() => [trace, otelContext, propagation].forEach((api) => api.disable()));
  return () => exporter.getFinishedSpans();
}

describe('probes', () => {
  it('are unready until the caches are filled and while a watch fails, which is no reason for a restart', async () => {
    const proxy = await env.startProxy();
    const hold = proxy.hold({ verb: 'list' });
    const { get, events } = await serve({ ...withPage, kubeConfig: proxy.kubeConfig });
    expect(await get('/readyz')).toEqual({ status: 503, body: 'The operator is starting.\n' });
    expect((await get('/healthz')).status).toBe(200);
    hold.release();
    await eventually(async () => expect(await get('/readyz')).toEqual({ status: 200, body: 'ok\n' }));

    const refusal = proxy.respond({ resource: ConfigMap }, { status: 503 });
    proxy.endWatches({ resource: ConfigMap });
    await eventually(async () =>
      expect(await get('/readyz')).toEqual({
        status: 503,
        body: expect.stringMatching(`^${CONTROLLER}/page: .*configmaps`),
      }),
    );
    expect((await get('/healthz')).status).toBe(200);
    const metrics = parseMetrics((await get('/metrics')).body);
    expect(metrics[`steersman_failing_watches{resource="${ConfigMap.id}"}`]).toBe(1);
    expect(metrics[`steersman_watch_restarts_total{resource="${ConfigMap.id}",reason="ended"}`]).toBe(1);
    expect(events).toContainEqual({
      type: 'watchRestarted',
      resource: ConfigMap.id,
      namespace: env.namespace,
      reason: 'ended',
    });
    refusal.remove();
    await waitFor(
      () => get('/readyz'),
      ({ status }) => status === 200,
    );
  });

  it('ask for a restart while a run ignores its timeout', async () => {
    const finish = gate();
    const { get, metrics, operator } = await serve({
      timeout: '50ms',
      retry: { maxAttempts: 0 },
      during: () => finish.opened,
    });
    env.defer(finish.open);
    await create('job');
    await eventually(async () =>
      expect(await get('/healthz')).toEqual({
        status: 503,
        body: expect.stringContaining(`"${env.namespace}/job" has ignored its timeout`),
      }),
    );
    expect(operator.explain({ name: 'job' })).toMatchObject([{ state: 'running' }]);
    const series = await metrics();
    expect(series).toMatchObject({
      [`controller_runtime_active_workers{${OF}}`]: 1,
      [`controller_runtime_reconcile_timeouts_total{${OF}}`]: 1,
    });
    for (const name of ['unfinished_work', 'longest_running_processor'])
      expect(series[`workqueue_${name}_seconds{${OF},name="${CONTROLLER}"}`]).toBeGreaterThan(0.1);
    finish.open();
    await waitFor(
      () => get('/healthz'),
      ({ status }) => status === 200,
    );
    await waitFor(storedEvents, (all) => all.some(({ reason }) => reason === 'ReconcileTimedOut'));
  });

  it('refuse a port that was asked for and is taken, and leave nothing running', async () => {
    const other = createServer().listen(0, '127.0.0.1');
    env.defer(() => other.close());
    await once(other, 'listening');
    const { port } = other.address() as AddressInfo;
    const { operator } = define('a', { explainPort: port });
    await expect(operator.run()).rejects.toThrow(new RegExp(`Cannot listen on port ${port}.*"explainPort"`));
    expect(operator.getRuntimeInfo().isStarted).toBe(false);
  });
});

describe('start', () => {
  it('fails on a source that cannot be read, or if allowed goes on unhealthy and recovers', async () => {
    const proxy = await env.startProxy();
    const refusal = proxy.respond({ resource: ConfigMap }, { status: 403 });
    const options = { ...withPage, kubeConfig: proxy.kubeConfig };
    await expect(define('a', options).operator.start()).rejects.toThrow('configmaps');
    await waitFor(() => proxy.openSockets === 0);
    const { operator } = await start('a', { ...options, stopOnInformerErrorDuringStartup: false });
    expect(operator.getRuntimeInfo().unhealthyEventSources).toMatchObject([
      { controller: CONTROLLER, message: expect.stringContaining('configmaps') },
    ]);
    refusal.remove();
    await create('job');
    await done('job');
    expect(operator.getRuntimeInfo().unhealthyEventSources).toEqual([]);
  });

  it('names what it was still waiting for when its time is up', async () => {
    const proxy = await env.startProxy();
    proxy.stall({ resource: Job });
    const { operator } = define('a', { kubeConfig: proxy.kubeConfig, cacheSyncTimeout: '100ms' });
    await expect(operator.start()).rejects.toThrow(/within 100 ms.*jobs not read yet.*"cacheSyncTimeout"/);
  });
});

describe('metrics', () => {
  it("count runs, dependents, requests and cleanups under controller-runtime's names, with no trace of a resource", async () => {
    let cleanups = 0;
    const { operator, get, events } = await serve({
      ...withPage,
      retry: { initialInterval: '1h', maxInterval: '1h' },
      reconciler: {
        reconcile({ spec: { text } }: Job) {
          if (text === 'terminal') throw new TerminalError('never');
          return text === 'error'
            ? fail('not yet')
            : text === 'later'
              ? UpdateControl.noUpdate().rescheduleAfter('1h')
              : undefined;
        },
        cleanup: () =>
          ++cleanups === 1 ? DeleteControl.noFinalizerRemoval().rescheduleAfter('100ms') : undefined,
      },
    });
    const scrape = async () => parseMetrics((await get('/metrics')).body);
    const ended = (count: number) =>
      waitFor(() => events.filter(({ type }) => type === 'runEnded').length === count);
    expect((await scrape())[`controller_runtime_reconcile_errors_total{${OF}}`]).toBe(0);
    const names = ['fine', 'error', 'terminal', 'later'].map((text) => `unique-${text}`);
    await Promise.all(names.map((name) => create(name, name.slice('unique-'.length))));
    await ended(4);
    await env.client.patch(Job, names[0]!, { metadata: { labels: { nudge: 'yes' } } });
    await ended(5);
    const queue = `name="${CONTROLLER}",${OF}`;
    const { host } = new URL(env.kubeConfig.getCurrentCluster()!.server);
    const busy = await scrape();
    expect(busy).toMatchObject({
      [`controller_runtime_reconcile_total{${OF},result="success"}`]: 2,
      [`controller_runtime_reconcile_total{${OF},result="error"}`]: 2,
      [`controller_runtime_reconcile_total{${OF},result="requeue"}`]: 0,
      [`controller_runtime_reconcile_total{${OF},result="requeue_after"}`]: 1,
      [`controller_runtime_reconcile_errors_total{${OF}}`]: 2,
      [`controller_runtime_terminal_reconcile_errors_total{${OF}}`]: 1,
      [`controller_runtime_reconcile_time_seconds_count{${OF}}`]: 5,
      [`controller_runtime_active_workers{${OF}}`]: 0,
      [`controller_runtime_max_concurrent_reconciles{${OF}}`]: 32,
      [`workqueue_adds_total{${queue}}`]: 5,
      [`workqueue_retries_total{${queue}}`]: 1,
      [`workqueue_queue_duration_seconds_count{${queue}}`]: 5,
      [`workqueue_work_duration_seconds_count{${queue}}`]: 5,
      [`rest_client_requests_total{code="201",method="PATCH",host="${host}"}`]: 4,
      [`steersman_dependent_duration_seconds_count{${OF},dependent="page",phase="reconcile"}`]: 5,
      [`steersman_dependent_operations_total{${OF},dependent="page",operation="created"}`]: 4,
      [`steersman_skipped_writes_total{${OF}}`]: 1,
      [`steersman_primaries{${OF}}`]: 4,
      [`steersman_cache_objects{resource="${ConfigMap.id}"}`]: 4,
    });
    expect(busy['process_resident_memory_bytes']).toBeGreaterThan(0);
    expect(
      Object.keys(busy).filter(
        (series) => /unique|eventloop_lag_p/.test(series) || series.includes(env.namespace),
      ),
    ).toEqual([]);
    expect(busy['steersman_event_loop_delay_seconds{percentile="99"}']).toBeGreaterThanOrEqual(0);

    await Promise.all(names.map((name) => env.client.delete(Job, name)));
    const idle = await waitFor(scrape, (series) => series[`steersman_primaries{${OF}}`] === 0);
    expect(idle[`steersman_cache_objects{resource="${Job.id}"}`]).toBe(0);
    await eventually(async () =>
      expect((await scrape())[`steersman_cleanup_duration_seconds_count{${OF}}`]).toBe(4),
    );
    expect((await scrape())[`steersman_cleanup_duration_seconds_sum{${OF}}`]).toBeGreaterThan(0.09);
    expect(operator.explain({ namespace: env.namespace, name: names[0]! })).toMatchObject([
      { state: 'unknown', lastRun: undefined },
    ]);
  });

  it('have the same series after each round of new names, and show the backlog', async () => {
    let finish = gate();
    const { metrics, operator } = await start('a', { concurrency: 1, during: () => finish.opened });
    env.defer(() => finish.open());
    const round = async (prefix: string) => {
      const names = [1, 2, 3].map((index) => `${prefix}-${index}`);
      finish = gate();
      await Promise.all(names.map((name) => create(name)));
      await waitFor(metrics, (series) => series[`workqueue_depth{${OF},name="${CONTROLLER}"}`] === 2);
      finish.open();
      await operator.idle();
      await Promise.all(names.map((name) => env.client.delete(Job, name)));
      return Object.keys(await waitFor(metrics, (series) => series[`steersman_primaries{${OF}}`] === 0));
    };
    expect(await round('second')).toEqual(await round('first'));
    expect(managerOf(operator).controllers[0]!.observer.history.size).toBe(0);
  });

  it('are not served when they are off', async () => {
    const { get } = await serve({ metrics: false });
    expect(await get('/metrics')).toEqual({ status: 404, body: 'There are: /healthz /readyz\n' });
  });
});

describe('explain', () => {
  it('tells why a primary ran, how that went, which fields were written and when the retry is', async () => {
    const { operator, get, ports, events } = await serve({
      ...withPage,
      retry: { initialInterval: '1h', maxInterval: '1h' },
      during: ({ spec }) => spec.text === 'two' && fail('the backend is down'),
    });
    const job = await create('job');
    await done('job');
    await env.client.patch(ConfigMap, 'job', { data: { text: 'defaced' } });
    await eventually(() =>
      expect(operator.explain(job)).toMatchObject([
        {
          state: 'idle',
          nextRun: { reason: 'maxInterval' },
          lastRun: {
            result: 'succeeded',
            triggers: [{ reason: 'secondary', source: 'page', action: 'updated' }],
            dependents: [{ name: 'page', state: 'ready', operation: 'updated' }],
          },
          lastWrite: { writes: [{ target: 'page', operation: 'updated', fields: ['data.text'] }] },
        },
      ]),
    );

    await edit('job', 'two');
    await waitFor(() => operator.explain(job)[0]?.retries);
    const [explanation] = JSON.parse((await get('/explain?kind=jobs&name=job', ports.explainPort)).body);
    expect(explanation).toMatchObject({
      controller: CONTROLLER,
      namespace: env.namespace,
      retries: 1,
      nextRun: { reason: 'retry' },
      lastRun: { result: 'failed', message: 'the backend is down', triggers: [{ reason: 'specChanged' }] },
    });
    expect(Date.parse(explanation.nextRun.at) - Date.parse(explanation.lastRun.endedAt)).toBeGreaterThan(
      0.79 * 3_600_000,
    );
    expect(events.map(({ type }) => type).slice(0, 3)).toEqual(['started', 'runStarted', 'runEnded']);
    expect(events.at(-1)).toMatchObject({
      type: 'runEnded',
      controller: CONTROLLER,
      resource: { namespace: env.namespace, name: 'job' },
      runId: explanation.lastRun.id,
      result: 'failed',
      error: { message: 'the backend is down' },
    });
    await operator.stop();
    expect(events.at(-1)).toEqual({ type: 'stopped' });
  });

  it('is not on the port of the probes, and answers only to a loopback name', async () => {
    const { get, ports } = await serve();
    expect((await get('/explain?name=job')).status).toBe(404);
    expect((await get('/explain', ports.explainPort)).status).toBe(400);
    expect((await get('/explain?kind=Pod&name=job', ports.explainPort)).status).toBe(404);
    const [response] = await once(
      httpGet({
        host: '127.0.0.1',
        port: ports.explainPort,
        path: '/explain?name=job',
        headers: { host: 'page.example' },
      }),
      'response',
    );
    expect(response.resume().statusCode).toBe(403);
  });
});

describe('Events', () => {
  it('report failures as one series and invalid objects once, and pass validation with any text', async () => {
    await start('a', {
      retry: { initialInterval: 1, maxAttempts: 2 },
      during: ({ spec }, context) =>
        spec.text === 'fails'
          ? fail('no luck')
          : context.recordEvent({ reason: 'É'.repeat(100), message: `a${'😀'.repeat(400)}` }),
    });
    const [job] = await Promise.all([
      create('fails', 'fails'),
      create('bad', 'invalid'),
      create(`${'long.'.repeat(50)}end`),
    ]);
    await eventually(async () =>
      expect(await storedEvents()).toMatchObject([
        { type: 'Warning', reason: 'SpecInvalid', note: expect.stringContaining('is not allowed') },
        {
          type: 'Warning',
          reason: 'ReconcileFailed',
          note: 'no luck',
          series: { count: 3 },
          regarding: { kind: 'Job', uid: job.metadata.uid },
          reportingController: `steersman.dev/${CONTROLLER}`,
        },
        { type: 'Normal', reason: 'É'.repeat(64), note: `a${'😀'.repeat(255)}` },
      ]),
    );
  });

  it('are limited for each object and type, and repeats leave room for news', async () => {
    const proxy = await env.startProxy();
    let skipped = 0;
    let record!: Context<Job>['recordEvent'];
    const { operator } = await start('a', {
      kubeConfig: proxy.kubeConfig,
      clock: { ...systemClock, now: () => performance.now() + skipped },
      during: (_, context) => (record = (event) => context.recordEvent(event)),
    });
    await create('job');
    await done('job');
    const answered = (count: number) =>
      waitFor(() => proxy.count({ resource: 'events', status: [200, 201] }) === count);
    for (let turn = 1; turn <= 40; turn++) {
      record({ reason: 'Again', message: 'the same' });
      await answered(Math.min(turn, 15));
    }
    for (let turn = 1; turn <= 40; turn++) record({ reason: 'News', message: `number ${turn}` });
    record({ type: 'Warning', reason: 'Alarm', message: 'still heard' });
    await waitFor(storedEvents, (all) => all.some(({ reason }) => reason === 'Alarm'));
    expect(proxy.count({ resource: 'events' })).toBe(26);

    // By now the server has dropped the Event, too.
    skipped = 3_600_000;
    await env.client.delete(
      Event,
      (await storedEvents()).find(({ reason }) => reason === 'Again')!['metadata'].name,
    );
    record({ reason: 'Again', message: 'the same' });
    await operator.stop();
    expect((await storedEvents()).filter(({ reason }) => reason === 'Again')).toMatchObject([
      { series: { count: 41 } },
    ]);
  });

  it('go on with a series whose first answer was lost', async () => {
    const proxy = await env.startProxy();
    proxy.cut({ resource: 'events' }, { phase: 'response', times: 1 });
    await start('a', {
      kubeConfig: proxy.kubeConfig,
      retry: { initialInterval: 30, maxAttempts: 2 },
      during: () => fail('no luck'),
    });
    await create('job');
    await eventually(async () => expect(await storedEvents()).toMatchObject([{ series: { count: 3 } }]));
  });

  it('cost one warning and no run if they are forbidden', async () => {
    const kubeConfig = await env.cluster.serviceAccount({
      namespace: env.namespace,
      rules: [{ apiGroups: [Job.group], resources: ['*'], verbs: ['*'] }],
    });
    const { log, operator } = await start('a', {
      kubeConfig,
      during: (_, context) =>
        ['One', 'Two'].forEach((reason) => context.recordEvent({ reason, message: '' })),
    });
    await create('job');
    await done('job');
    await operator.stop();
    expect(log.problems()).toEqual([
      expect.stringContaining('Grant "create" and "patch" on events.events.k8s.io'),
    ]);
  });
});

it('traces each run, with its dependents and requests below it', async () => {
  const spans = recordSpans();
  await start('a', {
    ...withPage,
    retry: { maxAttempts: 0 },
    during: ({ spec }) => spec.text === 'two' && fail('no luck'),
  });
  await create('job');
  const runs = () => spans().filter(({ name }) => name === `reconcile ${CONTROLLER}`);
  const run = await waitFor(() => runs()[0]);
  const below = (parent: typeof run) =>
    spans().filter((span) => span.parentSpanContext?.spanId === parent.spanContext().spanId);
  expect(run.parentSpanContext).toBeUndefined();
  expect(run.attributes).toMatchObject({
    'steersman.resource': `${env.namespace}/job`,
    'steersman.triggers': ['created'],
  });
  expect(below(run).map(({ name }) => name)).toEqual(['reconcile page', 'PATCH']);
  expect(below(below(run)[0]!).map(({ attributes }) => attributes)).toEqual([
    {
      'http.request.method': 'PATCH',
      'url.path': `/api/v1/namespaces/${env.namespace}/configmaps/job`,
      'http.response.status_code': 201,
    },
  ]);
  await edit('job', 'two');
  const failed = await waitFor(() => runs()[1]);
  expect(failed.status).toEqual({ code: SpanStatusCode.ERROR, message: 'no luck' });
  expect(failed.spanContext().traceId).not.toBe(run.spanContext().traceId);
});

it("shows a Secret's content in no log, Event, status, span, metric, event or explanation", async () => {
  const spans = recordSpans();
  const contents = ['hunter2-first', 'hunter2-drifted', 'hunter2 is no base64!', '{hunter2 is no JSON'];
  const secret = new KubernetesDependentResource(Secret, {
    name: 'token',
    desired: ({ spec: { text } }: Job): Pick<Secret, 'type' | 'data' | 'stringData'> =>
      text === 'undecodable'
        ? { data: { token: contents[2]! } }
        : text === 'refused'
          ? { type: 'kubernetes.io/dockerconfigjson', stringData: { '.dockerconfigjson': contents[3]! } }
          : { stringData: { token: contents[0]! } },
  });
  // As an admission webhook may do.
  const proxy = await env.startProxy();
  proxy.respond(
    { resource: Secret, name: 'quoted' },
    { status: 400, message: `denied: ${contents[0]}, ${btoa(contents[0]!)}` },
  );
  const { operator, log, events, metrics } = define('a', {
    kubeConfig: proxy.kubeConfig,
    retry: { maxAttempts: 0 },
    controller: { workflow: { dependents: [secret] } },
  });
  // Secrets as primaries, which the reconciler writes to.
  operator.register(
    {
      reconcile: (primary) =>
        UpdateControl.patchResource({ ...primary, data: { ...primary.data, copy: btoa(contents[0]!) } }),
    },
    { resource: Secret, name: 'secrets', labelSelector: 'primary' },
  );
  await env.start(operator);
  await env.client.create(Secret, {
    metadata: { name: 'primary', labels: { primary: '' } },
    stringData: { token: contents[1]! },
  });
  await Promise.all([
    create('job'),
    create('undecodable', 'undecodable'),
    create('refused', 'refused'),
    create('quoted'),
  ]);
  await done('job');
  await env.client.patch(Secret, 'job', { stringData: { token: contents[1]! } });
  const explained = () =>
    ['job', 'undecodable', 'refused', 'primary', 'quoted']
      .flatMap((name) => operator.explain({ name }))
      .filter(({ lastRun }) => lastRun);
  await eventually(async () => {
    expect(explained().map(({ lastRun }) => lastRun?.result)).toEqual([
      'succeeded',
      'failed',
      'failed',
      'succeeded',
      'failed',
    ]);
    expect([0, 3].map((index) => explained()[index]?.lastWrite?.writes[0]?.fields)).toEqual([
      ['data.token'],
      ['data.copy'],
    ]);
    expect(await storedEvents()).toHaveLength(3);
  });
  const outlets = [
    log.lines,
    events,
    explained(),
    await metrics(),
    await storedEvents(),
    await env.client.list(Job),
    spans().map(({ name, attributes, status, events: notes }) => ({ name, attributes, status, notes })),
  ];
  const shown = inspect(outlets, {
    depth: 20,
    maxArrayLength: null,
    maxStringLength: null,
    breakLength: Infinity,
    showHidden: true,
  });
  expect(shown).toContain('Reconcile failed');
  expect(
    ['hunter2', ...contents.map((content) => btoa(content))].filter((content) => shown.includes(content)),
  ).toEqual([]);
});
