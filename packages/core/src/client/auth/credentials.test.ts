import { existsSync, readFileSync, rmSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { rootCertificates } from 'node:tls';
import { inspect } from 'node:util';
import { beforeEach, describe, expect, it } from '@jest/globals';
import { KubeConfig } from '@kubernetes/client-node';
import { ManualClock } from '../../util/manual-clock.ts';
import { CredentialSource } from './credentials.ts';
import { kubeConfigOf, useFolder } from './kube-config.fixture.ts';
import { findKubeConfig, loadKubeConfig } from './kube-config.ts';

const { path, write } = useFolder();
const [firstCa = '', secondCa = ''] = rootCertificates;
const base64 = (text: string) => Buffer.from(text).toString('base64');
let clock: ManualClock;
beforeEach(() => void (clock = new ManualClock()));

const sourceOf = (user: object, cluster: object = {}) =>
  new CredentialSource(loadKubeConfig(write('config', kubeConfigOf(user, cluster))), clock);
const authorization = async (source: CredentialSource) => (await source.current()).headers['authorization'];
const refuse = async (source: CredentialSource) => source.invalidate(await source.current());
const failure = (source: CredentialSource) =>
  Promise.resolve(source.current()).then(
    () => 'It was accepted.',
    (error) => inspect(error),
  );

describe('static credentials', () => {
  it.each([
    [{ token: 'abc\n' }, { authorization: 'Bearer abc' }],
    [{ username: 'jo', password: 'pä:ss' }, { authorization: `Basic ${base64('jo:pä:ss')}` }],
    [{ token: 'abc', exec: { command: 'never-run' } }, { authorization: 'Bearer abc' }],
    [{}, {}],
  ])('of %j are sent as %j, with the server verified', async (user, headers) => {
    expect(await sourceOf(user).current()).toEqual({ headers, tls: { rejectUnauthorized: true } });
  });

  it('are returned synchronously while fresh, and leave no timer', async () => {
    const source = sourceOf({});
    const first = await source.current();
    expect(source.current()).toBe(first);
    expect(clock.pendingTimers).toBe(0);
  });

  it("come with the cluster's settings", async () => {
    const source = sourceOf(
      {},
      {
        'tls-server-name': 'api',
        'insecure-skip-tls-verify': true,
        'proxy-url': 'http://proxy.invalid:3128',
      },
    );
    expect([source.server, source.namespace, source.proxyUrl]).toEqual([
      'https://main.invalid',
      'default',
      'http://proxy.invalid:3128',
    ]);
    expect((await source.current()).tls).toEqual({ servername: 'api', rejectUnauthorized: false });
  });

  it('are read again from the kubeconfig after a 401', async () => {
    const source = sourceOf({ token: 'old' });
    await refuse(source);
    write('config', { ...kubeConfigOf({ token: 'new' }), 'current-context': 'switched-meanwhile' });
    expect(await authorization(source)).toBe('Bearer new');
  });

  it.each([
    ['names another server', kubeConfigOf({ token: 'new', as: 'jo' }, { server: 'https://other.invalid' })],
    ['has lost its impersonation', kubeConfigOf({ token: 'new' })],
    ['is half written', '{"users": ['],
  ])('are not taken from a kubeconfig that now %s', async (_, content) => {
    const source = sourceOf({ token: 'old', as: 'jo' });
    await refuse(source);
    write('config', content);
    expect((await source.current()).headers).toEqual({
      authorization: 'Bearer old',
      'impersonate-user': 'jo',
    });
  });

  const broken = base64('-----BEGIN CERTIFICATE-----\ns3cret\n-----END CERTIFICATE-----\n');
  it.each([
    [{ token: 's3cret\r\nx-injected: 1' }, {}, 'holds a line break'],
    [{ token: 's3cret' }, { server: 'http://main.invalid' }, 'clear text'],
    [{ tokenFile: 'missing' }, {}, 'missing: ENOENT'],
    [{ 'client-certificate-data': base64(firstCa) }, {}, 'both a client certificate and its key'],
    [{ 'client-certificate-data': base64(firstCa), 'client-key-data': broken }, {}, 'key of user "main"'],
    [{ 'client-key-data': 's3cret' }, {}, 'client-key-data must be PEM'],
    [{ 'client-key': '-----BEGIN KEY-----\ns3cret' }, {}, 'in place of a path'],
    [{}, { 'certificate-authority-data': broken }, 'certificate authority of cluster "main"'],
    [{ 'as-groups': ['viewers'] }, {}, '"as" must be set'],
    [{ as: 'jo\nx-injected: 1' }, {}, 'control character'],
    [{ 'auth-provider': { name: 'unheard-of' } }, {}, 'auth-provider "unheard-of"'],
  ])('%j on %j are refused with "%s"', async (user, cluster, cause) => {
    const message = await failure(sourceOf(user, cluster));
    expect(message).toContain(cause);
    expect(message).not.toContain('s3cret');
  });
});

describe('files', () => {
  it('are read again after a minute, and a token file wins over a token', async () => {
    write('token', '\uFEFFfirst\r\n');
    const source = sourceOf({ tokenFile: 'token', token: 'inline' });
    expect(await authorization(source)).toBe('Bearer first');
    write('token', 'second\n');
    await clock.advance(59_999);
    expect(await authorization(source)).toBe('Bearer first');
    await clock.advance(1);
    expect(await authorization(source)).toBe('Bearer second');
  });

  it('may be empty or missing during a rotation, until the server refuses the old content', async () => {
    write('token', 'first');
    const source = sourceOf({ tokenFile: 'token' });
    await source.current();
    write('token', '');
    await clock.advance(60_000);
    expect(await authorization(source)).toBe('Bearer first');
    await refuse(source);
    expect(await failure(source)).toContain('is empty');
    write('token', 'second');
    expect(await authorization(source)).toBe('Bearer second');
  });

  it('give a new tls object only when its content changes', async () => {
    write('ca.crt', firstCa);
    const source = sourceOf({}, { 'certificate-authority': 'ca.crt' });
    const { tls } = await source.current();
    await refuse(source);
    expect((await source.current()).tls).toBe(tls);
    write('ca.crt', secondCa);
    await clock.advance(60_000);
    expect((await source.current()).tls.ca).toBe(secondCa);
  });

  it.each([
    [
      'the default search',
      () => findKubeConfig({ KUBERNETES_SERVICE_HOST: 'api.invalid' }, path('home'), path()),
    ],
    [
      "client-node's loadFromCluster",
      () => {
        const given = new KubeConfig();
        given.loadFromCluster(path());
        Object.assign(given.clusters[0]!, { server: 'https://api.invalid' });
        return loadKubeConfig(given);
      },
    ],
  ])("of a pod's service account, found by %s, are read again at once after a 401", async (_, load) => {
    const mount = (name: string, text: string) =>
      write(`var/run/secrets/kubernetes.io/serviceaccount/${name}`, text);
    mount('token', 'first');
    mount('ca.crt', firstCa);
    mount('namespace', 'shop\n');
    const source = new CredentialSource(load(), clock);
    expect(source.namespace).toBe('shop');
    expect(await source.current()).toMatchObject({
      headers: { authorization: 'Bearer first' },
      tls: { ca: firstCa },
    });
    await refuse(source);
    mount('token', 'second');
    expect(await authorization(source)).toBe('Bearer second');
  });
});

describe('an exec plugin', () => {
  const running = (script: string, more: object = {}) => ({
    exec: {
      apiVersion: 'client.authentication.k8s.io/v1beta1',
      command: process.execPath,
      args: ['-e', script, 's3cret'],
      env: [{ name: 'OUT', value: path('out') }],
      ...more,
    },
  });
  /** Its token is the number of its runs. */
  const counting = (expirationTimestamp?: string) =>
    running(`
      fs.appendFileSync(process.env.OUT, '.');
      const token = String(fs.statSync(process.env.OUT).size);
      console.log(JSON.stringify({ status: { token, ...${JSON.stringify({ expirationTimestamp })} } }));`);

  it('runs once for concurrent requests, and again shortly before its token expires', async () => {
    const source = sourceOf(counting('2030-01-01T00:10:00Z'));
    expect(await Promise.all([authorization(source), authorization(source)])).toEqual([
      'Bearer 1',
      'Bearer 1',
    ]);
    await clock.advance(589_000);
    expect(await authorization(source)).toBe('Bearer 1');
    await clock.advance(1000);
    expect(await authorization(source)).toBe('Bearer 2');
    expect(clock.pendingTimers).toBe(0);
  });

  it('does not run for every request when its tokens look expired', async () => {
    const source = sourceOf(counting('2020-01-01T00:00:00+02:00'));
    expect([await authorization(source), await authorization(source)]).toEqual(['Bearer 1', 'Bearer 1']);
  });

  it('with no expiry runs again only after a 401, and once for all that the old token gets', async () => {
    const source = sourceOf(counting());
    const used = await source.current();
    await clock.advance(86_400_000);
    expect(await authorization(source)).toBe('Bearer 1');
    source.invalidate(used);
    expect(await authorization(source)).toBe('Bearer 2');
    source.invalidate(used);
    expect(await authorization(source)).toBe('Bearer 2');
  });

  it('runs again when a 401 arrives during a routine refresh', async () => {
    const source = sourceOf(counting());
    const used = await source.current();
    await clock.advance(60_000);
    const refreshing = authorization(source);
    source.invalidate(used);
    expect(await refreshing).toBe('Bearer 2');
  });

  it('is told of the cluster in KUBERNETES_EXEC_INFO', async () => {
    const script = `
      fs.writeFileSync(process.env.OUT, process.env.KUBERNETES_EXEC_INFO);
      console.log('{"status": {"token": "t"}}');`;
    await sourceOf(running(script, { provideClusterInfo: true }), {
      'certificate-authority-data': base64(firstCa),
      extensions: [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'shop' } }],
    }).current();
    expect(JSON.parse(readFileSync(path('out'), 'utf8'))).toEqual({
      apiVersion: 'client.authentication.k8s.io/v1beta1',
      kind: 'ExecCredential',
      spec: {
        interactive: false,
        cluster: {
          server: 'https://main.invalid',
          'certificate-authority-data': base64(firstCa),
          config: { audience: 'shop' },
        },
      },
    });
  });

  it.each([
    ['fails', 'console.log("s3cret"); process.exit(3)', {}, 'failed with exit code 3'],
    ['prints a bare token', 'console.log("s3cret")', {}, 'must print one ExecCredential'],
    [
      'prints no credential',
      `console.log('{"status": {"Token": "s3cret"}}')`,
      {},
      'must print one ExecCredential',
    ],
    [
      'prints too much',
      'process.stdout.on("error", () => {}).write("s3cret".repeat(1e6))',
      {},
      'more than 1 MiB',
    ],
    ['is not installed', '', { command: './missing', installHint: 'Ask for it.' }, 'ENOENT. Ask for it.'],
    ['needs a terminal', '', { interactiveMode: 'Always' }, 'needs a terminal'],
  ])('that %s gives a clear error without secrets', async (_, script, more, cause) => {
    const message = await failure(sourceOf(running(script, more)));
    expect(message).toContain(cause);
    expect(message).not.toContain('s3cret');
    expect(clock.pendingTimers).toBe(0);
  });

  it('that hangs is killed after a minute, and the next request tries again', async () => {
    write('hang', '');
    const source = sourceOf(
      running(`
        if (!fs.existsSync(${JSON.stringify(path('hang'))})) console.log('{"status": {"token": "t"}}');
        else {
          process.on('SIGTERM', () => {});
          fs.writeFileSync(process.env.OUT + '.new', String(process.pid));
          fs.renameSync(process.env.OUT + '.new', process.env.OUT);
          setInterval(() => {}, 1000);
        }`),
    );
    const message = failure(source);
    while (!existsSync(path('out'))) await setImmediate();
    await clock.advance(60_000);
    expect(await message).toContain('did not finish within 60 s');
    rmSync(path('hang'));
    expect(await authorization(source)).toBe('Bearer t');
    expect(() => process.kill(Number(readFileSync(path('out'), 'utf8')), 0)).toThrow('ESRCH');
  });
});

