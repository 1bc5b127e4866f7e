import { setTimeout as sleep } from 'node:timers/promises';
import { ConnectionError, isApiError, type KubernetesClient } from '@steersman/core';
import { ConfigMap, Deployment, Namespace, Secret } from '@steersman/core/kinds';
import type { Random } from './random.ts';
import type { Service } from './service.ts';
import { Tenant } from './tenant.ts';

/** Where most Tenants are. */
export const HOME = 'tenants';
/** Holds a few more, and is deleted with them. */
export const DOOMED = 'doomed';

const ACTS_PER_SECOND = 20;
const PARALLEL_REQUESTS = 8;
const MOST_PENDING_ACTS = 100;
/** A third of all acts go to this many Tenants, so that acts meet runs that are under way. */
const POPULAR = 10;

/** The whole numbers from `first`, `count` of them. */
export function range(first: number, count: number): number[] {
  return Array.from({ length: count }, (_, index) => first + index);
}

/** Creates, edits and deletes Tenants, and tampers with their dependents, straight at the API server. */
export class User {
  acts = 0;
  readonly #client: KubernetesClient;
  readonly #service: Service;

  constructor(client: KubernetesClient, service: Service) {
    this.#client = client.inNamespace(HOME);
    this.#service = service;
  }

  /** Creates those of the numbered Tenants that do not exist. */
  async create(numbers: number[], namespace = HOME): Promise<void> {
    const existing = new Set(
      (await this.#client.list(Tenant, { namespace })).map(({ metadata }) => metadata.name),
    );
    await inParallel(
      numbers.filter((number) => !existing.has(`tenant-${number}`)),
      (number) => this.#create(`tenant-${number}`, { size: number, exposed: number % 2 === 0 }, namespace),
    );
  }

  async delete(numbers: number[]): Promise<void> {
    await inParallel(numbers, (number) => this.#client.delete(Tenant, `tenant-${number}`));
  }

  async deleteDoomedNamespace(): Promise<void> {
    await this.#client.delete(Namespace, DOOMED);
  }

  /** Acts on the first `count` Tenants at a steady rate until `signal` aborts. */
  async meddle(count: number, random: Random, signal: AbortSignal): Promise<void> {
    const pending = new Set<Promise<unknown>>();
    const errors: unknown[] = [];
    while (!signal.aborted) {
      const act = this.#draw(count, random);
      if (pending.size < MOST_PENDING_ACTS) {
        const done: Promise<unknown> = act()
          .then(
            () => this.acts++,
            // The checks go by what the cluster holds, so an act may be lost to a restart or a race.
            (error: unknown) => isApiError(error) || error instanceof ConnectionError || errors.push(error),
          )
          .finally(() => pending.delete(done));
        pending.add(done);
      }
      await sleep(1000 / ACTS_PER_SECOND);
    }
    await Promise.all(pending);
    if (errors.length > 0) throw errors[0];
  }

  #draw(count: number, random: Random): () => Promise<unknown> {
    const client = this.#client;
    const name = `tenant-${random.between(1, random.chance(33) ? Math.min(POPULAR, count) : count)}`;
    const spec = { size: random.between(1, 1_000_000), exposed: random.chance(50) };
    const propagation = random.pick(['Background', 'Foreground'] as const);
    const kind = random.pick([ConfigMap, Secret]) as typeof ConfigMap;
    const edit = () => client.apply(Tenant, { metadata: { name }, spec });
    const remove = () => client.delete(Tenant, name, { propagation });
    const editTwice = async () => {
      await edit();
      await sleep(spec.size % 40);
      await client.patch(Tenant, name, { spec: { size: spec.size + 1 } });
    };
    const recreate = async () => {
      await remove();
      for (let look = 0; look < 10 && (await client.get(Tenant, name)); look++) await sleep(20 * look);
      await this.#create(name, spec, HOME);
    };
    const tamper = () => client.patch(ConfigMap, name, { data: { size: 'tampered' } });
    // As `kubectl set env` does. No apply can undo this, since a variable cannot have both a value and a source.
    const setEnv = () =>
      client.patch(
        Deployment,
        name,
        [
          {
            op: 'replace',
            path: '/spec/template/spec/containers/0/env',
            value: [{ name: 'VOLUME', value: 'by hand' }],
          },
        ],
        { fieldManager: 'kubectl-set' },
      );
    const resizeVolume = async () => {
      const volume = this.#service.volumes.get((await client.get(Tenant, name))?.status?.volume ?? '');
      if (volume) volume.size = -1;
    };
    const deleteDependent = () => client.delete(kind, name);
    const acts = [
      edit,
      edit,
      editTwice,
      editTwice,
      remove,
      recreate,
      recreate,
      tamper,
      setEnv,
      resizeVolume,
      deleteDependent,
    ];
    return random.pick(acts);
  }

  #create(name: string, spec: Tenant['spec'], namespace: string): Promise<Tenant> {
    return this.#client.create(Tenant, { metadata: { name, namespace }, spec });
  }
}

async function inParallel(numbers: number[], act: (number: number) => Promise<unknown>): Promise<void> {
  const left = numbers.values();
  await Promise.all(
    range(0, PARALLEL_REQUESTS).map(async () => {
      for (const number of left) await act(number);
    }),
  );
}
