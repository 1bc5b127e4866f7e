import { createHash, randomBytes } from 'node:crypto';
import { isApiError, isConditionTrue, type KubernetesObject, type ResourceType } from '@steersman/core';
import { qualifiedName, sleep, toError } from '@steersman/core/extension';
import { ConfigMap, CustomResourceDefinition } from '@steersman/core/kinds';
import {
  CONFIGURATION_TYPES,
  configurationsFor,
  type Address,
  type Configuration,
} from '../admission/configurations.ts';
import { reviewRoute } from '../admission/review.ts';
import type { WebhookEntry } from '../admission/configurations.ts';
import { issue } from '../certificates/issue.ts';
import { toBase64 } from '../certificates/key-pair.ts';
import type { Watched } from '../certificates/source.ts';
import { definitionOf } from '../plan.ts';
import { clientConfigsIn } from './client-configs.ts';
import type { Wiring, WiringParts } from './wiring.ts';

const LOOPBACK = '127.0.0.1';
const LIFETIME = 365 * 86_400_000;
/** On a configuration: the process that serves it. */
const PROCESS_LABEL = 'webhooks.steersman.dev/process';
const PROBE_LABEL = 'webhooks.steersman.dev/probe';
const POLL_INTERVAL = 10;
const PATIENCE = 20_000;

/**
 * A stopped operator leaves this address in its CRDs. It resolves to nothing, whereas the operator's former port might
 * soon belong to another process.
 */
const nowhere: Address = (path) => ({ service: { name: 'operator-is-stopped', namespace: 'default', path } });

/**
 * On a test cluster, which runs on this machine: the operator creates the configurations and CRDs itself, with URLs.
 * Replicas share them. The last to start is called, and when it stops another takes over.
 */
export class LoopbackWiring implements Wiring {
  readonly watched: readonly Watched[];
  readonly #parts: WiringParts;
  readonly #name: string;
  readonly #id = randomBytes(8).toString('hex');
  /** The kinds of configuration whose probe has arrived. */
  readonly #probed = new Set<string>();
  #endpoint: { origin: string; caBundle: string } | undefined;

  constructor(parts: WiringParts) {
    const { hooks, kinds } = parts.plan;
    this.#parts = parts;
    const placement = this.#placement('', nowhere);
    const configurations = configurationsFor(hooks, placement);
    // Replicas of one operator get the same name. Tests that are limited to different namespaces get different names.
    this.#name = `steersman-local-${createHash('sha256').update(JSON.stringify(configurations)).digest('hex').slice(0, 16)}`;
    this.watched = [
      ...configurations.map(({ type }) => ({ type, name: this.#name })),
      ...kinds.map(({ conversion }) => ({
        type: CustomResourceDefinition,
        name: qualifiedName(conversion.hub),
      })),
    ];
  }

  async connect(): Promise<void> {
    const { plan, api, server, log, signal } = this.#parts;
    const { authority, ...pair } = await issue(LOOPBACK, api.clock.date().getTime(), LIFETIME);
    server.use(pair);
    for (const { kind } of Object.values(CONFIGURATION_TYPES)) {
      const notice = (): object => (this.#probed.add(kind), { allowed: true });
      server.serve(`/probe/${kind}`, reviewRoute(notice));
    }
    const origin = `https://${LOOPBACK}:${await server.listen(0, LOOPBACK)}`;
    this.#endpoint = { origin, caBundle: toBase64(authority) };
    await this.#removeAbandoned();
    signal.throwIfAborted();
    await Promise.all(this.#wanted(this.#address).map(({ type, object }) => this.#apply(type, object)));

    for (const { conversion } of plan.kinds) {
      await this.#until(`${conversion.hub.kind} to be served`, signal, async () => {
        const crd = await api.client.get(CustomResourceDefinition, qualifiedName(conversion.hub));
        if (!crd || !isConditionTrue(crd, 'Established')) return false;
        for (const type of conversion.versions) await api.client.list(type, { allNamespaces: true });
        return true;
      });
    }
    const roles = new Set(plan.hooks.map(({ role }) => role));
    await this.#until('the webhooks to be called', signal, async () => {
      // A replica that has started meanwhile has taken them over, and waits for them itself.
      return (await this.#probe()) >= roles.size || (await this.#leadingHere()).length === 0;
    });
    log.info({ url: origin }, 'Serving the webhooks to the test cluster');
  }

  async refresh(): Promise<number> {
    for (const { type, object } of this.#wanted(this.#address)) {
      const live = await this.#parts.api.client.get(type, object.metadata.name);
      // A deleted CRD stays deleted.
      const isVacant = live ? !clientConfigsIn(live)[0]?.url : type !== CustomResourceDefinition;
      if (isVacant && !this.#parts.signal.aborted) await this.#apply(type, object);
    }
    return Infinity;
  }

  async disconnect(): Promise<void> {
    const { client } = this.#parts.api;
    if (!this.#endpoint) return;
    const leadingHere = await this.#leadingHere();
    for (const { type, object, live } of leadingHere) {
      if (type === CustomResourceDefinition) await this.#apply(type, object);
      else await client.delete(type, live);
    }
    await this.#until('the webhooks to be dropped', undefined, async () => (await this.#probe()) === 0);
  }

  readonly #address: Address = (path) => ({
    url: `${this.#endpoint?.origin}${path}`,
    caBundle: this.#endpoint?.caBundle,
  });

  /** A kubeconfig that names no namespace gives `default`, which is where a developer tries things. */
  #placement(name: string, address: Address) {
    const { namespace } = this.#parts.api;
    const spared = namespace === 'default' ? ['kube-system'] : ['kube-system', namespace];
    return { name, namespace, spared, address };
  }

  #wanted(address: Address): { type: ResourceType; object: KubernetesObject }[] {
    const { hooks, kinds } = this.#parts.plan;
    const configurations = configurationsFor(hooks, this.#placement(this.#name, address));
    for (const { object } of configurations) {
      object.metadata.labels = { [PROCESS_LABEL]: String(process.pid) };
      object.webhooks?.unshift(this.#probeEntry(object, address));
    }
    const definitions = kinds.map(({ conversion }) => definitionOf(conversion, address));
    return [...configurations, ...definitions.map((object) => ({ type: CustomResourceDefinition, object }))];
  }

  /** The configurations and CRDs that point to this server, each paired with the form in which it points nowhere. */
  async #leadingHere() {
    const found = [];
    for (const { type, object } of this.#wanted(nowhere)) {
      const live = await this.#parts.api.client.get(type, object.metadata.name);
      const isOurs = clientConfigsIn(live)[0]?.url?.startsWith(`${this.#endpoint?.origin}/`);
      if (live && isOurs) found.push({ type, object, live });
    }
    return found;
  }

  /** Not a server-side apply, which would keep another writer's `service` beside our `url`. */
  async #apply(type: ResourceType, object: KubernetesObject): Promise<void> {
    const { client } = this.#parts.api;
    const { metadata, ...content } = object;
    try {
      await client.create(type, object);
    } catch (error) {
      if (!isApiError(error, 409)) throw error;
      await client.edit(type, metadata.name, (live) => {
        Object.assign(live, content);
        if (metadata.labels) live.metadata.labels = metadata.labels;
      });
    }
  }

