import { randomBytes } from 'node:crypto';
import type { KubernetesClient } from '@steersman/core';
import { Namespace, Pod, Secret } from '@steersman/core/kinds';
import { inParallel } from '../in-parallel.ts';
import { App } from './app.ts';
import { podSpec, podStatus } from './pods.ts';

const NAMESPACES = 10;
const PODS_PER_LABEL = 10;
/** One in so many of the Pods belongs to an App. */
const LABELS_PER_APP = 10;
const SECRETS_PER_APP = 25;
const SECRET_BYTES = 24_000;
/** A prime, so that stepping by it visits the Pods in an order unlike that of their names. */
const STRIDE = 7919;

const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

/**
 * The objects of the Apps job, and what each App's status has to say about them. For each App the cluster has
 * 100 Pods and 25 Secrets, of which the App uses 10 and 1.
 */
export class BusyCluster {
  /** The names of the Apps, which are unique across the namespaces. */
  readonly appNames: readonly string[];
  readonly #client: KubernetesClient;
  /** Whether each Pod is ready, by its number. */
  readonly #ready: boolean[];
  #updates = 0;

  constructor(client: KubernetesClient, apps: number) {
    this.#client = client;
    this.appNames = range(apps).map(labelValue);
    this.#ready = range(apps * LABELS_PER_APP * PODS_PER_LABEL).map((pod) => pod % 7 !== 0);
  }

  /** Creates everything but the Apps. */
  async fill(): Promise<void> {
    const client = this.#client;
    await inParallel(range(NAMESPACES), (index) =>
      client.create(Namespace, { metadata: { name: namespaceOf(index) } }),
    );
    await inParallel(range(this.#ready.length), async (pod) => {
      const app = labelValue(labelOf(pod));
      await client.create(Pod, { metadata: { ...idOf(pod), labels: { app } }, spec: podSpec(app) });
      await this.#writeStatus(pod);
    });
    await inParallel(range(this.appNames.length * SECRETS_PER_APP), (index) =>
      client.create(Secret, {
        metadata: { name: `secret-${index}`, namespace: namespaceOf(index) },
        data: { blob: randomBytes(secretSize(index)).toString('base64') },
      }),
    );
  }

  /** Replaces the Apps with new ones, which have no status. */
  async resetApps(): Promise<void> {
    await inParallel(await this.#client.list(App, { allNamespaces: true }), ({ metadata }) =>
      this.#client.delete(App, metadata),
    );
    await inParallel(range(this.appNames.length), (index) =>
      this.#client.create(App, {
        metadata: { name: labelValue(index), namespace: namespaceOf(index) },
        spec: { secret: `secret-${index}` },
      }),
    );
  }

  /** Flips the readiness of a quarter of the Pods, spread evenly over all of them. */
  async updatePods(): Promise<void> {
    const pods = range(this.#ready.length / 4).map(() => (this.#updates++ * STRIDE) % this.#ready.length);
    await inParallel(pods, (pod) => {
      this.#ready[pod] = !this.#ready[pod];
      return this.#writeStatus(pod);
    });
  }

  /** Whether the App's status is what its Pods and its Secret call for now. */
  isRight({ metadata, status }: App): boolean {
    const index = this.appNames.indexOf(metadata.name);
    const pods = this.#ready.slice(index * PODS_PER_LABEL, (index + 1) * PODS_PER_LABEL);
    return status?.readyPods === pods.filter(Boolean).length && status.secretSize === secretSize(index);
  }

  async #writeStatus(pod: number): Promise<void> {
    const status = podStatus(labelValue(labelOf(pod)), pod, this.#ready[pod] ?? false);
    await this.#client.patch(Pod, idOf(pod), { status }, { subresource: 'status' });
  }
}

const labelOf = (pod: number): number => Math.floor(pod / PODS_PER_LABEL);
const labelValue = (index: number): string => `app-${index}`;
const namespaceOf = (index: number): string => `team-${index % NAMESPACES}`;
const idOf = (pod: number) => ({
  name: `${labelValue(labelOf(pod))}-${pod % PODS_PER_LABEL}`,
  namespace: namespaceOf(labelOf(pod)),
});
/** The sizes differ, so that an operator that read the wrong Secret would fail the check. */
const secretSize = (index: number): number => SECRET_BYTES + (index % 251);
