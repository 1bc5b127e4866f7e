import { BlockList, isIP } from 'node:net';
import { ConfigurationError } from '../../util/errors.ts';

/** As in kubectl, the environment's proxy is never used for this machine itself. */
const LOOPBACK = /^(localhost|127(\.\d+){3}|::1)$/;
const DEFAULT_PORTS: Record<string, number> = { 'http:': 80, 'https:': 443 };
const SOCKS_PORT = 1080;

/**
 * The proxy that the environment names for a server, by kubectl's rules. Node's own reading of these variables
 * knows no address ranges, and a range in `NO_PROXY` is how a pod exempts its own API server.
 */
export function proxyFromEnvironment(server: string, env: NodeJS.ProcessEnv): string | undefined {
  const url = new URL(server);
  const variable = url.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const read = (name: string): string => (env[name] || env[name.toLowerCase()] || '').trim();
  const proxy = read(variable);
  const { host, port } = addressOf(url);
  const exemptions = read('NO_PROXY')
    .toLowerCase()
    .split(/[,\s]+/);
  if (!proxy || LOOPBACK.test(host) || exemptions.some((entry) => exempts(entry, host, String(port))))
    return undefined;
  const proxyUrl = proxy.includes('://') ? proxy : `http://${proxy}`;
  if (isProxyUrl(proxyUrl)) return proxyUrl;
  throw new ConfigurationError(`${variable} must be a URL such as http://example.com:3128.`);
}

/** Whether the server is on this machine, or is that of the cluster in which this process runs. */
export function isNearby(serverUrl: string, env: NodeJS.ProcessEnv): boolean {
  const host = new URL(serverUrl).hostname.replace(/^\[|\]$/g, '');
  return LOOPBACK.test(host) || host === env['KUBERNETES_SERVICE_HOST'];
}

/** Whether the text is the URL of a supported kind of proxy. Never show the text: it may hold a password. */
export function isProxyUrl(text: string): boolean {
  return /^(https?|socks5h?):\/\/[^/]/i.test(text) && URL.canParse(text);
}

/** The host and port of a server or proxy, in the form that a socket takes. */
export function addressOf(url: URL): { host: string; port: number } {
  const port = url.port ? Number(url.port) : (DEFAULT_PORTS[url.protocol] ?? SOCKS_PORT);
  return { host: withoutBrackets(url.hostname), port };
}

/** The login in a proxy's URL, with its escapes undone. Either part may be empty, and neither has to be UTF-8. */
export function loginOf({ username, password }: URL): { username: Buffer; password: Buffer } | undefined {
  const toByte = (_: string, hex: string): string => String.fromCharCode(parseInt(hex, 16));
  const decode = (text: string): Buffer => Buffer.from(text.replace(/%([\da-f]{2})/gi, toByte), 'latin1');
  return username || password ? { username: decode(username), password: decode(password) } : undefined;
}

/** An IPv6 address without the brackets that it has in a URL. Any other host is returned as it is. */
export function withoutBrackets(host: string): string {
  return host.replace(/^\[(.*)]$/, '$1');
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

/** The family of an address, as a `BlockList` names it. */
export const familyOf = (address: string) => (isIP(address) === 4 ? 'ipv4' : 'ipv6');
