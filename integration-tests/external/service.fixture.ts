import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import {
  conditionsSchema,
  defineResource,
  ExternalBulkDependentResource,
  TerminalError,
  type Duration,
  type ResourceOf,
} from '@steersman/core';
import { ConfigMap, Secret } from '@steersman/core/kinds';
import * as z from 'zod';

export const Fleet = defineResource({
  group: 'external.test.steersman.dev',
  version: 'v1',
  kind: 'Fleet',
  spec: z.object({ servers: z.array(z.string()), size: z.int().default(1) }),
  status: z.object({ observedGeneration: z.int().optional(), conditions: conditionsSchema }),
});
export type Fleet = ResourceOf<typeof Fleet>;

export interface Server {
  id: string;
  fleet: string;
  name: string;
  size: number;
}
type NewServer = Omit<Server, 'id'>;

/**
 * A cloud on loopback, as strict as real ones: it chooses ids, allows equal names, remembers idempotency keys beyond
 * a deletion, and refuses a known key with other content.
 */
export async function startService() {
  const keys = new Map<string, { body: string; server: Server }>();
  const state = {
    servers: new Map<string, Server>(),
    /** Each write that took effect, as `POST fleet/name`. */
    writes: [] as string[],
    reads: 0,
    /** Returns where a write's caller is left without an answer, if anywhere. */
    hang: (_fleet: string): 'request' | 'response' | undefined => undefined,
    /** Whether reads leave a server out. */
    hides: (_server: Server) => false,
    /** Whether a deletion is accepted, but not carried out. */
    lingers: false,
    isDown: false,
  };
  const write = (method: string, id: string, body: string, key: string): [number, Server?] => {
    const known = keys.get(key);
    if (known) return known.body === body ? [200, known.server] : [422];
    const server: Server = { ...state.servers.get(id), ...JSON.parse(body), id: id || `s-${keys.size}` };
    if (server.size < 0) return [400];
    if (method === 'POST') keys.set(key, { body, server });
    if (method !== 'DELETE') state.servers.set(server.id, server);
    else if (!state.lingers) state.servers.delete(id);
    state.writes.push(`${method} ${server.fleet}/${server.name}`);
    return [200, server];
  };
  const http = createServer(async (request, response) => {
    const { method = '', url = '', headers } = request;
    const body = await text(request).catch(() => undefined);
    if (state.isDown || body === undefined) return void response.writeHead(503).end();
    if (method === 'GET') {
      state.reads++;
      return void response.end(
        JSON.stringify([...state.servers.values()].filter((one) => !state.hides(one))),
      );
    }
    const hang = state.hang(JSON.parse(body).fleet);
    if (hang === 'request') return;
    const [status, server] = write(method, url.slice(1), body, String(headers['idempotency-key']));
    if (!hang) response.writeHead(status).end(JSON.stringify(server));
  });
  await once(http.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${(http.address() as AddressInfo).port}`;

  const call = async <T>(method: string, id: string, signal: AbortSignal, body?: object, key = '') => {
    const headers = { 'idempotency-key': key };
    const response = await fetch(`${origin}/${id}`, { method, signal, headers, body: JSON.stringify(body) });
    if (response.ok) return (await response.json()) as T;
    throw new (response.status < 500 ? TerminalError : Error)(`The service answered ${response.status}`);
  };
  return Object.assign(state, {
    list: (signal: AbortSignal) => call<Server[]>('GET', '', signal),
    create: (server: NewServer, key: string, signal: AbortSignal) =>
      call<Server>('POST', '', signal, server, key),
    update: (server: Server, signal: AbortSignal) => call<Server>('PUT', server.id, signal, server),
    remove: (server: Server, signal: AbortSignal) => call<Server>('DELETE', server.id, signal, server),
    /** A fleet's servers, as `name:size`. */
    of: (fleet: string) =>
      [...state.servers.values()]
        .filter((one) => one.fleet === fleet)
        .map(({ name, size }) => `${name}:${size}`)
        .toSorted(),
    close() {
      http.close().closeAllConnections();
    },
  });
}
export type Service = Awaited<ReturnType<typeof startService>>;

/** How the dependent finds its servers. */
export const MODES = [
  'by owner',
  'all at once',
  'by state in a Secret',
  'all at once by state in a ConfigMap',
] as const;
export type Mode = (typeof MODES)[number];

/** A fleet's servers as a dependent. With state, it finds them by nothing but their recorded ids. */
export function serversOf(service: Service, mode: Mode, namespace: string, period: Duration = '1h') {
  const hasState = mode.includes('state');
  const isAllAtOnce = mode.includes('all at once');
  return new ExternalBulkDependentResource<Server, NewServer, Fleet>({
    name: 'servers',
    period,
    desired: ({ metadata, spec }) =>
      spec.servers.map((name) => ({ fleet: metadata.name, name, size: spec.size })),
    fetch: isAllAtOnce
      ? undefined
      : async ({ metadata }, { signal, recorded }) =>
          (await service.list(signal)).filter(({ id, fleet }) =>
            hasState ? recorded.includes(id) : fleet === metadata.name,
          ),
    fetchAll: isAllAtOnce
      ? async ({ signal, recorded }) =>
          (await service.list(signal)).flatMap((server) => {
            const fleet = hasState ? recorded.get(server.id) : { name: server.fleet, namespace };
            return fleet ? [[fleet, server] as const] : [];
          })
      : undefined,
    id: ({ name }) => name,
    state: hasState ? { in: isAllAtOnce ? ConfigMap : Secret, of: ({ id }) => id } : undefined,
    create: (desired, { idempotencyKey, signal }) => service.create(desired, idempotencyKey, signal),
    update: (actual, desired, { signal }) => service.update({ ...actual, ...desired }, signal),
    delete: (actual, { signal }) => service.remove(actual, signal),
  });
}
