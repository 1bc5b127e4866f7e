import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { Informer, type InformerEnvironment } from '../cache/informer.ts';
import type { KubernetesClient } from '../client/client.ts';
import type { Connection } from '../client/transport/connection.ts';
import { directClient } from '../client/create-client.ts';
import { jsonEqual } from '../util/json.ts';
import { Lease, SelfSubjectAccessReview } from '../resource/kinds.ts';
import { isNewerVersion } from '../resource/object.ts';
import { SHARD_GROUP_LABEL } from '../resource/stored-names.ts';
import { finishesWithin, type Clock } from '../util/clock.ts';
import { defaultLeaseName, sharesLeaseName } from './lease-names.ts';
import type { ResolvedLeaseOptions } from './options.ts';

/** A Lease as we last saw it. */
export interface ObservedLease {
  readonly lease: Lease;
  /**
   * When the Lease was last seen to change, on our own clock. The times inside it are never used for expiry, so clock
   * skew does not matter.
   */
  readonly seenAt: number;
  /** A deleted Lease still has to expire, because its holder may not have noticed the deletion yet. */
  readonly isDeleted: boolean;
}

/**
 * The watched state of an operator's Leases. It has sockets of its own, so that a burst of work cannot delay a renewal.
 */
export class LeaseCache {
  readonly options: ResolvedLeaseOptions;
  /** The configured `leaseName`, or else one name for each controller, in the order of registration. */
  readonly leaseNames: string[];
  readonly identity: string;
  readonly clock: Clock;
  /** Called for each change that is seen. */
  readonly listeners = new Set<() => void>();
  /** Each may change the annotations of a Lease that this process is about to write. */
  readonly annotators: ((annotations: Record<string, string>) => void)[] = [];
  /** How many changes have been seen. */
  changes = 0;
  readonly #environment: InformerEnvironment;
  readonly #observed = new Map<string, ObservedLease>();
  #informers: Informer<Lease>[] = [];

  constructor(environment: InformerEnvironment, options: ResolvedLeaseOptions) {
    this.options = options;
    this.leaseNames = options.leaseName === undefined ? [] : [options.leaseName];
    this.identity = options.identity ?? `${hostname()}_${randomBytes(4).toString('hex')}`;
    this.clock = environment.connection.clock;
    // A held Lease changes every retryPeriod, so a short silence already suggests a stalled watch.
    this.#environment = { ...environment, watchIdleTimeout: Math.max(1000, 3 * options.retryPeriod) };
  }

  /** Adds a controller's default Lease name, unless `leaseName` is set. */
  addController(fieldManager: string): void {
    const name = this.options.leaseName ?? defaultLeaseName(fieldManager);
    if (!this.leaseNames.includes(name)) this.leaseNames.push(name);
  }

  get namespace(): string {
    return this.options.leaseNamespace ?? this.connection.namespace;
  }

  get client(): KubernetesClient {
    return this.clientUntil(undefined);
  }

  /** A client whose writes end when `signal` aborts. */
  clientUntil(signal: AbortSignal | undefined): KubernetesClient {
    return directClient(this.connection, { namespace: this.namespace, fieldManager: 'steersman', signal });
  }

  get failure(): Error | undefined {
    return this.#informers.find(({ failure }) => failure)?.failure;
  }

  get connection(): Connection {
    return this.#environment.connection;
  }

  /** Checks that we have these permissions on all Leases, and starts watching those of the operator. */
  async openAll(verbs: readonly string[]): Promise<void> {
    this.#stopWatching();
    this.connection.reopen();
    const [missing, sync] = await Promise.allSettled([
      this.#missingVerbs(verbs),
      this.#watch({ labelSelector: this.#selector }),
    ]);
    // The review names every missing verb, but only the informer can say why the server is out of reach.
    if (missing.status === 'fulfilled' && missing.value.length > 0) throw this.#refusal(missing.value);
    if (sync.status === 'rejected') throw sync.reason;
  }

