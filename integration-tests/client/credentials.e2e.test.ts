import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline, type Duplex } from 'node:stream';
import { inspect } from 'node:util';
import { afterAll, beforeEach, describe, expect, it } from '@jest/globals';
import { createClient, Operator, untypedResource, type KubernetesClient } from '@steersman/core';
import { ConfigMap, Lease } from '@steersman/core/kinds';
import { eventually, ManualClock, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { generate } from 'selfsigned';
import { systemClock } from '../../packages/core/src/util/clock.ts';
import { captureLog } from '../support/log.fixture.ts';

const folder = mkdtempSync(join(tmpdir(), 'credentials-'));
afterAll(() => rmSync(folder, { recursive: true }));

function write(name: string, content: string) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

const base64 = (text: string) => Buffer.from(text).toString('base64');
const keyOptions = { keyType: 'ec', algorithm: 'sha256' } as const;
const authority = await generate([{ name: 'commonName', value: 'clients' }], {
  ...keyOptions,
  extensions: [{ name: 'basicConstraints', cA: true }],
});

/** With `rules`, a credential stands for a service account that has those rights alone. */
interface CredentialOptions {
  expired?: boolean;
  rules?: { apiGroups: string[]; resources: string[]; verbs: string[] }[];
}

async function certificateOf(name: string, { expired, rules }: CredentialOptions = {}) {
  if (rules) await accountOf(name, rules);
  const { cert, private: key } = await generate(
    rules
      ? [{ name: 'commonName', value: `system:serviceaccount:${fixture.namespace}:${name}` }]
      : [
          { name: 'commonName', value: name },
          { name: 'organizationName', value: 'system:masters' },
        ],
    {
      ...keyOptions,
      ca: { cert: authority.cert, key: authority.private },
      notBeforeDate: new Date(Date.now() - 7_200_000),
      notAfterDate: new Date(Date.now() + (expired ? -3_600_000 : 3_600_000)),
      extensions: [{ name: 'extKeyUsage', clientAuth: true }],
    },
  );
  return { cert, key };
}

const fixture = useTestCluster({
  dedicated: {
    garbageCollector: false,
    apiServerFlags: [`--client-ca-file=${write('client-ca.crt', authority.cert)}`],
  },
});

let clock: ManualClock;
beforeEach(() => void (clock = new ManualClock()));

const admin = () => ({ token: fixture.kubeConfig.getCurrentUser()?.token });
const apiPort = () => Number(new URL(fixture.kubeConfig.getCurrentCluster()!.server).port);

function writeKubeConfig(user: object, cluster: object = {}) {
  const { server, caData } = fixture.kubeConfig.getCurrentCluster()!;
  const content = {
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test', namespace: fixture.namespace } }],
    clusters: [{ name: 'test', cluster: { server, 'certificate-authority-data': caData, ...cluster } }],
    users: [{ name: 'test', user }],
  };
  return write('config', JSON.stringify(content));
}

function clientOf(user: object, cluster: object = {}) {
  const client = createClient({ kubeConfig: writeKubeConfig(user, cluster), clock });
  fixture.defer(() => client.close());
  return client;
}

const SelfSubjectReview = untypedResource({
  apiVersion: 'authentication.k8s.io/v1',
  kind: 'SelfSubjectReview',
  scope: 'Cluster',
});

/** Who the server takes the client for. It is a POST, so it also shows that writes are repeated after a 401. */
async function whoAmI(client: KubernetesClient) {
  const { status } = await client.create(SelfSubjectReview, { metadata: {} });
  return (status as { userInfo: { username: string } }).userInfo;
}

const nameOf = async (client: KubernetesClient) => (await whoAmI(client)).username.split(':').at(-1);

const accountOf = (name: string, rules?: CredentialOptions['rules']) =>
  fixture.cluster.serviceAccount({ namespace: fixture.namespace, name, rules });
const tokenOf = async (name: string, rules?: CredentialOptions['rules']) =>
  (await accountOf(name, rules)).getCurrentUser()!.token!;

/** Prints the file that the test has last written, so that a test decides what each run returns. */
const plugin = {
  apiVersion: 'client.authentication.k8s.io/v1',
  command: process.execPath,
  args: ['-p', 'fs.readFileSync(process.argv[1], "utf8")', join(folder, 'credential.json')],
};

function issue(status: object) {
  write('credential.json', JSON.stringify({ apiVersion: plugin.apiVersion, kind: 'ExecCredential', status }));
  return { exec: plugin };
}

const inOneMinute = () => new Date(clock.date().getTime() + 60_000).toISOString();

/** Each kind stores a credential for `name` where it belongs, and returns the kubeconfig's user. */
const kinds: Record<string, (name: string, options?: CredentialOptions) => Promise<object>> = {
  'token file': async (name, { expired } = {}) => {
    write('token', `${expired ? 'revoked' : await tokenOf(name)}\n`);
    return { tokenFile: 'token' };
  },
  'client certificate file': async (name, options) => {
    const { cert, key } = await certificateOf(name, options);
    write('client.crt', cert);
    write('client.key', key);
    return { 'client-certificate': 'client.crt', 'client-key': 'client.key' };
  },
  'exec token': async (name, { expired, rules } = {}) =>
    issue({ token: expired ? 'revoked' : await tokenOf(name, rules), expirationTimestamp: inOneMinute() }),
  'exec client certificate': async (name, options) => {
    const { cert, key } = await certificateOf(name, options);
    return issue({ clientCertificateData: cert, clientKeyData: key, expirationTimestamp: inOneMinute() });
  },
};

const inlineKinds: typeof kinds = {
  'inline token': async (name, { expired } = {}) => ({ token: expired ? 'revoked' : await tokenOf(name) }),
  'inline client certificate': async (name, options) => {
    const { cert, key } = await certificateOf(name, options);
    return { 'client-certificate-data': base64(cert), 'client-key-data': base64(key) };
  },
};

describe('rotation', () => {
  it.each(Object.entries(kinds))('a new %s is in use within a minute', async (_, store) => {
    const client = clientOf(await store('ann'));
    expect(await nameOf(client)).toBe('ann');
    await store('bob');
    expect(await nameOf(client)).toBe('ann');
    await clock.advance(60_000);
    expect(await nameOf(client)).toBe('bob');
  });

  it.each(Object.entries({ ...kinds, ...inlineKinds }))(
    'a refused %s gives a 401 until it is replaced, and is then replaced at once',
    async (_, store) => {
      const client = clientOf(await store('ann', { expired: true }));
      await expect(whoAmI(client)).rejects.toMatchObject({ code: 401 });
      writeKubeConfig(await store('bob'));
      expect(await nameOf(client)).toBe('bob');
    },
  );

  it.each(['client certificate file', 'exec token', 'exec client certificate'])(
    'an operator keeps its Lease, its watch and its writes with a new %s',
    async (kind) => {
      const { namespace, client } = fixture;
      const rules = [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }];
      const losses: string[] = [];
      const operator = new Operator({
        kubeConfig: writeKubeConfig(await kinds[kind]!('ann', { rules })),
        logger: captureLog().logger,
        clock: { ...systemClock, now: () => performance.now() + clock.now(), date: () => clock.date() },
        leaderElection: {
          leaseName: 'rotating',
          leaseDuration: '1h',
          renewDeadline: '50m',
          retryPeriod: '50ms',
          onStoppedLeading: () => void losses.push(kind),
        },
      }).register(
        {
          reconcile: async (map, context) => {
            await context.client.patch(ConfigMap, map, { data: { seen: 'yes' } });
          },
        },
        { resource: ConfigMap, name: 'rotating', namespaces: [namespace] },
      );
      await fixture.start(operator);
      await waitFor(() => operator.getRuntimeInfo().isLeader);

      await kinds[kind]!('bob', { rules });
      await clock.advance(60_000);
      const former = createClient({ kubeConfig: await accountOf('ann', []), namespace });
      fixture.defer(() => former.close());
      await eventually(() => expect(former.get(Lease, 'rotating')).rejects.toMatchObject({ code: 403 }));

      await client.create(ConfigMap, { metadata: { name: 'after' } });
      await waitFor(async () => (await client.get(ConfigMap, 'after'))?.data);
      const renewTime = async () => (await client.get(Lease, 'rotating'))?.spec?.renewTime;
      await clock.advance(1000);
      await waitFor(renewTime, (time) => Date.parse(time!) === clock.date().getTime());
      expect(losses).toEqual([]);
    },
  );

  it('a write that meets an expired token succeeds with the new one, and is carried out once', async () => {
    const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['create'] }];
    const account = await fixture.cluster.serviceAccount({ namespace: fixture.namespace, rules });
    // The plugin's first token is one that the server no longer takes.
    write('tokens', `revoked ${account.getCurrentUser()?.token}`);
    const script = `
      const [token, ...later] = fs.readFileSync(process.argv[1], 'utf8').split(' ');
      fs.writeFileSync(process.argv[1], later.join(' '));
      JSON.stringify({ status: { token } });`;
    const client = clientOf({ exec: { ...plugin, args: ['-p', script, join(folder, 'tokens')] } });
    await client.create(ConfigMap, { metadata: { generateName: 'once-' } });
    expect(await fixture.client.list(ConfigMap)).toHaveLength(1);
  });

  it('an open watch and writes carry on while a certificate is replaced before its key', async () => {
    const client = clientOf(await kinds['client certificate file']!('ann'));
    await client.create(ConfigMap, { metadata: { name: 'before' } });
    const events = client.watch(ConfigMap);
    const nextName = async () => (await events.next()).value.object.metadata.name;
    expect(await nextName()).toBe('before');

    const { cert, key } = await certificateOf('bob');
    write('client.crt', cert);
    await clock.advance(60_000);
    expect(await nameOf(client)).toBe('ann');
    write('client.key', key);
    await clock.advance(10_000);
    expect(await nameOf(client)).toBe('bob');

    await client.create(ConfigMap, { metadata: { name: 'after' } });
    expect(await nextName()).toBe('after');
    await events.return(undefined);
  });

  it('a server from another authority is refused until that authority is in the file', async () => {
    write('ca.crt', authority.cert);
    const client = clientOf(admin(), {
      'certificate-authority-data': null,
      'certificate-authority': 'ca.crt',
    });
    await expect(whoAmI(client)).rejects.toThrow(/certificate/);
    write('ca.crt', authority.cert + '\n' + atob(fixture.kubeConfig.getCurrentCluster()!.caData!));
    await clock.advance(60_000);
    expect(await nameOf(client)).toBe('admin');
  });
});

