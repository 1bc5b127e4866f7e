import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { expect, test } from '@jest/globals';
import { KubernetesDependentResource } from '@steersman/core';
import { issueCertificate } from '@steersman/core/extension';
import { ConfigMap } from '@steersman/core/kinds';
import { eventually, ManualClock, waitFor } from '@steersman/testing';
import { Webhooks } from '@steersman/webhooks';
import { alertRulesOf } from '../../packages/cli/src/monitoring/alerts.ts';
import { dashboardOf } from '../../packages/cli/src/monitoring/dashboard.ts';
import { send } from '../webhooks/https.fixture.ts';
import { Job, NEVER, useProduction } from './production.fixture.ts';

interface Dashboard {
  panels: { targets: [{ expr: string; legendFormat: string }] }[];
  templating: { list: { query: string }[] };
}
interface AlertRules {
  groups: [{ rules: { expr: string; annotations: Record<string, string> }[] }];
}

const { env, define, serve, create, done } = useProduction();

const scrape = (port: number, token: string | undefined, ca?: string) =>
  send(`https://127.0.0.1:${port}/metrics`, {
    method: 'GET',
    headers: token ? { authorization: `Bearer ${token}` } : {},
    ca,
    rejectUnauthorized: ca !== undefined,
  });
const tokenWith = async (clusterRules: { nonResourceURLs: string[]; verbs: string[] }[]) =>
  (await env.cluster.serviceAccount({ namespace: env.namespace, clusterRules })).getCurrentUser()!.token!;
const readerToken = () => tokenWith([{ nonResourceURLs: ['/metrics'], verbs: ['get'] }]);

test('secure metrics answer only accounts that RBAC allows, under the generated RBAC, and leave the probes open', async () => {
  const secureMetrics = { port: 0 };
  const [kubeConfig, reader, stranger] = await Promise.all([
    env.cluster.serviceAccountFor(define('a', { secureMetrics }).operator, env.namespace),
    readerToken(),
    tokenWith([]),
  ]);
  const { get, ports, log, operator, metrics } = await serve({ secureMetrics, kubeConfig });
  await waitFor(() => operator.getRuntimeInfo().isStarted);
  expect([(await get('/readyz')).status, (await get('/metrics')).status]).toEqual([200, 404]);

  const round = () =>
    Promise.all(
      [reader, stranger, 'made-up', undefined].map((token) => scrape(ports.secureMetricsPort, token)),
    );
  const replies = await round();
  expect(replies.map(({ status }) => status)).toEqual([200, 403, 401, 401]);
  expect(replies.map(({ text }) => text.includes('workqueue_depth'))).toEqual([true, false, false, false]);
  await scrape(ports.secureMetricsPort, reader);
  const reviews = Object.entries(await metrics()).filter(([series]) => series.includes('method="POST"'));
  expect(reviews.map(([, count]) => count)).toEqual([5]);
  expect(inspect(log.lines, { depth: 9, maxStringLength: null })).not.toContain(reader);
});

test("secure metrics follow a folder's certificate, and stay shut while tokens cannot be checked", async () => {
  const certificateFolder = mkdtempSync(join(tmpdir(), 'steersman-'));
  env.defer(() => rmSync(certificateFolder, { recursive: true }));
  const secureMetrics = { port: 0, certificateFolder };
  await expect(define('a', { secureMetrics }).operator.run()).rejects.toThrow(/certificateFolder.*tls\.crt/);

  const renew = async () => {
    const period = { notBefore: new Date(0), notAfter: new Date(Date.now() + 3_600_000) };
    const { authority, cert, key } = await issueCertificate(['127.0.0.1'], period);
    writeFileSync(join(certificateFolder, 'tls.crt'), cert);
    writeFileSync(join(certificateFolder, 'tls.key'), key);
    return authority;
  };
  const [first, reader, proxy] = await Promise.all([renew(), readerToken(), env.startProxy()]);
  const clock = new ManualClock();
  const refusal = proxy.respond({ verb: 'create' }, { status: 403 });
  const { ports, log } = await serve({ secureMetrics, clock, kubeConfig: proxy.kubeConfig });
  expect((await scrape(ports.secureMetricsPort, reader, first)).status).toBe(503);
  expect(log.problems()).toEqual([expect.stringContaining('tokenreviews')]);
  refusal.remove();

  const second = await renew();
  await clock.advance('10s');
  await eventually(async () =>
    expect((await scrape(ports.secureMetricsPort, reader, second)).status).toBe(200),
  );
});