  /**
   * Starts watching each of {@link leaseNames} on which we have these permissions, and returns those names. A Role may
   * grant only one of the Leases. All replicas share that Role, so that one Lease is enough to keep them apart.
   */
  async openEach(verbs: readonly string[], signal: AbortSignal): Promise<string[]> {
    this.#stopWatching();
    this.connection.reopen();
    // If a review fails, the informer will say why the server is out of reach.
    const missing = await Promise.all(
      this.leaseNames.map((name) => this.#missingVerbs(verbs, name).catch(() => [])),
    );
    // A watch that began after a stop would never be closed.
    signal.throwIfAborted();
    const allowed = this.leaseNames.filter((_, index) => missing[index]?.length === 0);
    if (allowed.length === 0) throw this.#refusal(missing[0] ?? []);
    await Promise.all(allowed.map((name) => this.#watch({ fieldSelector: `metadata.name=${name}` })));
    return allowed;
  }

  async close(): Promise<void> {
    this.#stopWatching();
    this.#observed.clear();
    this.listeners.clear();
    await this.connection.close();
  }

  get(name: string): ObservedLease | undefined {
    return this.#observed.get(name);
  }

  /** The Leases of every process that has a Lease name in common with this one. */
  all(): ObservedLease[] {
    return [...this.#observed.values()].filter(({ lease }) => sharesLeaseName(lease, this.leaseNames));
  }

  /** Records a Lease from the watch or from a response, unless a newer version is known. */
  observe(lease: Lease, isDeleted = false): void {
    const { name, resourceVersion = '', uid } = lease.metadata;
    const known = this.#observed.get(name);
    const isNewer = isNewerVersion(resourceVersion, known?.lease.metadata.resourceVersion ?? '');
    if (!isNewer && !(isDeleted && known && known.lease.metadata.uid === uid)) return;
    this.#record(lease, isDeleted);
  }

  #record(lease: Lease, isDeleted: boolean): void {
    const { name } = lease.metadata;
    const known = this.#observed.get(name);
    const isSameSpec = known && jsonEqual(known.lease.spec, lease.spec);
    this.#observed.set(name, { lease, isDeleted, seenAt: isSameSpec ? known.seenAt : this.clock.now() });
    for (const [other, observed] of this.#observed) {
      if (observed.isDeleted && !this.isLive(observed)) this.#observed.delete(other);
    }
    this.announceChange();
  }

  /** Wakes whoever waits in {@link nextChange}. */
  announceChange(): void {
    this.changes++;
    for (const listener of this.listeners) listener();
  }

  /** Reads one Lease from the server, after a write has shown that we are behind. */
  async reread(name: string): Promise<void> {
    const known = this.#observed.get(name);
    const lease = await this.client.get(Lease, name);
    // If nothing came in meanwhile, the answer stands even with a lower version, as after a restore from backup.
    if (this.#observed.get(name) !== known) return lease && this.observe(lease);
    if (lease && lease.metadata.resourceVersion !== known?.lease.metadata.resourceVersion)
      this.#record(lease, false);
    else if (!lease && known && !known.isDeleted) this.#record(known.lease, true);
  }

  /**
   * Reads all of the operator's Leases from the server. If two processes each acquire a Lease and then call this, at
   * least one of them sees the other's.
   */
  async rereadAll(): Promise<void> {
    const listed = this.client.list(Lease, { labelSelector: this.#selector });
    const limit = this.options.renewDeadline;
    if (!(await finishesWithin(this.clock, limit, listed))) throw new Error(`No answer within ${limit} ms`);
    for (const lease of await listed) this.observe(lease);
  }

  /** Whether the Lease has a holder and has not expired. */
  isLive(observed: ObservedLease): boolean {
    return Boolean(observed.lease.spec?.holderIdentity) && this.clock.now() < expiryOf(observed);
  }

  /** Resolves at the next change, when a Lease runs out, after `retryPeriod`, or when `signal` aborts. */
  nextChange(signal: AbortSignal): Promise<void> {
    if (signal.aborted) return Promise.resolve();
    const now = this.clock.now();
    const expiries = this.all().map((observed) => expiryOf(observed) - now);
    return new Promise((resolve) => {
      const wake = (): void => {
        cancel();
        this.listeners.delete(wake);
        signal.removeEventListener('abort', wake);
        resolve();
      };
      const cancel = this.clock.setTimer(
        Math.min(this.options.retryPeriod, ...expiries.filter((left) => left > 0)),
        wake,
      );
      this.listeners.add(wake);
      signal.addEventListener('abort', wake);
    });
  }

  /**
   * With default names, all Leases with the label are watched: another release may use a name that this one does not
   * know.
   */
  get #selector(): string {
    const { leaseName } = this.options;
    return leaseName === undefined ? SHARD_GROUP_LABEL : `${SHARD_GROUP_LABEL}=${leaseName}`;
  }

  #watch(selector: { labelSelector: string } | { fieldSelector: string }): Promise<void> {
    const informer = new Informer<Lease>(
      { type: Lease, namespace: this.namespace, ...selector },
      this.#environment,
    );
    this.#informers.push(informer);
    informer.store.observers.add({
      onChange() {},
      onEvent: ({ action, entry }) => this.observe(entry.read(), action === 'deleted'),
    });
    return informer.whenSynced();
  }

  #stopWatching(): void {
    for (const informer of this.#informers.splice(0)) informer.stop();
  }

  async #missingVerbs(verbs: readonly string[], leaseName?: string): Promise<string[]> {
    const { client, namespace } = this;
    const isAllowed = async (verb: string): Promise<boolean | undefined> => {
      // A permission to create cannot be tied to a name.
      const name = verb === 'create' ? undefined : leaseName;
      const resourceAttributes = { group: Lease.group, resource: Lease.plural, namespace, name, verb };
      return (await client.create(SelfSubjectAccessReview, { spec: { resourceAttributes } })).status?.allowed;
    };
    const allowed = await Promise.all(verbs.map(isAllowed));
    return verbs.filter((_, index) => !allowed[index]);
  }

  #refusal(missing: readonly string[]): Error {
    return new Error(
      `Cannot ${missing.join(', ')} leases.coordination.k8s.io in namespace "${this.namespace}", which the replicas need to ` +
        `agree on who works. Grant these verbs with a Role there, or choose another "leaseNamespace".`,
    );
  }
}

/** When a Lease expires unless it is renewed, on our own clock. */
function expiryOf({ lease, seenAt }: ObservedLease): number {
  return seenAt + 1000 * (lease.spec?.leaseDurationSeconds ?? 0);
}
