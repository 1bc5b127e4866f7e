import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import {
  InformerEventSource,
  Operator,
  PerResourcePollingEventSource,
  TerminalError,
  UpdateControl,
} from '@steersman/core';
import { ConfigMap, Secret } from '@steersman/core/kinds';
import { assertSurvives, explore, type ExploreOptions, type ExploreProgress } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { App, operatorOf, ownedBy, type AppReconciler } from './app.fixture.ts';

const env = useTestCluster({ crds: [App] });
const TIMEOUT = 300_000;

const optionsFor = (
  make: () => AppReconciler,
  more: Partial<ExploreOptions<App>> = {},
): ExploreOptions<App> => ({
  cluster: env.cluster,
  resource: App,
  operator: operatorOf(make),
  specs: [{ size: 1 }],
  faults: [],
  onProgress() {},
  ...more,
});

const keepsSize = (): AppReconciler => ({
  prepareEventSources: () => [new InformerEventSource(ConfigMap)],
  async reconcile(app, { client }) {
    await client.apply(ConfigMap, {
      metadata: ownedBy(app, 'config'),
      data: { size: String(app.spec.size) },
    });
  },
});

test(
  'groups the trials of one bug, shrinks it to the step that it needs, and replays it',
  async () => {
    const guardsByFirst = (): AppReconciler => ({
      async reconcile(app, { client }) {
        if (app.spec.size < 2 || (await client.get(ConfigMap, 'first'))) return;
        await client.create(ConfigMap, { metadata: ownedBy(app, 'first') });
        await client.create(Secret, { metadata: ownedBy(app, 'second') });
      },
    });
    const options = optionsFor(guardsByFirst, {
      specs: [{ size: 1 }, { size: 2 }],
      faults: ['crashBeforeWrite', 'refusedWrite'],
    });
    const { findings } = await explore(options);
    expect(findings).toMatchObject([
      {
        trials: 2,
        steps: ['create the App with {"size":2}'],
        differences: [{ path: 'Secret/second', expected: '1 object', actual: undefined }],
      },
    ]);

    const operator: typeof options.operator = ({ kubeConfig, namespace }) =>
      new Operator({ kubeConfig, logLevel: 'silent' }).register(guardsByFirst(), {
        resource: App,
        namespaces: [namespace],
      });
    const replayed = assertSurvives({ ...options, operator, replay: findings[0]!.replay });
    await expect(replayed).rejects.toThrow(/crashBeforeWrite 1\/1\..*Secret second is missing/s);
  },
  TIMEOUT,
);

test(
  'says what a budget has left out, and reports its progress',
  async () => {
    const progress: ExploreProgress[] = [];
    const lifted = process.env['EXPLORE'];
    delete process.env['EXPLORE'];
    if (lifted) env.defer(() => (process.env['EXPLORE'] = lifted));
    const report = await assertSurvives(
      optionsFor(keepsSize, {
        faults: ['crashAfterWrite', 'lostAnswer'],
        budget: { trials: 4 },
        onProgress: (each) => progress.push(each),
      }),
    );
    expect(report).toMatchObject({
      trials: 4,
      isComplete: false,
      faults: { crashAfterWrite: { planned: 2, tried: 1 }, lostAnswer: { planned: 2, tried: 1 } },
    });
    expect(report.summary).toMatch(/^Explored App in part: no finding in 4 trials.*left out 2 of 4 faults/s);
    expect(progress.at(-1)).toEqual({ done: 4, planned: 4, failed: 0 });
  },
  TIMEOUT,
);

test(
  "shows no Secret's value, wherever the operator has copied it",
  async () => {
    const leaks = (): AppReconciler => ({
      async reconcile(app, { client }) {
        if (await client.get(Secret, 'login')) return;
        const token = `hunter-${app.spec.size}`;
        await client.create(Secret, { metadata: ownedBy(app, 'login'), stringData: { token } });
        await client.create(ConfigMap, {
          metadata: ownedBy(app, 'url'),
          data: { url: `db://${token}@host` },
        });
      },
    });
    const report = await explore(optionsFor(leaks, { specs: [{ size: 1 }, { size: 2 }] }));
    expect(report.findings[0]?.differences).toEqual(
      expect.arrayContaining([
        { path: 'Secret/login.data.token', expected: '<hidden>', actual: '<hidden>' },
        { path: 'ConfigMap/url.data.url', expected: '"db://<hidden>@host"', actual: '"db://<hidden>@host"' },
      ]),
    );
    expect(JSON.stringify(report)).not.toContain('hunter');
  },
  TIMEOUT,
);

