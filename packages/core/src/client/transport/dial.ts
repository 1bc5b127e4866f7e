import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect as connectTcp, isIP, type LookupFunction, type Socket } from 'node:net';
import {
  checkServerIdentity,
  connect as connectTls,
  createSecureContext,
  type ConnectionOptions,
  type PeerCertificate,
} from 'node:tls';
import type { TlsOptions } from '../auth/credentials.ts';
import { addressOf, withoutBrackets } from './proxy.ts';
import { systemAuthorities } from '../auth/system-trust.ts';

/** How long each step of connecting may take: TCP and TLS to a proxy, its tunnel, and TCP and TLS to the server. */
export const CONNECT_TIMEOUT = 10_000;

/** After so long a silence, the kernel asks whether the peer is still there. */
const TCP_KEEP_ALIVE = 60_000;

/** Opens one more socket, and offers `protocols` by ALPN. Given a `tunnel`, it runs TLS over that in place of TCP. */
export type Dial = (protocols?: string[], tunnel?: Socket) => Promise<Socket>;

/** Dials the API server. Only the kubeconfig's authority is trusted, or the system's if it names none. */
export function serverDialer(server: URL, tls: TlsOptions, lookup?: LookupFunction): Dial {
  const authorities = () => (tls.ca ? [tls.ca] : systemAuthorities(process.env));
  return dialer(server, tls, [tls.servername ?? server.hostname], authorities, lookup);
}

/**
 * Dials a proxy. kubectl gives an `https://` proxy all of the cluster's TLS settings, `tls-server-name` included, so
 * these are accepted. So are the proxy's own name and the system's authorities, as for any other HTTPS host.
 */
export function proxyDialer(proxy: URL, tls: TlsOptions, lookup?: LookupFunction): Dial {
  const authorities = () => [...(tls.ca ? [tls.ca] : []), ...systemAuthorities(process.env)];
  return dialer(
    proxy,
    tls,
    [proxy.hostname, ...(tls.servername ? [tls.servername] : [])],
    authorities,
    lookup,
  );
}

/** The peer's certificate must be valid for one of `names`. The first is announced by SNI. */
function dialer(
  url: URL,
  tls: TlsOptions,
  names: [string, ...string[]],
  authorities: () => string[],
  lookup: LookupFunction | undefined,
): Dial {
  const address = { ...addressOf(url), lookup };
  const dialTcp = (): Promise<Socket> =>
    untilOpen(connectTcp(address).setNoDelay().setKeepAlive(true, TCP_KEEP_ALIVE), 'connect');
  if (url.protocol !== 'https:') return async (_, tunnel) => tunnel ?? dialTcp();

  const { cert, key, rejectUnauthorized } = tls;
  const options: ConnectionOptions = {
    // All sockets share one context, or each would parse the certificates again.
    secureContext: createSecureContext({
      cert,
      key,
      ca: rejectUnauthorized ? authorities() : [],
      // kubectl trusts each certificate that it is given, also an intermediate authority or the server's own.
      // Without this option, OpenSSL insists on a chain that ends at a self-signed root.
      allowPartialTrustChain: true,
    }),
    rejectUnauthorized,
    // SNI carries DNS names only, and newer versions of Node throw when they are given an address.
    servername: isIP(withoutBrackets(names[0])) ? undefined : names[0],
    checkServerIdentity(_, certificate) {
      const mismatches = names.map((name) => mismatchOf(withoutBrackets(name), certificate));
      return mismatches.every(Boolean) ? mismatches[0] : undefined;
    },
  };
  return async (ALPNProtocols = ['http/1.1'], tunnel) =>
    untilOpen(
      connectTls({ ...options, ALPNProtocols, socket: tunnel ?? (await dialTcp()) }),
      'secureConnect',
    );
}

async function untilOpen(socket: Socket, event: 'connect' | 'secureConnect'): Promise<Socket> {
  const giveUp = (): void =>
    void socket.destroy(new Error(`Connecting took more than ${CONNECT_TIMEOUT / 1000} s.`));
  const timer = setTimeout(giveUp, CONNECT_TIMEOUT);
  // Whoever gets the socket listens for its errors. One that comes before that must not end the process.
  socket.on('error', () => {});
  await once(socket, event).finally(() => clearTimeout(timer));
  return socket;
}

/** OpenSSL compares addresses here, because some releases of Node 22, 24 and 26 match no IPv6 address at all. */
function mismatchOf(name: string, certificate: PeerCertificate): Error | undefined {
  if (!isIP(name)) return checkServerIdentity(name, certificate);
  if (new X509Certificate(certificate.raw).checkIP(name)) return undefined;
  const message = `The address ${name} does not match the certificate's names: ${certificate.subjectaltname ?? 'none'}`;
  return Object.assign(new Error(message), { code: 'ERR_TLS_CERT_ALTNAME_INVALID' });
}
