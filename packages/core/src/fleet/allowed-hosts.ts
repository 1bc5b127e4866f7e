/**
 * Where a member may be. A tenant writes the kubeconfig, and the operator's pod can reach more than that tenant can.
 *
 * Private addresses are allowed by default, because most members have one. A name is judged by what it resolves to at
 * the moment of each connection, so changing its DNS record later gains nothing.
 */
import { lookup } from 'node:dns';
import { BlockList, isIP, type LookupFunction } from 'node:net';
import * as z from 'zod';
import type { MemberKubeConfig } from '../client/auth/member-kube-config.ts';
import { addressOf, familyOf } from '../client/transport/proxy.ts';
import { ConfigurationError } from '../util/errors.ts';

/** No API server is at these, and the services that hand out a node's cloud credentials are. */
const RESERVED = [
  // Unspecified, link-local and multicast. The last is the link-local range behind NAT64.
  ['0.0.0.0/8', '::', '169.254.0.0/16', 'fe80::/10', '224.0.0.0/3', 'ff00::/8', '64:ff9b::a9fe:0/112'],
  // The other metadata addresses of AWS, Google, Azure, Alibaba and Oracle.
  ['fd00:ec2::/32', 'fd20:ce::254', '168.63.129.16', '100.100.100.200', '192.0.0.192', 'fd00:c1::a9fe:a9fe'],
].flat();
const LOOPBACK = ['127.0.0.0/8', '::1'];

const HOST_NAME = /^(\*\.)?([a-z\d][a-z\d-]*\.)*[a-z][a-z\d-]*$/;
const HINT = 'must be a lower-case host name, "*.<domain>", an address, or a range such as "10.0.0.0/8"';

/** Checks the option `allowedHosts`. */
export const allowedHostsSchema = z
  .array(z.union([z.ipv4(), z.ipv6(), z.cidrv4(), z.cidrv6(), z.string().regex(HOST_NAME, HINT)], HINT))
  .min(1);

/** The `cause` of the `ConnectionError` for a name that resolves to no allowed address. */
export const HOST_NOT_ALLOWED = 'HOST_NOT_ALLOWED';

/** What a primary says of such a member. Like every message, it does not quote the kubeconfig. */
export const HOST_REFUSAL =
  "The kubeconfig leads to an address that is link-local, is a metadata service, is the operator's own, or is outside " +
  'the fleet\'s option "allowedHosts". Give the address at which other machines reach the API server.';

/** One fleet's rule for the addresses of its members. */
export class AllowedHosts {
  readonly #refused: BlockList;
  /** Absent if any host is allowed that is not refused. */
  readonly #listed: { readonly names: readonly string[]; readonly ranges: BlockList } | undefined;

  /** An operator whose own API server is on loopback is being developed or tested, so its members may be there too. */
  constructor(entries: readonly string[] | undefined, ownServer: string) {
    const { host } = addressOf(new URL(ownServer));
    const isLocal = host === 'localhost' || isLoopback(host);
    this.#refused = rangesOf(entries || isLocal ? RESERVED : [...RESERVED, ...LOOPBACK]);
    this.#listed = entries && {
      names: entries.filter((entry) => HOST_NAME.test(entry)),
      ranges: rangesOf(entries.filter((entry) => !HOST_NAME.test(entry))),
    };
  }

  /** Whether a host may be reached at this address. If nobody here resolves it, the address is the host itself. */
  allows(host: string, address = host): boolean {
    if (contains(this.#refused, address)) return false;
    if (!this.#listed) return true;
    // A tenant may control a name below a listed domain, so a wildcard does not lead into the operator's own pod.
    const matches = (name: string): boolean =>
      name.startsWith('*') ? host.endsWith(name.slice(1)) && !isLoopback(address) : host === name;
    return this.#listed.names.some(matches) || contains(this.#listed.ranges, address);
  }

  /** Judges all but a server's name that {@link lookup} is going to resolve. A proxy resolves its server itself. */
  check({ server, proxyUrl }: Pick<MemberKubeConfig, 'server' | 'proxyUrl'>): void {
    if (proxyUrl && !this.#listed) {
      throw new ConfigurationError(
        'The kubeconfig has a "proxy-url". Remove it, or list the proxy and the server in the fleet\'s option "allowedHosts".',
      );
    }
    const hostOf = (url: string): string => addressOf(new URL(url)).host;
    const hosts = proxyUrl ? [proxyUrl, server].map(hostOf) : [hostOf(server)].filter((host) => isIP(host));
    if (!hosts.every((host) => this.allows(host))) throw new ConfigurationError(HOST_REFUSAL);
  }

  /** Resolves a name for a socket, and leaves out the addresses that are not allowed. */
  readonly lookup: LookupFunction = (host, options, done) =>
    lookup(host, { ...options, all: true }, (error, found) => {
      const allowed = error ? [] : found.filter(({ address }) => this.allows(host, address));
      const [first] = allowed;
      if (!first) done(error ?? Object.assign(new Error(HOST_REFUSAL), { code: HOST_NOT_ALLOWED }), []);
      else if (options.all) done(null, allowed);
      else done(null, first.address, first.family);
    });
}

function isLoopback(host: string): boolean {
  return contains(rangesOf(LOOPBACK), host);
}

function rangesOf(entries: readonly string[]): BlockList {
  const ranges = new BlockList();
  for (const entry of entries) {
    const [address = '', bits] = entry.split('/');
    if (bits) ranges.addSubnet(address, Number(bits), familyOf(address));
    else ranges.addAddress(address, familyOf(address));
  }
  return ranges;
}

/** A range of IPv4 addresses also contains their IPv6 forms, such as `::ffff:127.0.0.1`. */
function contains(ranges: BlockList, host: string): boolean {
  return isIP(host) !== 0 && ranges.check(host, familyOf(host));
}