describe('the server certificate', () => {
  it('must have the tls-server-name', async () => {
    expect(await nameOf(clientOf(admin(), { 'tls-server-name': 'localhost' }))).toBe('admin');
    await expect(whoAmI(clientOf(admin(), { 'tls-server-name': 'other' }))).rejects.toThrow(/does not match/);
  });

  it('needs an authority, unless insecure-skip-tls-verify is set', async () => {
    const unknown = { 'certificate-authority-data': null };
    await expect(whoAmI(clientOf(admin(), unknown))).rejects.toThrow(/certificate/);
    expect(await nameOf(clientOf(admin(), { ...unknown, 'insecure-skip-tls-verify': true }))).toBe('admin');
  });
});

const impersonation = {
  as: 'José 李',
  'as-uid': '42',
  'as-groups': ['dev, ops', 'viewers'],
  'as-user-extra': { 'example.com/scopes': ['read', 'write'] },
};
const impersonated = {
  username: 'José 李',
  uid: '42',
  groups: ['dev, ops', 'viewers', 'system:authenticated'],
  extra: { 'example.com/scopes': ['read', 'write'] },
};

it("impersonation arrives exactly, and leaves none of the administrator's rights", async () => {
  const client = clientOf({ ...admin(), ...impersonation });
  expect(await whoAmI(client)).toEqual(impersonated);
  await expect(client.list(ConfigMap)).rejects.toMatchObject({ code: 403 });
});

