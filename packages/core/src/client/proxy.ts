import { BlockList, isIP } from 'node:net';
import { ConfigurationError } from '../resource/errors.ts';

/** As in kubectl, the environment's proxy is never used for this machine itself. */
const LOOPBACK = /^(localhost|127(\.\d+){3}|::1)$/;

/**
 * The proxy that the environment names for a server, by kubectl's rules. undici's own reading of these variables
 * knows no address ranges, and a range in `NO_PROXY` is how a pod exempts its own API server.
 */
export function proxyFromEnvironment(server: string, env: NodeJS.ProcessEnv): string | undefined {
  const url = new URL(server);
  const isSecure = url.protocol === 'https:';
  const variable = isSecure ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const read = (name: string): string => (env[name] || env[name.toLowerCase()] || '').trim();
  const proxy = read(variable);
  const host = withoutBrackets(url.hostname);
  const port = url.port || (isSecure ? '443' : '80');
  const exemptions = read('NO_PROXY')
    .toLowerCase()
    .split(/[,\s]+/);
  if (!proxy || LOOPBACK.test(host) || exemptions.some((entry) => exempts(entry, host, port)))
    return undefined;
  const proxyUrl = proxy.includes('://') ? proxy : `http://${proxy}`;
  if (isProxyUrl(proxyUrl)) return proxyUrl;
  throw new ConfigurationError(`${variable} must be a URL such as http://example.com:3128.`);
}

/** Whether the text names a proxy that we can speak to. Never show it: it may hold a password. */
export function isProxyUrl(text: string): boolean {
  return /^(https?|socks5):\/\//.test(text) && URL.canParse(text);
}

function exempts(entry: string, host: string, port: string): boolean {
  if (entry === '*') return true;
  const [, name = entry, onlyPort = port] = /^(\[.*]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (onlyPort !== port) return false;
  if (!isIP(host)) {
    const domain = name.replace(/^\*?\./, '');
    // "example.com" covers itself and its subdomains; ".example.com" only the subdomains.
    return domain !== '' && (host === name || host.endsWith(`.${domain}`));
  }
  const [address = '', bits] = withoutBrackets(name).split('/');
  const width = isIP(address) === 4 ? 32 : 128;
  if (!isIP(address) || (bits !== undefined && !(/^\d+$/.test(bits) && Number(bits) <= width))) return false;
  const range = new BlockList();
  range.addSubnet(address, Number(bits ?? width), familyOf(address));
  return range.check(host, familyOf(host));
}

const familyOf = (address: string) => (isIP(address) === 4 ? 'ipv4' : 'ipv6');
const withoutBrackets = (host: string): string => host.replace(/^\[(.*)]$/, '$1');