test('webhooks are counted, and the alerts and the dashboard use only metrics and labels that are served', async () => {
  const page = new KubernetesDependentResource(ConfigMap, { desired: () => ({}) });
  const { operator, metrics } = define('a', {
    leaderElection: NEVER,
    controller: { workflow: { dependents: [page] } },
  });
  operator.use(
    new Webhooks().validate(Job, {
      name: 'check',
      namespaces: [env.namespace],
      handler({ spec }, { deny }) {
        if (spec.text === 'throws') throw new Error('Broken');
        if (spec.text === 'denied') deny('No');
      },
    }),
  );
  const running = operator.run();
  env.defer(() => operator.stop().then(() => running));
  await waitFor(() => operator.getRuntimeInfo().isStarted);
  for (const text of ['throws', 'denied'])
    await expect(create(text, text)).rejects.toThrow('denied the request');
  await create('job');
  await done('job');
  await operator.idle();
  const hook = `webhook="/validate/check.${Job.id}"`;
  expect(await metrics()).toMatchObject({
    [`controller_runtime_webhook_requests_total{${hook},code="200"}`]: 3,
    [`controller_runtime_webhook_requests_total{${hook},code="500"}`]: 0,
    [`controller_runtime_webhook_requests_in_flight{${hook}}`]: 0,
    [`controller_runtime_webhook_latency_seconds_count{${hook}}`]: 3,
    [`steersman_webhook_failures_total{${hook}}`]: 1,
  });

  // Prometheus itself adds `up`, and these labels to every series.
  const served = ['up{}', ...Object.keys(await metrics())];
  const added = ['job', 'namespace', 'instance'];
  const target = { name: 'jobs', namespace: 'jobs-system', podLabels: {} };
  const { panels, templating } = dashboardOf(target) as Dashboard;
  const uses: [query: string, text: string][] = [
    ...(alertRulesOf(target) as AlertRules).groups[0].rules.map((rule) => [
      rule.expr,
      inspect(rule.annotations),
    ]),
    ...panels.map(({ targets: [{ expr, legendFormat }] }) => [expr, legendFormat]),
    [templating.list[2].query, ''],
  ];
  for (const [query, text] of uses) {
    const selectors = [...query.matchAll(/(\w+)\{([^}]*)\}/g)];
    const groupedBy = [...query.matchAll(/by \(([^)]*)\)/g)].flatMap(([, labels]) => labels!.split(', '));
    const shown = [...text.matchAll(/\{\{ ?(?:\$labels\.)?(\w+)/g)].map(([, label]) => label);
    expect(groupedBy).toEqual(expect.arrayContaining(shown));
    expect(selectors).not.toEqual([]);
    for (const [, metric, matchers] of selectors) {
      // An exact matcher needs a series with that value. Any other use needs only the label.
      const needed = [
        ...groupedBy.map((label) => `${label}="`),
        ...matchers!.split(',').map((matcher) => matcher.replace(/(=~|!=).*/, '="')),
      ].filter((part) => !added.includes(part.split('=')[0]!));
      const isServed = served.some(
        (series) =>
          series.split('{')[0] === metric &&
          needed.every((part) => series.replace('{', ',').includes(`,${part}`)),
      );
      expect({ metric, needed, isServed }).toEqual({ metric, needed, isServed: true });
    }
  }
});