describe('a proxy', () => {
  /** A CONNECT proxy that wants a password, and leads to the test's API server whatever it is asked for. */
  async function startProxy() {
    const asked: string[] = [];
    const sockets: Duplex[] = [];
    const server = createServer().on('connect', (request, socket) => {
      asked.push(request.url!);
      sockets.push(socket);
      if (request.headers['proxy-authorization'] !== `Basic ${base64('me:s3cret@')}`) {
        socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
        return;
      }
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      pipeline(socket, connect(apiPort(), '127.0.0.1'), socket, () => {});
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    fixture.defer(() => {
      for (const socket of sockets) socket.destroy();
      return once(server.close(), 'close');
    });
    return { asked, url: `http://me:s3cret%40@127.0.0.1:${(server.address() as AddressInfo).port}` };
  }

  /** Replaces all proxy variables for this test. */
  function setProxyVariables(variables: object) {
    const before = process.env;
    const others = Object.entries(before).filter(([name]) => !/_proxy$/i.test(name));
    process.env = { ...Object.fromEntries(others), ...variables };
    fixture.defer(() => (process.env = before));
  }

  /** The API server under an address that is not written like a loopback one. */
  const disguised = () => ({
    server: `https://[::ffff:7f00:1]:${apiPort()}`,
    'tls-server-name': 'localhost',
  });

  it('in proxy-url carries writes, watches and client certificates, whatever NO_PROXY says', async () => {
    const { url, asked } = await startProxy();
    setProxyVariables({ NO_PROXY: '*' });
    const client = clientOf(await kinds['client certificate file']!('ann'), { 'proxy-url': url });
    await client.create(ConfigMap, { metadata: { name: 'tunnelled' } });
    expect(asked).toEqual([`127.0.0.1:${apiPort()}`]);
    const events = client.watch(ConfigMap);
    expect((await events.next()).value.object.metadata.name).toBe('tunnelled');
    expect(asked).toHaveLength(1);
    await events.return(undefined);
  });

  it('passes on every impersonated group', async () => {
    const { url } = await startProxy();
    expect(await whoAmI(clientOf({ ...admin(), ...impersonation }, { 'proxy-url': url }))).toEqual(
      impersonated,
    );
  });

  it("does not weaken the check of the server's name", async () => {
    const { url } = await startProxy();
    const client = clientOf(admin(), { 'proxy-url': url, server: disguised().server });
    await expect(whoAmI(client)).rejects.toThrow(/does not match/);
  });

  it('that refuses the password is named as the cause, without the password', async () => {
    const { url } = await startProxy();
    const message = await whoAmI(clientOf(admin(), { 'proxy-url': url.replace('%40', '') })).catch(inspect);
    expect(message).toMatch(/The proxy .* answered 407. Check the user name and password/);
    expect(message).not.toContain('s3cret');
  });

  it('in HTTPS_PROXY is used', async () => {
    const { url, asked } = await startProxy();
    setProxyVariables({ HTTPS_PROXY: url });
    expect(await nameOf(clientOf(admin(), disguised()))).toBe('admin');
    expect(asked).toEqual([`[::ffff:7f00:1]:${apiPort()}`]);
  });

  it('in HTTPS_PROXY is not used for a loopback server', async () => {
    const { url, asked } = await startProxy();
    setProxyVariables({ HTTPS_PROXY: url });
    expect(await nameOf(clientOf(admin()))).toBe('admin');
    expect(asked).toEqual([]);
  });

  it("in HTTPS_PROXY is not used when NO_PROXY has the server's address range", async () => {
    const { url, asked } = await startProxy();
    setProxyVariables({ HTTPS_PROXY: url, NO_PROXY: '.svc,::ffff:7f00:0/112' });
    expect(await nameOf(clientOf(admin(), disguised()))).toBe('admin');
    expect(asked).toEqual([]);
  });
});
