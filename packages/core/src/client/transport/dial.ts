import { X509Certificate } from 'node:crypto';
import { isIP, type Socket } from 'node:net';
import { checkServerIdentity, createSecureContext, type PeerCertificate } from 'node:tls';
import { loadUndici } from '../../util/lazy-libraries.cts';
import type { TlsOptions } from '../auth/credentials.ts';
import { addressOf, withoutBrackets } from './proxy.ts';
import { systemAuthorities } from '../auth/system-trust.ts';

/** How long each step of connecting may take: TCP and TLS to a proxy, its tunnel, and TCP and TLS to the server. */
export const CONNECT_TIMEOUT = 10_000;

/** Opens one more socket. Given a `tunnel`, it runs TLS over that in place of a new TCP connection. */
export type Dial = (tunnel?: Socket) => Promise<Socket>;

/** Dials the API server. Only the kubeconfig's authority is trusted, or the system's if it names none. */
export function serverDialer(server: URL, tls: TlsOptions): Dial {
  const authorities = () => (tls.ca ? [tls.ca] : systemAuthorities(process.env));
  return dialer(server, tls, [tls.servername ?? server.hostname], authorities);
}

/**
 * Dials a proxy. kubectl gives an `https://` proxy all of the cluster's TLS settings, `tls-server-name` included, so
 * these are accepted. So are the proxy's own name and the system's authorities, as for any other HTTPS host.
 */
export function proxyDialer(proxy: URL, tls: TlsOptions): Dial {
  const authorities = () => [...(tls.ca ? [tls.ca] : []), ...systemAuthorities(process.env)];
  return dialer(proxy, tls, [proxy.hostname, ...(tls.servername ? [tls.servername] : [])], authorities);
}

/** The peer's certificate must be valid for one of `names`. The first is announced by SNI. */
function dialer(url: URL, tls: TlsOptions, names: [string, ...string[]], authorities: () => string[]): Dial {
  const isSecure = url.protocol === 'https:';
  const { cert, key, rejectUnauthorized } = tls;
  const connect = loadUndici().buildConnector({
    timeout: CONNECT_TIMEOUT,
    ...(isSecure && {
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
      checkServerIdentity(_, certificate) {
        const mismatches = names.map((name) => mismatchOf(withoutBrackets(name), certificate));
        return mismatches.every(Boolean) ? mismatches[0] : undefined;
      },
    }),
  });
  const { host, port } = addressOf(url);
  const target = {
    protocol: isSecure ? 'https:' : 'http:',
    hostname: host,
    port: String(port),
    // SNI carries DNS names only, and newer versions of Node throw when they are given an address.
    servername: isIP(withoutBrackets(names[0])) ? undefined : names[0],
  };
  return async (httpSocket) => {
    if (httpSocket && !isSecure) return httpSocket;
    return new Promise((resolve, reject) =>
      connect({ ...target, httpSocket }, (error, socket) => (error ? reject(error) : resolve(socket))),
    );
  };
}

/** OpenSSL compares addresses here, because some releases of Node 22, 24 and 26 match no IPv6 address at all. */
function mismatchOf(name: string, certificate: PeerCertificate): Error | undefined {
  if (!isIP(name)) return checkServerIdentity(name, certificate);
  if (new X509Certificate(certificate.raw).checkIP(name)) return undefined;
  const message = `The address ${name} does not match the certificate's names: ${certificate.subjectaltname ?? 'none'}`;
  return Object.assign(new Error(message), { code: 'ERR_TLS_CERT_ALTNAME_INVALID' });
}