  /**
   * A probe webhook. The API server applies a configuration a moment after storing it, and the first call to the probe
   * shows that it has.
   */
  #probeEntry({ kind }: Configuration, address: Address): WebhookEntry {
    return {
      name: 'probe.webhooks.steersman.dev',
      clientConfig: address(`/probe/${kind}`),
      rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['CREATE'] }],
      objectSelector: { matchLabels: { [PROBE_LABEL]: this.#id } },
      failurePolicy: 'Ignore',
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    };
  }

  /** Resolves to the number of configurations that point to this server. */
  async #probe(): Promise<number> {
    if (this.#parts.plan.hooks.length === 0) return 0;
    this.#probed.clear();
    const metadata = {
      generateName: 'probe-',
      namespace: 'kube-system',
      labels: { [PROBE_LABEL]: this.#id },
    };
    try {
      await this.#parts.api.client.create(ConfigMap, { metadata }, { dryRun: true });
    } catch (error) {
      if (!isApiError(error) || !error.message.startsWith('admission webhook')) throw error;
      // A webhook that sees every ConfigMap has refused this one, and those after it were not asked.
      if (this.#probed.size > 0) return Infinity;
    }
    return this.#probed.size;
  }

  /** The configurations of a process that was killed would refuse every request for good. */
  async #removeAbandoned(): Promise<void> {
    const { client } = this.#parts.api;
    for (const type of Object.values(CONFIGURATION_TYPES)) {
      for (const object of await client.list(type, { labelSelector: PROCESS_LABEL })) {
        if (!isRunning(Number(object.metadata.labels?.[PROCESS_LABEL]))) await client.delete(type, object);
      }
    }
  }

  async #until(what: string, signal: AbortSignal | undefined, isSo: () => Promise<boolean>): Promise<void> {
    const { clock } = this.#parts.api;
    let reason = '';
    for (const end = clock.now() + PATIENCE; clock.now() < end; await sleep(clock, POLL_INTERVAL)) {
      signal?.throwIfAborted();
      try {
        if (await isSo()) return;
      } catch (error) {
        if (!isApiError(error) || error.code === 403) throw error;
        reason = ` ${toError(error).message}`;
      }
    }
    throw new Error(`Waited in vain for ${what}.${reason}`);
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
}
