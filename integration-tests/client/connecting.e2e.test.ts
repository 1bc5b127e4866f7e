// Connections are made from child processes that load core alone. This process has loaded much more, which could
// supply something that core needs and does not import.
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer, type Socket } from 'node:net';
import { networkInterfaces } from 'node:os';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, it } from '@jest/globals';
import { bundleOptions, NODE_FLAGS } from '@steersman/cli';
import { createClient } from '@steersman/core';
import { Namespace } from '@steersman/core/kinds';
import { TestCluster } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { build } from 'esbuild';
import { output, run, useFolder } from '../cli/command.fixture.ts';
import { certificate, useNetwork, type Certificate } from './network.fixture.ts';

const fixture = useTestCluster();
const network = useNetwork();
const project = useFolder();
const withoutPackages = useFolder({ linked: false });

const root = await certificate('root');
const intermediate = await certificate('intermediate', root);
const sibling = await certificate('sibling', root);
const stranger = await certificate('stranger');
const usual = await certificate('api', root, ['127.0.0.1', '::1', 'api.invalid']);
const leaf = await certificate('leaf', intermediate, ['127.0.0.1']);
const chain = { ...leaf, cert: leaf.cert + intermediate.cert + root.cert };
const elsewhere = await certificate('elsewhere', root, ['192.0.2.1', '2001:db8::1', 'api.invalid']);
const rootFile = project.write('authorities/root.crt', root.cert);

interface Case {
  /** The server's certificate. `null` stands for plain HTTP. */
  serves?: Certificate | null;
  /** The kubeconfig's authority. `null` stands for none. */
  trusts?: Certificate | null;
  /** The host in the kubeconfig. Only the proxies, which lead to the server whatever is asked, know other hosts than loopback. */
  host?: string;
  cluster?: object;
  env?: Record<string, string>;
  /** `url` lacks the port. It goes into `variable`, or else into `proxy-url`. */
  proxy?: { url: string; login?: string; serves?: Certificate; variable?: string };
  /** What our error says, if neither kubectl nor we are to connect. */
  refused?: RegExp;
}

const named = (name: string) => ({ serves: elsewhere, cluster: { 'tls-server-name': name } });

