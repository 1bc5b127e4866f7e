import { expect, test } from '@jest/globals';
import { systemClock } from '../../util/clock.ts';
import { CredentialSource } from './credentials.ts';
import { loadKubeConfig } from './kube-config.ts';
import { parseMemberKubeConfig } from './member-kube-config.ts';

const server = 'https://hush.example:6443';
const textOf = ({ cluster = {}, user = { token: 'hush' } as object, context = {}, top = {} }) =>
  JSON.stringify({
    clusters: [{ name: 'hush', cluster: { server, ...cluster } }],
    users: [{ name: 'hush', user }],
    contexts: [{ name: 'hush', context: { cluster: 'hush', user: 'hush', ...context } }],
    'current-context': 'hush',
    ...top,
  });
const twice = [{ name: 'hush' }, { name: 'hush' }];

test.each([
  ['"exec"', textOf({ user: { token: 'hush', exec: { command: 'hush' } } })],
  ['"exec"', textOf({ top: { users: [{ name: 'unused', user: { exec: {} } }] } })],
  ['"auth-provider"', textOf({ user: { 'auth-provider': { name: 'hush' } } })],
  ['"tokenFile"', textOf({ user: { tokenFile: '/hush' } })],
  ['"tokenFile"', textOf({ user: { 'token-file': '/hush' } })],
  ['"client-certificate"', textOf({ user: { 'client-certificate': '/hush' } })],
  ['"client-key"', textOf({ user: { token: 'hush', 'client-key': 'hush' } })],
  ['"certificate-authority"', textOf({ cluster: { 'certificate-authority': '/hush' } })],
  ['no credentials', textOf({ user: {} })],
  ['no credentials', textOf({ context: { user: 'hush-other' } })],
  ['a server such as', textOf({ cluster: { server: 'http://hush.example' } })],
  ['"insecure-skip-tls-verify"', textOf({ cluster: { 'insecure-skip-tls-verify': true } })],
  ['proxy-url', textOf({ cluster: { 'proxy-url': 'hush' } })],
  ['invalid namespace', textOf({ context: { namespace: '../hush' } })],
  ['selects no context', textOf({ top: { 'current-context': 'hush-other' } })],
  ['selects no context', ''],
  ['two users of one name', textOf({ top: { users: twice } })],
  ['not valid at users.0.user.as-user-extra.', textOf({ user: { 'as-user-extra': { hush: 1 } } })],
  ['not valid at its top level', '/var/run/hush'],
  ['cannot be parsed', 'token: "hush\n- ]'],
])('refuses with %s, and quotes nothing', (expected, text) => {
  expect(() => parseMemberKubeConfig(text)).toThrow(expected);
  expect(() => parseMemberKubeConfig(text)).toThrow(/^(?!.*hush)/s);
});

test('takes YAML as editors save it, and uses no proxy of the environment', async () => {
  const lines = [
    '\ufeff---',
    `clusters: [{ name: a, cluster: { server: "${server}/" } }]`,
    'users: [{ name: a, user: { token: hush } }]',
    'contexts: [{ name: a, context: { cluster: a, user: a, namespace: apps } }]',
    '---',
  ];
  const source = new CredentialSource(loadKubeConfig(parseMemberKubeConfig(lines.join('\r\n'))), systemClock);
  expect(source).toMatchObject({ server, namespace: 'apps', proxyUrl: false });
  expect((await source.current()).headers).toEqual({ authorization: 'Bearer hush' });
});
