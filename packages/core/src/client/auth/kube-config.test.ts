import { delimiter } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import { KubeConfig } from '@kubernetes/client-node';
import { stringify } from 'yaml';
import { ConfigurationError } from '../../util/errors.ts';
import { kubeConfigOf, useFolder } from './kube-config.fixture.ts';
import { findKubeConfig, loadKubeConfig, resolveContext, toClientNode } from './kube-config.ts';

const { path, write } = useFolder();
const SERVICE_ACCOUNT = 'pod/var/run/secrets/kubernetes.io/serviceaccount';
const find = (env = {}) => findKubeConfig(env, path('home'), path('pod'));
const listing = (...files: string[]) => ({ KUBECONFIG: files.join(delimiter) });

function failure(load: () => unknown) {
  try {
    load();
  } catch (error) {
    expect(error).toBeInstanceOf(ConfigurationError);
    return inspect(error);
  }
  throw new Error('It was accepted.');
}

describe('the default search', () => {
  it('prefers KUBECONFIG to the home folder', () => {
    write('home/.kube/config', kubeConfigOf({}, {}, 'home'));
    expect(find(listing(write('a', kubeConfigOf({}, {}, 'a')))).currentContext).toBe('a');
    expect(find({ KUBECONFIG: '' }).currentContext).toBe('home');
  });

  it("uses the pod's service account last", () => {
    write(`${SERVICE_ACCOUNT}/token`, 'token');
    write(`${SERVICE_ACCOUNT}/namespace`, 'shop');
    const pod = { KUBERNETES_SERVICE_HOST: 'fd00::1', KUBERNETES_SERVICE_PORT: '443' };
    const { cluster, context } = resolveContext(find(pod));
    expect([cluster.server, context.namespace]).toEqual(['https://[fd00::1]:443', 'shop']);
    write('home/.kube/config', kubeConfigOf({}, {}, 'home'));
    expect(find(pod).currentContext).toBe('home');
  });

  it('says so when nothing is configured, instead of trying localhost', () => {
    expect(failure(find)).toMatch(/No cluster is configured.*Set KUBECONFIG/);
  });

  it('tells a pod without a token how to get one', () => {
    expect(failure(() => find({ KUBERNETES_SERVICE_HOST: 'fd00::1' }))).toContain(
      'automountServiceAccountToken',
    );
  });

  it("does not fall back to the home folder's cluster when KUBECONFIG is misspelt", () => {
    write('home/.kube/config', kubeConfigOf());
    expect(failure(() => find(listing(path('typo'))))).toContain(
      `KUBECONFIG: Cannot read the kubeconfig ${path('typo')}: ENOENT`,
    );
  });
});

describe('several files', () => {
  it('takes the current context of the first that has one, past missing and empty files', () => {
    const files = [
      path('missing'),
      write('empty', ''),
      write('unselected', { ...kubeConfigOf({}, {}, 'unselected'), 'current-context': '' }),
      write('dev', kubeConfigOf({}, {}, 'dev')),
      write('prod', kubeConfigOf({}, {}, 'prod')),
    ];
    expect(resolveContext(find(listing(...files))).cluster.server).toBe('https://dev.invalid');
  });

  it('takes the whole first entry of a name', () => {
    const first = write('first', kubeConfigOf({ token: 'first' }));
    const second = write(
      'second',
      kubeConfigOf({ token: 'second', as: 'root' }, { server: 'https://b.invalid' }),
    );
    const { cluster, user } = resolveContext(find(listing(first, second, first)));
    expect([cluster.server, user.token, user.impersonateUser]).toEqual([
      'https://main.invalid',
      'first',
      undefined,
    ]);
  });

  it('resolves each path against the file that holds it', () => {
    const first = write('a/config', {
      ...kubeConfigOf({}, { 'certificate-authority': 'ca.crt' }),
      users: null,
    });
    const second = write(
      'b/config',
      kubeConfigOf({ tokenFile: '../token', exec: { command: './bin/login' } }),
    );
    const { cluster, user } = resolveContext(find(listing(first, second)));
    expect([cluster.caFile, user.tokenFile, user.exec.command]).toEqual(
      ['a/ca.crt', 'token', 'b/bin/login'].map(path),
    );
  });
});