const allCases: Record<string, Case> = {
  'a root authority': {},
  'an intermediate authority': { serves: leaf, trusts: intermediate },
  'an intermediate authority, when the server sends its whole chain': { serves: chain, trusts: intermediate },
  'a pinned certificate': { serves: leaf, trusts: leaf },
  'a pinned certificate, when the server sends its whole chain': { serves: chain, trusts: leaf },
  'another intermediate of the same root': { serves: chain, trusts: sibling, refused: /certificate/ },
  'another pinned certificate': { trusts: elsewhere, refused: /certificate/ },
  'no authority': { trusts: null, refused: /certificate/ },
  SSL_CERT_FILE: { trusts: null, env: { SSL_CERT_FILE: rootFile } },
  'SSL_CERT_FILE with a broken entry and CRLF': {
    trusts: null,
    env: {
      SSL_CERT_FILE: project.write(
        'untidy.crt',
        `-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n# root\n${root.cert}`.replaceAll(
          '\n',
          '\r\n',
        ),
      ),
    },
  },
  SSL_CERT_DIR: {
    trusts: null,
    env: { SSL_CERT_DIR: `${join(project.path, 'absent')}:${dirname(rootFile)}` },
  },
  'SSL_CERT_FILE beside an authority in the kubeconfig': {
    trusts: stranger,
    env: { SSL_CERT_FILE: rootFile },
    refused: /certificate/,
  },
  'insecure-skip-tls-verify': {
    serves: elsewhere,
    trusts: null,
    cluster: { 'insecure-skip-tls-verify': true },
  },

  'an IPv6 address': { host: '[::1]' },
  'an IPv6 address that the certificate lacks': {
    host: '[::1]',
    serves: elsewhere,
    refused: /does not match/,
  },
  'an IPv4 address that the certificate lacks': { serves: elsewhere, refused: /does not match/ },
  'a DNS name as tls-server-name': named('api.invalid'),
  'an IPv4 address as tls-server-name': named('192.0.2.1'),
  'an IPv6 address as tls-server-name': named('2001:DB8:0::1'),
  'a tls-server-name that the certificate lacks': {
    cluster: { 'tls-server-name': '192.0.2.1' },
    refused: /does not match/,
  },

  'an HTTP proxy': { proxy: { url: 'http://127.0.0.1' } },
  'an HTTP proxy on IPv6': { proxy: { url: 'http://[::1]' } },
  'an HTTP proxy to an IPv6 address': {
    host: '[2001:db8::1]',
    serves: elsewhere,
    proxy: { url: 'http://127.0.0.1' },
  },
  'an HTTP proxy to a name that the certificate lacks': {
    host: 'other.invalid',
    proxy: { url: 'http://127.0.0.1' },
    refused: /does not match/,
  },
  'an HTTP proxy to plain HTTP': {
    serves: null,
    proxy: { url: 'http://me:s3cret@127.0.0.1', login: 'me:s3cret' },
  },
  HTTPS_PROXY: { host: 'api.invalid', proxy: { url: '127.0.0.1', variable: 'HTTPS_PROXY' } },
  'a proxy login with escapes': {
    proxy: { url: 'http://corp%5Cj%C3%B6:p%40ss%3A%25+@127.0.0.1', login: 'corp\\jö:p@ss:%+' },
  },
  'a proxy login with no password': { proxy: { url: 'http://token@127.0.0.1', login: 'token:' } },
  'a wrong proxy login': {
    proxy: { url: 'http://me:s3cret@127.0.0.1', login: 'me:other' },
    refused: /The proxy http:\/\/127.0.0.1:\d+ failed: It answered 407/,
  },

  "an HTTPS proxy under the cluster's authority": { proxy: { url: 'https://127.0.0.1', serves: usual } },
  'an HTTPS proxy on IPv6': { proxy: { url: 'https://[::1]', serves: usual } },
  'an HTTPS proxy that has the tls-server-name': {
    ...named('api.invalid'),
    proxy: { url: 'https://127.0.0.1', serves: elsewhere },
  },
  'an HTTPS proxy under an unknown authority': {
    proxy: { url: 'https://127.0.0.1', serves: await certificate('proxy', stranger, ['127.0.0.1']) },
    refused: /The proxy .* certificate/,
  },
  'an HTTPS proxy with the certificate of another host': {
    proxy: { url: 'https://127.0.0.1', serves: elsewhere },
    refused: /The proxy .* does not match/,
  },

  'a SOCKS proxy to an IPv4 address': { proxy: { url: 'socks5://127.0.0.1' } },
  'a SOCKS proxy to an IPv6 address': {
    host: '[2001:db8::1]',
    serves: elsewhere,
    proxy: { url: 'socks5://127.0.0.1' },
  },
  'a SOCKS proxy to plain HTTP': { serves: null, proxy: { url: 'socks5://127.0.0.1' } },
  'a SOCKS proxy on IPv6': { proxy: { url: 'socks5://[::1]' } },
  'a SOCKS proxy in HTTPS_PROXY': {
    host: 'api.invalid',
    proxy: { url: 'socks5h://127.0.0.1', variable: 'HTTPS_PROXY' },
  },
  'a SOCKS login with escapes': { proxy: { url: 'socks5://j%C3%B6:p%40ss%25@127.0.0.1', login: 'jö:p@ss%' } },
  'a SOCKS login with no password': { proxy: { url: 'socks5://token@127.0.0.1', login: 'token:' } },
  'a wrong SOCKS login': {
    proxy: { url: 'socks5://me:s3cret@127.0.0.1', login: 'me:other' },
    refused: /The proxy .* Authentication failed/,
  },
};

/** Many containers have no IPv6, not even on loopback. */
const hasIPv6 = Object.values(networkInterfaces()).some((list) =>
  list?.some(({ address }) => address === '::1'),
);
const cases = Object.entries(allCases).filter(
  ([, { host, proxy }]) => hasIPv6 || !`${host} ${proxy?.url}`.includes('[::1]'),
);

const loopbackOf = (text = '') => (text.includes('[::1]') ? '::1' : '127.0.0.1');
let kubeConfigs = 0;

function writeKubeConfig(cluster: object) {
  const content = {
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    clusters: [{ name: 'test', cluster }],
    users: [{ name: 'test', user: { token: fixture.kubeConfig.getCurrentUser()!.token } }],
  };
  return project.write(`kubeconfig-${kubeConfigs++}`, JSON.stringify(content));
}

