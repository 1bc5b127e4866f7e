import { EventEmitter, once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Random } from './random.ts';
import { LEASE, type Volume } from './tenant.ts';

/** `work` is called by every reconcile, and `signOff` by every cleanup. */
export type Action = 'fetch' | 'create' | 'resize' | 'delete' | 'work' | 'signOff';

interface Input extends Volume {
  readonly key: string;
  readonly replica: string;
}

/** The external service. It lives in the harness, so it outlasts every operator and sees what they really did. */
export class Service {
  readonly volumes = new Map<string, Volume>();
  /** Every volume that was ever made, by its idempotency key. */
  readonly made = new Map<string, Volume>();
  /** The UIDs for which `cleanup` was called. */
  readonly signedOff = new Set<string>();
  /** Emits each action with the caller's name, once it is carried out and before it is answered. */
  readonly calls = new EventEmitter<Record<Action, [replica: string]>>();
  /** While set, some answers are slow, and some are lost after the service has acted. */
  trouble: Random | undefined;
  readonly #server = createServer((request, response) => {
    this.#serve(request, response).catch(() => response.destroy());
  });

  /** Listens on loopback, and returns the URL. */
  async start(): Promise<string> {
    this.#server.keepAliveTimeout = 0;
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const action = request.url?.slice(1) as Action;
    const input = (await json(request)) as Input;
    const answer = JSON.stringify(this.#carryOut(action, input));
    this.calls.emit(action, input.replica);
    const { trouble } = this;
    if (trouble) {
      // Some runs outlast a Lease, or a takeover would never find one still going.
      const isSlow = action === 'work' && trouble.chance(3);
      await sleep(trouble.between(0, isSlow ? 2 * LEASE.leaseDuration : 30), undefined, { ref: false });
      if (trouble.chance(2)) return void response.writeHead(503).end();
    }
    response.end(answer);
  }

  #carryOut(action: Action, { id, key, owner, size }: Input): Volume | undefined {
    if (action === 'create') return this.made.get(key) ?? this.#make(key, owner, size);
    const volume = this.volumes.get(id);
    if (action === 'resize' && volume) volume.size = size;
    if (action === 'delete') this.volumes.delete(id);
    if (action === 'signOff') this.signedOff.add(owner);
    return volume;
  }

  #make(key: string, owner: string, size: number): Volume {
    const volume = { id: `volume-${this.made.size + 1}`, owner, size };
    this.volumes.set(volume.id, volume);
    this.made.set(key, volume);
    return volume;
  }
}