test(
  'accepts what is masked or retained, and nothing else',
  async () => {
    const keepsHistory = (): AppReconciler => ({
      async reconcile(app, { client }) {
        await client.apply(ConfigMap, { metadata: { name: 'backup' } });
        app.status = { ...app.status, size: app.metadata.generation } as App['status'];
        return UpdateControl.patchStatus(app);
      },
    });
    const typesWith = async (more: Partial<ExploreOptions<App>>) => {
      const { findings } = await explore(
        optionsFor(keepsHistory, { specs: [{ size: 1 }, { size: 2 }], ...more }),
      );
      return findings.map(({ type }) => type);
    };
    expect(
      await Promise.all([
        typesWith({ mask: ['App/*.status.size'] }),
        typesWith({ retained: ['ConfigMap/backup'] }),
      ]),
    ).toEqual([['leftBehind'], ['differsFromFresh']]);
  },
  TIMEOUT,
);

test(
  'checks an invariant between two writes only if it has to hold always',
  async () => {
    const writesTwo = (): AppReconciler => ({
      async reconcile(app, { client }) {
        for (const name of ['a', 'b']) await client.apply(ConfigMap, { metadata: ownedBy(app, name) });
      },
    });
    const messagesWhen = async (when: 'settled' | 'always') => {
      const invariants: ExploreOptions['invariants'] = [
        {
          name: 'both or none',
          when,
          check: async ({ client }) => (await client.list(ConfigMap)).length !== 1,
        },
      ];
      return (await explore(optionsFor(writesTwo, { invariants }))).findings.map(({ message }) => message);
    };
    expect(await messagesWhen('settled')).toEqual([]);
    expect(await messagesWhen('always')).toEqual([
      expect.stringContaining('the invariant "both or none" does not hold'),
    ]);
  },
  TIMEOUT,
);

test(
  'waits for slow runs and polls, skips long reschedules, and lets a heartbeat beat',
  async () => {
    const isAsked = new Set<string>();
    const slow = (): AppReconciler => {
      // The sleeps stand for a slow service. They are longer than any real time after which a trial looks again.
      const service = new PerResourcePollingEventSource<{ id: string }, App>({
        period: '5m',
        fetch: async ({ metadata }) => (isAsked.has(metadata.uid) ? sleep(300, [{ id: 'done' }]) : []),
        id: ({ id }) => id,
      });
      return {
        prepareEventSources: () => [service],
        async reconcile(app, context) {
          if (!isAsked.has(app.metadata.uid)) await sleep(300);
          isAsked.add(app.metadata.uid);
          const phase = context.getSecondaryResources(service)[0]?.id ?? 'waiting';
          app.status = { ...app.status, phase, id: new Date().toISOString() } as App['status'];
          return UpdateControl.patchStatus(app).rescheduleAfter('7m');
        },
      };
    };
    const invariants: ExploreOptions['invariants'] = [
      {
        name: 'it is done',
        check: async ({ client }) => (await client.list(App)).every(({ status }) => status?.phase === 'done'),
      },
    ];
    const report = await assertSurvives(optionsFor(slow, { invariants, faults: ['downtime'] }));
    expect(report.faults).toEqual({ downtime: { planned: 2, tried: 2 } });
  },
  TIMEOUT,
);

test.each<[string, () => Partial<ExploreOptions<App>>, RegExp]>([
  [
    'an operator in place of a function',
    () => ({ operator: new Operator() as never }),
    /must be a function that makes a new Operator/,
  ],
  [
    'another kubeconfig',
    () => ({
      operator: () => new Operator({ kubeConfig: env.kubeConfig }).register(keepsSize(), { resource: App }),
    }),
    /with the kubeConfig that it is given/,
  ],
  [
    'a controller of all namespaces',
    () => ({
      operator: ({ kubeConfig }) => new Operator({ kubeConfig }).register(keepsSize(), { resource: App }),
    }),
    /Register it with \{ namespaces: \[namespace\] \}/,
  ],
  [
    'a spec that the server refuses',
    () => ({ specs: [{ size: 9 }] }),
    /create the App with \{"size":9\}" failed: .*spec.size/,
  ],
  [
    'specs that the operator never carries out',
    () => ({
      operator: operatorOf(() => ({ reconcile: () => Promise.reject(new TerminalError('No such class.')) })),
    }),
    /fails after every step, so no fault can be tried: No such class/,
  ],
  ['a torn replay', () => ({ replay: '0 crash' }), /is not a valid replay/],
  ['a replay from other options', () => ({ replay: '0,7' }), /names a step that these options do not have/],
])('refuses %s', async (_, more, message) => {
  await expect(explore(optionsFor(keepsSize, more()))).rejects.toThrow(message);
});