/** Starts the case's servers. `asked` gathers what its proxy is asked for. */
async function setUp({ serves = usual, trusts = root, host = '127.0.0.1', cluster, env, proxy }: Case) {
  const port = await network.loadBalancer(fixture.kubeConfig, serves ?? undefined, loopbackOf(host));
  const asked = new Set<string>();
  let proxyUrl: string | undefined;
  if (proxy) {
    const options = {
      login: proxy.login,
      host: loopbackOf(proxy.url),
      upstream: { host: loopbackOf(host), port },
      onRequest: (target: string) => asked.add(target),
    };
    const started = proxy.url.startsWith('socks')
      ? network.socksProxy(options)
      : network.httpProxy(options, proxy.serves);
    proxyUrl = `${proxy.url}:${await started}`;
  }
  const kubeConfig = writeKubeConfig({
    server: `${serves ? 'https' : 'http'}://${host}:${port}`,
    'certificate-authority-data': serves && trusts ? btoa(trusts.cert) : undefined,
    'insecure-skip-tls-verify': !serves,
    'proxy-url': proxy?.variable ? undefined : proxyUrl,
    ...cluster,
  });
  // Each variable is set in every case, so that neither the machine's value nor that of another case counts.
  const variables = {
    HTTPS_PROXY: '',
    https_proxy: '',
    NO_PROXY: '',
    no_proxy: '',
    SSL_CERT_FILE: '',
    SSL_CERT_DIR: '',
  };
  return {
    kubeConfig,
    asked,
    env: { ...variables, ...env, ...(proxy?.variable && { [proxy.variable]: proxyUrl }) },
  };
}

/** Reads a Namespace under each kubeconfig, and prints its name or the whole error. It has to exit by itself. */
const program = project.write(
  'program.js',
  `import { text } from 'node:stream/consumers';
  import { inspect } from 'node:util';
  import { createClient, Operator } from '@steersman/core';
  import { Namespace } from '@steersman/core/kinds';

  async function withOurClient(kubeConfig) {
    const client = createClient({ kubeConfig });
    return client.get(Namespace, 'default').finally(() => client.close());
  }
  const read = globalThis.read ?? withOurClient;
  new Operator().events$.subscribe().unsubscribe();
  const results = [];
  for (const { kubeConfig, env } of JSON.parse(await text(process.stdin))) {
    Object.assign(process.env, env);
    results.push(await read(kubeConfig).then(({ metadata }) => metadata.name, (error) => inspect(error, { depth: 9 })));
  }
  console.log(JSON.stringify(results));`,
);

const withClientNode = project.write(
  'with-client-node.js',
  `import { CoreV1Api } from '@kubernetes/client-node';
  import { Operator } from '@steersman/core';

  globalThis.read = async (kubeConfig) =>
    (await new Operator({ kubeConfig }).getKubeConfig()).makeApiClient(CoreV1Api).readNamespace({ name: 'default' });
  await import('./program.js');`,
);

