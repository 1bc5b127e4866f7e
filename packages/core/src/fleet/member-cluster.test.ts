import { expect, test } from '@jest/globals';
import { InformerPool } from '../cache/informer-pool.ts';
import { parseMemberKubeConfig } from '../client/auth/member-kube-config.ts';
import { ApiError, ConnectionError } from '../client/errors.ts';
import { Connection } from '../client/transport/connection.ts';
import { createDefaultLogger } from '../telemetry/logger.ts';
import { ManualClock } from '../util/manual-clock.ts';
import { MemberCluster } from './member-cluster.ts';

const kubeConfig = parseMemberKubeConfig(`
clusters: [{ name: a, cluster: { server: "https://hush.invalid" } }]
users: [{ name: a, user: { token: hush-token } }]
contexts: [{ name: a, context: { cluster: a, user: a } }]`);

/** A member whose requests get the answer that the test has set for their path, or none. No socket is opened. */
async function rig() {
  const clock = new ManualClock();
  const answers = new Map<string, Error | 'ok'>([['/api', 'ok']]);
  const sent: string[] = [];
  const connection = new Connection({ kubeConfig, clock });
  connection.interceptor = ({ path, signal }) =>
    new Promise((resolve, reject) => {
      sent.push(path);
      const answer = answers.get(path);
      if (answer === 'ok') resolve({ status: 200, body: Buffer.from('{"kind":"APIVersions"}') });
      else if (answer) reject(answer);
      signal?.addEventListener('abort', () => reject(signal.reason));
    });
  const log = createDefaultLogger('silent');
  const home = new InformerPool({ connection, log, watchIdleTimeout: 1 });
  const cluster = new MemberCluster({ connection, kubeConfig, home, log, timeout: 1000, maxBytes: 1 });
  const outages: (string | undefined)[] = [];
  cluster.listeners.add(() => outages.push(cluster.outage));
  await cluster.probed;
  const get = (path: string) =>
    connection.send({ method: 'GET', path }).then(
      () => 'ok',
      (error: Error) => error.message,
    );
  return { clock, answers, sent, cluster, outages, get };
}

test('a silent member fails fast until a probe is answered, and is reported once', async () => {
  const { clock, answers, sent, cluster, outages, get } = await rig();
  answers.delete('/api');
  const first = get('/first');
  await clock.advance(600);
  expect(cluster.longestWait).toBe(600);
  await clock.advance(400);
  expect(await first).toBe('No answer from the member in time');
  expect(await get('/second')).toContain('cannot be reached');
  expect(sent).not.toContain('/second');
  answers.set('/api', new ConnectionError('No answer from https://hush.invalid', { cause: 'ECONNREFUSED' }));
  await clock.advance(60_000);
  answers.set('/api', 'ok');
  await clock.advance(30_000);
  expect(outages).toEqual(['It has not answered within 1000 ms.', undefined]);
});

test('one slow or lost request among answered ones is no outage', async () => {
  const { clock, answers, outages, get } = await rig();
  answers.set('/fast', 'ok').set('/lost', new ConnectionError('hush.invalid', { cause: 'ECONNRESET' }));
  const slow = get('/slow');
  expect([await get('/fast'), await get('/lost')]).toEqual(['ok', 'No answer from the member (ECONNRESET)']);
  await clock.advance(1000);
  expect([await slow, outages]).toEqual(['No answer from the member in time', []]);
});

test('a refusal does not repeat the kubeconfig, and a closed member is probed no more', async () => {
  const { clock, answers, sent, cluster, get } = await rig();
  answers.set('/echo', new ApiError({ code: 400, message: 'Bad token hush-token for hush.invalid' }));
  expect(await get('/echo')).toBe('Bad token (hidden) for (hidden)');
  answers.set('/api', new ApiError({ code: 401 })).set('/echo', new ApiError({ code: 401 }));
  await get('/echo');
  expect(cluster.outage).toContain('does not accept the credentials');
  cluster.close();
  sent.length = 0;
  await clock.advance(60_000);
  expect(sent).toEqual([]);
});
