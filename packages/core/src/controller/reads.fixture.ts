import { parseSelectors } from '../cache/selectors.ts';
import { ApiError } from '../client/errors.ts';
import { Connection } from '../client/transport/connection.ts';
import type { ApiRequest, ApiResponse } from '../client/transport/exchange.ts';
import { ConfigMap, Secret } from '../resource/kinds.ts';
import type { KubernetesObject } from '../resource/object.ts';

/** A Secret, or a ConfigMap as a primary. */
export type Stored = KubernetesObject & { data?: Record<string, string> };

/** What a write sets. */
export interface Content {
  readonly data: Record<string, string>;
  readonly labels?: Record<string, string>;
}

interface Change {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED';
  readonly object: Stored;
}

/**
 * A history of changes, and a connection to it on which the test decides when each request is served, when its
 * response arrives, and when each watch takes a step. It stands for the network's timing, and not for an API server.
 */
export class ScriptedConnection extends Connection {
  /** Each entry takes one request a step further: it is served, or its response is delivered or lost. */
  readonly pending: ((isLost: boolean) => void)[] = [];
  readonly watches: { step(): boolean; expire(): void }[] = [];
  /** The names of the Secrets whose content has been listed. */
  readonly fetched: string[] = [];
  readonly #history: Change[] = [];

  override get namespace(): string {
    return 'ns';
  }

  /** The objects of a kind, as of a version. */
  objects(kind: string, version = this.#history.length): Stored[] {
    const objects = new Map<string, Stored>();
    for (const { type, object } of this.#history.slice(0, version)) {
      if (object.kind !== kind) continue;
      if (type === 'DELETED') objects.delete(object.metadata.name);
      else objects.set(object.metadata.name, object);
    }
    return [...objects.values()];
  }

  /** Creates or changes an object, or without content deletes it. */
  change(kind: string, name: string, content: Content | undefined): Stored | undefined {
    const old = this.objects(kind).find(({ metadata }) => metadata.name === name);
    const resourceVersion = String(this.#history.length + 1);
    const uid = old?.metadata.uid ?? `uid-${resourceVersion}`;
    const metadata = {
      name,
      namespace: 'ns',
      uid,
      resourceVersion,
      labels: content ? content.labels : old?.metadata.labels,
    };
    const object = { apiVersion: 'v1', kind, metadata, data: (content ?? old)?.data };
    if (content || old)
      this.#history.push({ type: !content ? 'DELETED' : old ? 'MODIFIED' : 'ADDED', object });
    return object;
  }

  override send(request: ApiRequest): Promise<ApiResponse> {
    const { pathname, searchParams: query } = new URL(request.path, 'https://server');
    const type = pathname.includes('/secrets') ? Secret : ConfigMap;
    return new Promise((resolve, reject) => {
      if (request.stream)
        return this.#watch(request, type.kind, Number(query.get('resourceVersion')), reject);
      const serve = (): object => {
        if (request.method !== 'GET') {
          const { metadata, data = {} } = JSON.parse(request.body ?? '') as Stored;
          return this.change(type.kind, metadata.name, { data, labels: metadata.labels }) ?? {};
        }
        // The server's cache may lag, though not behind the version that is asked for.
        const version = Math.max(
          Number(query.get('resourceVersion') ?? this.#history.length),
          this.#history.length - 1,
        );
        const selectors = {
          labelSelector: query.get('labelSelector') ?? '',
          fieldSelector: query.get('fieldSelector') ?? '',
        };
        const items = this.objects(type.kind, version).filter(parseSelectors({ type, ...selectors }));
        if (type === Secret && !request.accept)
          this.fetched.push(...items.map(({ metadata }) => metadata.name));
        return { metadata: { resourceVersion: String(version) }, items };
      };
      this.pending.push(() => {
        const body = Buffer.from(JSON.stringify(serve()));
        this.pending.push((isLost) =>
          isLost ? reject(new ApiError({ code: 500, message: 'Lost' })) : resolve({ status: 200, body }),
        );
      });
    });
  }

  #watch({ stream, signal }: ApiRequest, kind: string, from: number, reject: (error: Error) => void): void {
    let version = from;
    const end = (error: Error): void => {
      if (this.watches.includes(watch)) this.watches.splice(this.watches.indexOf(watch), 1);
      reject(error);
    };
    const watch = {
      step: (): boolean => {
        const index = this.#history.findIndex(({ object }, at) => at >= version && object.kind === kind);
        if (index < 0) return false;
        version = index + 1;
        stream?.received(Buffer.from(`${JSON.stringify(this.#history[index])}\n`));
        return true;
      },
      expire: () => end(new ApiError({ code: 410, message: 'Expired' })),
    };
    this.watches.push(watch);
    signal?.addEventListener('abort', () => end(new Error('Stopped')));
    stream?.opened();
  }
}