describe("client-node's authenticators", () => {
  it('serve an oidc user, with a newer token from the kubeconfig after a 401', async () => {
    const token = (sub: string) => `${base64('{}')}.${base64(JSON.stringify({ sub, exp: 9e9 }))}.signature`;
    const user = (sub: string) => ({ 'auth-provider': { name: 'oidc', config: { 'id-token': token(sub) } } });
    const source = sourceOf(user('first'));
    expect(await authorization(source)).toBe(`Bearer ${token('first')}`);
    await refuse(source);
    write('config', kubeConfigOf(user('second')));
    expect(await authorization(source)).toBe(`Bearer ${token('second')}`);
  });

  it('include those added to a given KubeConfig, whose errors are not quoted', async () => {
    const given = new KubeConfig();
    const tokens = ['custom'];
    given.addAuthenticator({
      isAuthProvider: () => true,
      async applyAuthentication(_, options) {
        if (tokens.length === 0) throw new Error('s3cret');
        options.headers = { Authorization: `Bearer ${tokens.pop()}` };
      },
    });
    given.loadFromString(JSON.stringify(kubeConfigOf()));
    const source = new CredentialSource(loadKubeConfig(given), clock);
    expect(await authorization(source)).toBe('Bearer custom');
    await refuse(source);
    const message = await failure(source);
    expect(message).toContain('failed or did not answer');
    expect(message).not.toContain('s3cret');
  });
});
