/** These only judge texts. No name is resolved, and no socket is opened. */
import { expect, test } from '@jest/globals';
import { AllowedHosts, allowedHostsSchema } from './allowed-hosts.ts';

const IN_CLUSTER = 'https://10.96.0.1:443';

function verdict(hosts: AllowedHosts, host: string, proxyUrl?: string): string {
  try {
    hosts.check({ server: `https://${host}:6443`, proxyUrl });
    return 'allowed';
  } catch (error) {
    return (error as Error).message.includes('"proxy-url"') ? 'no proxy' : 'refused';
  }
}

const RESERVED = [
  [
    '169.254.169.254',
    '2852039166',
    '0xa9.0xfe.0xa9.0xfe',
    '[::ffff:169.254.169.254]',
    '[64:ff9b::a9fe:a9fe]',
  ],
  ['[fe80::1]', '[fd00:ec2::254]', '100.100.100.200', '168.63.129.16', '0.0.0.0', '[::]', '255.255.255.255'],
].flat();

test.each(RESERVED)('%s is refused, whatever is listed', (host) => {
  for (const entries of [undefined, ['0.0.0.0/0', '::/0']])
    expect(verdict(new AllowedHosts(entries, 'https://127.0.0.1'), host)).toBe('refused');
});

test.each(['10.1.2.3', '192.168.0.9', '100.64.0.1', '203.0.113.7', '[fd12::1]'])('%s is allowed', (host) => {
  expect(verdict(new AllowedHosts(undefined, IN_CLUSTER), host)).toBe('allowed');
});

test.each(['127.0.0.1', '127.9', '[::1]', '[::ffff:7f00:1]'])(
  '%s is allowed only beside an API server on loopback, or if it is listed',
  (host) => {
    expect(verdict(new AllowedHosts(undefined, IN_CLUSTER), host)).toBe('refused');
    expect(verdict(new AllowedHosts(undefined, 'https://localhost:6443'), host)).toBe('allowed');
    expect(verdict(new AllowedHosts(['127.0.0.0/8', '::1'], IN_CLUSTER), host)).toBe('allowed');
  },
);

test('a name is judged by the list and by what it resolves to', () => {
  const hosts = new AllowedHosts(['*.fleet.example', 'one.example', '10.8.0.0/16'], IN_CLUSTER);
  expect(hosts.allows('a.fleet.example', '203.0.113.7')).toBe(true);
  expect(hosts.allows('one.example', '203.0.113.7')).toBe(true);
  expect(hosts.allows('other.example', '10.8.1.1')).toBe(true);
  for (const name of ['myfleet.example', 'a.one.example', 'a.fleet.example.com'])
    expect(hosts.allows(name, '10.9.1.1')).toBe(false);
  for (const address of ['169.254.169.254', 'fe80::1%eth0', '127.0.0.1', '::1'])
    expect([address, hosts.allows('a.fleet.example', address)]).toEqual([address, false]);
  expect(hosts.allows('one.example', '127.0.0.1')).toBe(true);
  expect(new AllowedHosts(undefined, IN_CLUSTER).allows('any.example', '127.0.0.1')).toBe(false);
});

test('a proxy and the server behind it both have to be listed', () => {
  expect(verdict(new AllowedHosts(undefined, IN_CLUSTER), 'a.example', 'http://10.0.0.1')).toBe('no proxy');
  const hosts = new AllowedHosts(['10.0.0.1', 'a.example'], IN_CLUSTER);
  expect(verdict(hosts, 'a.example', 'http://10.0.0.1')).toBe('allowed');
  expect(verdict(hosts, 'b.example', 'http://10.0.0.1')).toBe('refused');
  expect(verdict(hosts, 'a.example', 'socks5://10.0.0.2')).toBe('refused');
});

test.each(['*', 'https://a.example', 'a.example:6443', '10.0.0.0/33', '10.0.0', 'A.example', ''])(
  'the entry "%s" is refused, since it would match nothing',
  (entry) => expect(allowedHostsSchema.safeParse([entry]).error?.message).toContain('host name'),
);
