import { expect, it } from '@jest/globals';
import { isNearby, proxyFromEnvironment } from './proxy.ts';

const PROXY = 'http://proxy.invalid:3128';

it.each([
  ['https://api.invalid', { HTTPS_PROXY: PROXY, https_proxy: 'http://other.invalid' }, PROXY],
  ['https://api.invalid', { HTTPS_PROXY: '', https_proxy: PROXY }, PROXY],
  ['https://api.invalid', { HTTPS_PROXY: 'proxy.invalid:3128' }, PROXY],
  ['https://api.invalid', { HTTP_PROXY: PROXY }, undefined],
  ['http://api.invalid', { HTTP_PROXY: PROXY }, PROXY],
  ['https://localhost:6443', { HTTPS_PROXY: PROXY }, undefined],
  ['https://127.0.0.2', { HTTPS_PROXY: PROXY }, undefined],
  ['https://[::1]', { HTTPS_PROXY: PROXY }, undefined],
])('the proxy for %s under %j is %s', (server, env, proxy) => {
  expect(proxyFromEnvironment(server, env)).toBe(proxy);
});

it.each([
  ['10.96.0.1', '.svc, 10.96.0.0/12', true],
  ['10.112.0.1', '10.96.0.0/12', false],
  ['10.96.0.1', '10.96.0.1', true],
  ['10.96.0.1', '10.96.0.1:443', true],
  ['10.96.0.1:6443', '10.96.0.1:443', false],
  ['10.96.0.1', '10.96.0.0/99,10.96.0.0/,0.1', false],
  ['[fd00::1]', 'fd00::/108', true],
  ['[fd00::1]', 'FD00:0::1', true],
  ['[fd00::1]:6443', '[fd00::1]:6443', true],
  ['api.shop.invalid', 'shop.invalid', true],
  ['api.shop.invalid', '*.shop.invalid', true],
  ['shop.invalid', 'shop.invalid', true],
  ['shop.invalid', '.shop.invalid', false],
  ['workshop.invalid', 'shop.invalid', false],
  ['shop.invalid.', ',', false],
  ['shop.invalid', 'other.invalid,*', true],
])('whether %s is exempt under NO_PROXY=%s: %s', (host, NO_PROXY, exempt) => {
  expect(proxyFromEnvironment(`https://${host}`, { HTTPS_PROXY: PROXY, NO_PROXY })).toBe(
    exempt ? undefined : PROXY,
  );
});

it('names a variable that holds no usable URL, without its value', () => {
  expect(() =>
    proxyFromEnvironment('https://api.invalid', { HTTPS_PROXY: 'ftp://me:s3cret@proxy.invalid' }),
  ).toThrow(/^HTTPS_PROXY must be a URL such as http:\/\/example.com:3128.$/);
});

it.each([
  ['https://127.0.0.1:6443', undefined, true],
  ['https://10.96.0.1:443', '10.96.0.1', true],
  ['https://[fd00::1]:443', 'fd00::1', true],
  ['https://10.96.0.1:443', undefined, false],
  ['https://other-cluster.invalid', '10.96.0.1', false],
])('%s is nearby in a pod whose API server is %s: %s', (server, host, expected) => {
  expect(isNearby(server, { KUBERNETES_SERVICE_HOST: host })).toBe(expected);
});