describe('in the same network as kubectl', () => {
  type Outcome = { result: string; asked: string[] };
  const outcomes: Record<string, Outcome[]> = {};

  // One process runs all cases, because starting a process takes much longer than a case.
  beforeAll(async () => {
    const setups = await Promise.all(cases.map(([, each]) => setUp(each)));
    const record = (client: string, results: string[]) => {
      outcomes[client] = setups.map(({ asked }, at) => ({ result: results[at]!, asked: [...asked] }));
      for (const { asked } of setups) asked.clear();
    };
    const ofKubectl = [];
    for (const { kubeConfig, env } of setups) {
      const parameters = ['--kubeconfig', kubeConfig, 'get', '--raw', '/api/v1/namespaces/default'];
      const { code, stdout, stderr } = await run(fixture.cluster.kubectlPath!, parameters, { env });
      ofKubectl.push(code === 0 ? JSON.parse(stdout).metadata.name : stderr);
    }
    record('kubectl', ofKubectl);

    const bundle = join(withoutPackages.path, 'bundle.mjs');
    await build({ ...bundleOptions(), entryPoints: [program], outfile: bundle });
    const programs = { core: [program], bundle: [...NODE_FLAGS, bundle], getKubeConfig: [withClientNode] };
    for (const [client, parameters] of Object.entries(programs)) {
      const { stdout, stderr } = await run(process.execPath, parameters, { input: JSON.stringify(setups) });
      if (stderr) throw new Error(`${client} printed: ${stderr}`);
      record(client, JSON.parse(stdout));
    }
  }, 180_000);

  it.each(cases.map(([name, each], at) => ({ name, at, ...each })))(
    '$name',
    ({ at, refused, proxy, serves }) => {
      const kubectl = outcomes['kubectl']![at]!;
      expect(kubectl.result).toMatch(refused ? /Unable to connect/ : /^default$/);
      if (proxy && !refused) expect(kubectl.asked).toHaveLength(1);
      // For plain HTTP, client-node keeps its own agent.
      for (const client of ['core', 'bundle', ...(serves === null ? [] : ['getKubeConfig'])]) {
        const outcome = outcomes[client]![at]!;
        expect({ client, ...outcome }).toEqual({
          client,
          result: expect.stringMatching(refused ?? /^default$/),
          asked: kubectl.asked,
        });
        expect(outcome.result).not.toContain('s3cret');
      }
    },
  );
});

it('still trusts NODE_EXTRA_CA_CERTS when the kubeconfig has no authority', async () => {
  const input = JSON.stringify([await setUp({ trusts: null })]);
  const env = { NODE_EXTRA_CA_CERTS: rootFile };
  expect(JSON.parse(await output(process.execPath, [program], { input, env }))).toEqual(['default']);
});

it("leaves the program's own fetch as it was", async () => {
  const port = await network.listen(createHttpServer((request, response) => request.pipe(response)));
  const script = project.write(
    'fetch.js',
    `import { createClient } from '@steersman/core';
    import { Namespace } from '@steersman/core/kinds';

    const client = createClient();
    await client.get(Namespace, 'default').finally(() => client.close());
    const options = { method: 'POST', body: 'echo', headers: { 'content-length': '4' } };
    console.log(await (await fetch('http://127.0.0.1:${port}', options)).text());`,
  );
  const env = { KUBECONFIG: fixture.cluster.kubeConfigPath };
  expect(await output(process.execPath, [script], { env })).toBe('echo\n');
});

describe.each(['http', 'socks5'])('a broken %s proxy', (scheme) => {
  async function clientThrough(onConnection: (socket: Socket) => void) {
    const proxyUrl = `${scheme}://127.0.0.1:${await network.listen(createServer(onConnection))}`;
    const { server } = fixture.kubeConfig.getCurrentCluster()!;
    const client = createClient({ kubeConfig: writeKubeConfig({ server, 'proxy-url': proxyUrl }) });
    fixture.defer(() => client.close());
    return client;
  }

  it('that hangs up fails the request after one attempt', async () => {
    let connections = 0;
    const client = await clientThrough(
      (socket) => void (connections++, socket.once('data', () => socket.end())),
    );
    await expect(client.get(Namespace, 'default')).rejects.toThrow(/The proxy .* failed/);
    expect(connections).toBe(1);
  });

  it('that stays silent loses its connection when the client closes', async () => {
    let closed: Promise<unknown> | undefined;
    const client = await clientThrough((socket) => {
      closed = once(socket, 'close');
      socket.once('data', () => void client.close());
    });
    await expect(client.get(Namespace, 'default')).rejects.toThrow(/The client is closed/);
    await closed;
  });
});

it.each([
  'an intermediate authority',
  'an IPv6 address as tls-server-name',
  'an HTTP proxy to plain HTTP',
  "an HTTPS proxy under the cluster's authority",
  'a SOCKS login with escapes',
])('TestCluster.connect and its fault proxy work with %s', async (name) => {
  const { kubeConfig } = await setUp(allCases[name]!);
  const cluster = await TestCluster.connect({ context: 'test', kubeConfigPath: kubeConfig });
  fixture.defer(() => cluster.stop());
  const client = createClient({ kubeConfig: (await cluster.startProxy()).kubeConfig });
  fixture.defer(() => client.close());
  expect(await client.get(Namespace, 'default')).toMatchObject({ metadata: { name: 'default' } });
});