describe('a file', () => {
  const document = kubeConfigOf({ token: 's3cret' }, { server: 'https://main.invalid/k8s/' });
  const yaml = stringify(document);

  it.each([
    ['a byte order mark', `\uFEFF${yaml}`],
    ['CRLF', yaml.replaceAll('\n', '\r\n')],
    ['JSON, tabs and a byte order mark', `\uFEFF${JSON.stringify(document, null, '\t')}`],
    ['an unfinished entry that is not in use', `${yaml}  - name: draft\n`],
  ])('may have %s', (_, content) => {
    const { cluster, user } = resolveContext(loadKubeConfig(write('config', content)));
    expect([cluster.server, user.token]).toEqual(['https://main.invalid/k8s', 's3cret']);
  });

  it("has kubectl's booleans, and no dates", () => {
    const content = yaml
      .replace(/( +)server:/, '$1insecure-skip-tls-verify: yes\n$&')
      .replace('s3cret', '2020-01-01');
    const { cluster, user } = resolveContext(loadKubeConfig(write('config', content)));
    expect([cluster.skipTLSVerify, user.token]).toEqual([true, '2020-01-01']);
  });

  it.each([
    ['broken YAML', `${yaml}     bad: [`, /cannot be parsed \(line \d+/],
    ['a token that reads as an alias', yaml.replace('s3cret', '*s3cret'), /cannot be parsed \(line \d+/],
    ['UTF-16', Buffer.from(`\uFEFF${yaml}`, 'utf16le'), /UTF-8/],
    ['two documents', `${yaml}---\n${yaml}`, /cannot be parsed \(line \d+/],
    ['a bare token', 's3cret', /not a valid kubeconfig/],
    ['a field of the wrong type', kubeConfigOf({ token: ['s3cret'] }), /users\[0]\.user\.token/],
    [
      'no current context',
      { ...document, 'current-context': null },
      /selects no context.*"main".*use-context/,
    ],
    ['an unknown context', { ...document, 'current-context': 'gone' }, /no context named "gone"/],
    ['an unknown user', { ...document, users: [] }, /no user named "main"/],
    [
      'one name twice',
      { ...document, users: [...document.users, ...document.users] },
      /two users named "main"/,
    ],
    ['a server that is no URL', kubeConfigOf({}, { server: 'me:s3cret@host' }), /needs a server such as/],
    [
      'a proxy that is no URL',
      kubeConfigOf({}, { 'proxy-url': 'me:s3cret@host' }),
      /needs a proxy-url such as/,
    ],
  ])('is refused for %s, by name and without its secrets', (_, content, cause) => {
    const message = failure(() => loadKubeConfig(write('config', content)));
    expect(message).toMatch(cause);
    expect(message).toContain(path('config'));
    expect(message).not.toContain('s3cret');
  });

  it.each([yaml, JSON.stringify(document)])(
    'is not shown when its content is given as its path',
    (content) => {
      const message = failure(() => loadKubeConfig(content));
      expect(message).toContain('in place of a path');
      expect(message).not.toContain('s3cret');
    },
  );

  it("lends its tokenFile to client-node's own APIs", async () => {
    write('token', 'from-file\n');
    const options = {};
    await (
      await toClientNode(loadKubeConfig(write('config', kubeConfigOf({ tokenFile: 'token' }))))
    ).applyToHTTPSOptions(options);
    expect(options).toMatchObject({ headers: { Authorization: 'Bearer from-file' } });
  });
});

describe('a KubeConfig', () => {
  it('is copied, so that switching its context later changes nothing', () => {
    const given = new KubeConfig();
    given.loadFromString(stringify(kubeConfigOf()));
    const loaded = loadKubeConfig(given);
    given.setCurrentContext('other');
    expect(resolveContext(loaded).cluster.server).toBe('https://main.invalid');
  });

  it("is refused when it is client-node's stand-in for a missing configuration", () => {
    const given = new KubeConfig();
    given.loadFromClusterAndUser({ name: 'cluster', server: 'http://localhost:8080' } as never, {
      name: 'user',
    });
    expect(failure(() => loadKubeConfig(given))).toContain('No cluster is configured');
  });

  it('is refused when its authenticators are not where client-node has kept them so far', () => {
    const given = new KubeConfig();
    given.loadFromString(stringify(kubeConfigOf()));
    const authenticator = { isAuthProvider: () => true, applyAuthentication: async () => {} };
    given.addAuthenticator(authenticator);
    expect(loadKubeConfig(given).authenticators).toEqual([authenticator]);
    Reflect.deleteProperty(given, 'custom_authenticators');
    expect(failure(() => loadKubeConfig(given))).toContain('whose authenticators cannot be read');
  });

  it('is refused when nothing was loaded into it', () => {
    expect(failure(() => loadKubeConfig(new KubeConfig()))).toContain('selects no context');
  });

  it.each(['', null, kubeConfigOf()])('cannot be replaced by %j', (source) => {
    expect(failure(() => loadKubeConfig(source as never))).toContain('The option "kubeConfig" must be');
  });
});
