import {
  ConfigurationError,
  isApiError,
  type Duration,
  type KubeConfigSource,
  type Logger,
  type ResourceID,
  type ResourceType,
} from '@steersman/core';
import {
  connect,
  isObjectNotFound,
  keyOf,
  optionSchemas,
  parseOptions,
  qualifiedName,
  sleep,
  type ClusterConnection,
} from '@steersman/core/extension';
import { CustomResourceDefinition } from '@steersman/core/kinds';
import { FIELD_MANAGER } from '../plan.ts';

/** Options of {@link migrateStorage}. */
export interface MigrationOptions {
  /**
   * How long to wait first, so that every API server has heard of the storage version, and writes begun under the
   * former one have ended. By default a minute, which is the API server's limit for a request.
   */
  settleTime?: Duration;
  /** Stops it. The next call goes on from the last batch. */
  signal?: AbortSignal;
  log?: Logger;
  /** As the operator's option of this name. */
  kubeConfig?: KubeConfigSource;
}

/** On the CRD, as `<generation>/<key>`: under that generation, every object up to that key has been rewritten. */
const PROGRESS = 'webhooks.steersman.dev/migrated-up-to';
const BATCH = 200;
const PARALLEL_WRITES = 4;
const MAX_REPORTED_FAILURES = 5;

/**
 * Has the API server store every object of a kind in the storage version, which `type` has to be, and then takes the
 * other versions out of the CRD's `storedVersions`. It changes no object's content, so it is safe beside other
 * writers and beside itself. Resolves to the number of objects that it asked the server to rewrite.
 *
 * @throws Error that names the objects which the server refused. `storedVersions` then stays as it is.
 */
export async function migrateStorage(type: ResourceType, options: MigrationOptions = {}): Promise<number> {
  const api = connect(FIELD_MANAGER, options);
  try {
    return await migrate(api, type, options);
  } finally {
    await api.close();
  }
}

/** {@link migrateStorage} over a connection that is there already. */
export async function migrate(
  api: ClusterConnection,
  type: ResourceType,
  options: MigrationOptions,
): Promise<number> {
  const { settleTime = '1m', signal, log } = options;
  const { client, clock } = api;
  const name = qualifiedName(type);
  let count = 0;
  for (;;) {
    const crd = await client.get(CustomResourceDefinition, name);
    const stored = crd?.spec.versions.find(({ storage }) => storage)?.name;
    if (!crd || stored !== type.version) {
      const state = crd ? `stores ${stored}` : 'is not installed';
      throw new ConfigurationError(`The CRD ${name} ${state}. Apply one that stores ${type.version} first.`);
    }
    if (isMigrated(crd, type)) return count;
    log?.info(
      { crd: name, storedVersions: crd.status?.storedVersions },
      `Migrating the objects to ${stored}`,
    );
    await sleep(clock, parseOptions(optionSchemas.nonNegativeDuration, settleTime, 'settleTime'), signal);
    count += await new Pass(api, type, crd, signal).run();
  }
}

function isMigrated({ status }: CustomResourceDefinition, type: ResourceType): boolean {
  return (status?.storedVersions ?? []).every((version) => version === type.version);
}

/** One pass over all objects. It is valid only while the CRD's spec, and so the storage version, stays the same. */
class Pass {
  readonly #api: ClusterConnection;
  readonly #type: ResourceType;
  readonly #start: CustomResourceDefinition['metadata'];
  readonly #signal: AbortSignal | undefined;
  readonly #failures: string[] = [];
  #count = 0;

  constructor(
    api: ClusterConnection,
    type: ResourceType,
    crd: CustomResourceDefinition,
    signal?: AbortSignal,
  ) {
    this.#api = api;
    this.#type = type;
    this.#start = crd.metadata;
    this.#signal = signal;
  }

  async run(): Promise<number> {
    const ids = await this.#sortedIds();
    // Another replica may be ahead, so the mark is read again with each batch.
    for (let mark = await this.#advance(''); mark !== undefined;) {
      const reached: string = mark;
      const first = ids.findIndex((id) => keyOf(id) > reached);
      if (first < 0) {
        await this.#finish();
        break;
      }
      const batch = ids.splice(0, first + BATCH).slice(first);
      const queue = batch.values();
      await Promise.all(Array.from({ length: PARALLEL_WRITES }, () => this.#rewrite(queue)));
      const last = batch.at(-1);
      mark = await this.#advance(last && this.#failures.length === 0 ? keyOf(last) : '');
    }
    return this.#count;
  }

  async #sortedIds(): Promise<ResourceID[]> {
    this.#signal?.throwIfAborted();
    const ids = await this.#api.listIds(this.#type, this.#signal);
    return ids.sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
  }

  /** An empty patch makes the server encode the object as it is now, so no other writer's change can be undone. */
  async #rewrite(ids: Iterable<ResourceID>): Promise<void> {
    for (const id of ids) {
      this.#signal?.throwIfAborted();
      try {
        await this.#api.client.patch(this.#type, id, {}, { always: true });
        this.#count++;
      } catch (error) {
        if (!isApiError(error)) throw error;
        if (!isObjectNotFound(error)) this.#failures.push(`"${keyOf(id)}": ${error.message}`);
      }
    }
  }

  /**
   * Moves the progress mark up to `key`, unless it is further already. Resolves to the mark, or to `undefined` if the
   * CRD has changed or is migrated.
   */
  async #advance(key: string): Promise<string | undefined> {
    const prefix = `${this.#start.generation}/`;
    const markOf = ({ metadata: { annotations } }: CustomResourceDefinition): string =>
      annotations?.[PROGRESS]?.startsWith(prefix) ? annotations[PROGRESS].slice(prefix.length) : '';
    const latest = await this.#edit((crd) => {
      if (key > markOf(crd))
        crd.metadata.annotations = { ...crd.metadata.annotations, [PROGRESS]: prefix + key };
    });
    return this.#isStillDue(latest) ? markOf(latest) : undefined;
  }

  async #finish(): Promise<void> {
    if (this.#failures.length > 0) {
      throw new Error(
        `${this.#failures.length} of the ${qualifiedName(this.#type)} cannot be rewritten. Fix or delete them. ` +
          this.#failures.slice(0, MAX_REPORTED_FAILURES).join('; '),
      );
    }
    await this.#edit(
      (crd) => (crd.status = { ...crd.status, storedVersions: [this.#type.version] }),
      'status',
    );
    const metadata = { annotations: { [PROGRESS]: null } };
    await this.#api.client.patch(CustomResourceDefinition, this.#start.name, { metadata });
  }

  #edit(change: (crd: CustomResourceDefinition) => unknown, subresource?: 'status') {
    const guarded = (crd: CustomResourceDefinition): void => {
      if (this.#isStillDue(crd)) change(crd);
    };
    return this.#api.client.edit(CustomResourceDefinition, this.#start.name, guarded, { subresource });
  }

  #isStillDue(crd: CustomResourceDefinition): boolean {
    const { uid, generation } = crd.metadata;
    return uid === this.#start.uid && generation === this.#start.generation && !isMigrated(crd, this.#type);
  }
}
