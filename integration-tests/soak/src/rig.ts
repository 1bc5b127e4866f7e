import { Namespace } from '@steersman/core/kinds';
import { Sandbox, TestCluster } from '@steersman/testing';
import { Lifetime } from './lifetime.ts';
import { Replica, type Launch } from './replicas.ts';
import { Service } from './service.ts';
import { REPLICAS, Tenant, type Mode } from './tenant.ts';
import { DOOMED, HOME, User } from './user.ts';

/** One soak. */
export interface SoakOptions {
  readonly seed: number;
  readonly mode: Mode;
  readonly resources: number;
  /** How often each blow is dealt. */
  readonly cycles: number;
  /** How many rounds of creates and deletes the heap is followed through, at least. */
  readonly rounds: number;
  /** The operator's program. */
  readonly bundle: string;
  readonly log: (line: string) => void;
}

/** Everything that one soak runs, all on loopback. */
export class Rig {
  readonly options: SoakOptions;
  readonly cluster: TestCluster;
  /** Holds the operators' journals and logs. */
  readonly sandbox: Sandbox;
  readonly service: Service;
  readonly user: User;
  readonly lifetime: Lifetime;
  readonly launch: Launch;
  readonly replicas: Replica[] = [];
  /** How many requests the operators have sent to the API server, as of {@link spendRequests}. */
  requests = 0;

  private constructor(
    options: SoakOptions,
    cluster: TestCluster,
    sandbox: Sandbox,
    service: Service,
    serviceUrl: string,
  ) {
    this.options = options;
    this.cluster = cluster;
    this.sandbox = sandbox;
    this.service = service;
    this.user = new User(cluster.client, service);
    this.lifetime = new Lifetime(this);
    this.launch = { ...options, sandbox, serviceUrl, release: 'blue', mayStart: Promise.resolve() };
  }

  /** Starts a control plane of its own, the service and the replicas. */
  static async start(options: SoakOptions): Promise<Rig> {
    const cluster = await TestCluster.start({ crds: [Tenant] });
    const service = new Service();
    const rig = new Rig(options, cluster, await Sandbox.create('soak'), service, await service.start());
    for (const name of [HOME, DOOMED]) await cluster.client.create(Namespace, { metadata: { name } });
    for (const name of 'abc'.slice(0, REPLICAS[options.mode]))
      rig.replicas.push(new Replica(name, await cluster.startProxy(), rig.launch));
    return rig;
  }

  /** Counts the proxies' logs and empties them. Throws once the operators have sent many times what the work takes. */
  spendRequests(): void {
    for (const { proxy } of this.replicas) {
      this.requests += proxy.count();
      proxy.clearLog();
    }
    const { resources, cycles, rounds } = this.options;
    const budget = 200 * resources + 80_000 * cycles + 10_000 * (rounds + 1);
    if (this.requests > budget) throw new Error(`The operators have sent more than ${budget} requests.`);
  }

  async stop(keepFolder: boolean): Promise<void> {
    await Promise.all(this.replicas.map((replica) => replica.retire()));
    this.service.stop();
    await Promise.all([this.cluster.stop(), this.sandbox.close({ keepFolder })]);
  }
}
