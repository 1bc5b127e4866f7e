import { setTimeout as sleep } from 'node:timers/promises';
import type { KubernetesClient } from '@steersman/core';
import { Lease } from '@steersman/core/kinds';
import { sharesLeaseName } from '@steersman/core/tooling';

/** The Leases of one operator, those of its shards included. */
export class OperatorLeases {
  readonly #client: KubernetesClient;
  readonly #names: readonly string[];

  /** `name` is absent for an operator that has no controller, and so no Lease. */
  constructor(client: KubernetesClient, namespace: string, name: string | undefined) {
    this.#client = client.inNamespace(namespace);
    this.#names = name === undefined ? [] : [name];
  }

  async list(): Promise<Lease[]> {
    return (await this.#client.list(Lease)).filter((lease) => sharesLeaseName(lease, this.#names));
  }

  /**
   * The identity of a replica that is at work, wherever it runs. Like a standby, this waits for a renewal, for as long
   * as a Lease lasts, and so does not depend on any two clocks agreeing.
   */
  async activeHolder(): Promise<string | undefined> {
    const held = async (): Promise<Lease[]> => (await this.list()).filter(({ spec }) => spec?.holderIdentity);
    let leases = await held();
    const seen = new Set(leases.map(({ spec }) => spec?.renewTime));
    const seconds = Math.max(0, ...leases.map(({ spec }) => spec?.leaseDurationSeconds ?? 0));
    const deadline = performance.now() + seconds * 1000;
    while (leases.length > 0 && performance.now() < deadline) {
      await sleep(250);
      leases = await held();
      const renewed = leases.find(({ spec }) => !seen.has(spec?.renewTime));
      if (renewed) return renewed.spec?.holderIdentity;
    }
    return undefined;
  }
}
