import { ConfigurationError, type ExtensionHost } from '@steersman/core';
import {
  backoffDelay,
  connect,
  finishesWithin,
  isTestCluster,
  sleep,
  toError,
} from '@steersman/core/extension';
import { exemptionsOf } from './admission/olm.ts';
import { admissionRoute } from './admission/review.ts';
import { migrate } from './conversion/migration.ts';
import { conversionPath, conversionRoute } from './conversion/review.ts';
import { FIELD_MANAGER, storageVersionOf, type ConvertedKind, type Plan } from './plan.ts';
import { WebhookMetrics } from './server/webhook-metrics.ts';
import { WebhookServer } from './server/webhook-server.ts';
import { LoopbackWiring } from './wiring/loopback-wiring.ts';
import { ServiceWiring } from './wiring/service-wiring.ts';
import { keepUp } from './wiring/upkeep.ts';
import type { Wiring, WiringParts } from './wiring/wiring.ts';

const MIGRATION_BACKOFF = { initialInterval: 5000, intervalMultiplier: 2, maxInterval: 3_600_000 };
/** How long a stop waits for the API server, beyond the option `shutdownDelay`. */
const STOP_PATIENCE = 3000;

/** The webhooks of one replica, from one start to its stop. */
export class WebhookService {
  readonly started: Promise<void>;
  readonly #parts: WiringParts;
  readonly #stopping = new AbortController();
  #wiring: Wiring | undefined;
  #upkeep: Promise<void> | undefined;
  #migrations: Promise<void>[] = [];
  #phase: 'starting' | 'serving' | 'idle' = 'starting';

  constructor(plan: Plan, host: ExtensionHost) {
    const { log, clock, metricsRegistry } = host;
    // The webhooks go on answering after the operator's own connection has closed.
    const api = connect(FIELD_MANAGER, host);
    const server = new WebhookServer(log, clock, metricsRegistry && new WebhookMetrics(metricsRegistry));
    for (const { conversion } of plan.kinds)
      server.serve(conversionPath(conversion), conversionRoute(conversion, log));
    this.#parts = { plan, api, server, log, signal: this.#stopping.signal };
    this.started = this.#start(host);
  }

  /** Why it cannot answer. Trouble with the API server is no such reason while the certificate holds. */
  get failure(): Error | undefined {
    if (this.#phase === 'starting') return new Error('The webhooks are not served yet.');
    if (this.#phase === 'idle' || this.#parts.server.hasValidCertificate) return undefined;
    return new Error('The certificate has expired. The log says why it was not renewed.');
  }

  async stop(): Promise<void> {
    const { plan, api, server, log } = this.#parts;
    this.#stopping.abort(new Error('The operator was stopped.'));
    // A write that is under way could otherwise put back what has just been taken away.
    const atRest = Promise.allSettled([this.started, this.#upkeep]);
    const disconnected = finishesWithin(api.clock, STOP_PATIENCE / 3, atRest)
      .then(() => this.#wiring?.disconnect())
      .catch((error: unknown) => log.warn({ err: toError(error) }, 'The webhooks were left configured'));
    await finishesWithin(api.clock, plan.settings.shutdownDelay + STOP_PATIENCE, disconnected);
    await server.close();
    await api.close();
    await Promise.all([atRest, ...this.#migrations]);
  }

  async #start(host: ExtensionHost): Promise<void> {
    const { plan, api, server, log, signal } = this.#parts;
    const wiring = await this.#chooseWiring(host.namespace);
    signal.throwIfAborted();
    if (!wiring) return void (this.#phase = 'idle');
    this.#wiring = wiring;
    // A test may hold the operator's client to the generated RBAC, and that should cover the handlers' reads.
    const surroundings = {
      client: wiring instanceof LoopbackWiring ? host.client : api.client,
      clock: api.clock,
      log,
    };
    for (const hook of plan.hooks) {
      const isExempt = plan.settings.isUnderOlm ? exemptionsOf(hook, host.namespace) : undefined;
      server.serve(hook.path, admissionRoute(hook, surroundings, isExempt));
    }
    await wiring.connect();
    signal.throwIfAborted();
    this.#phase = 'serving';
    this.#upkeep = keepUp(wiring, this.#parts);
    this.#migrations = plan.kinds.map((kind) => this.#migrate(kind));
  }

  async #chooseWiring(namespace: string): Promise<Wiring | undefined> {
    const { OPERATOR_NAME: name, KUBERNETES_SERVICE_HOST: isInPod } = process.env;
    if (isInPod && name) return new ServiceWiring(this.#parts, { name, namespace });
    if (await isTestCluster(this.#parts.api.client)) return new LoopbackWiring(this.#parts);
    if (isInPod) {
      throw new ConfigurationError(
        'The webhooks cannot tell which Service is theirs. Set the variable OPERATOR_NAME to the name that ' +
          '"steersman manifests" was given, as the Deployment that it prints does.',
      );
    }
    this.#parts.log.warn(
      'The webhooks are not served: this process does not run in a pod or against a TestCluster. The webhook configurations ' +
        'and CRDs stay as they are. To try the webhooks, run "steersman dev" on the local control plane.',
    );
    return undefined;
  }

  async #migrate({ conversion, migration }: ConvertedKind): Promise<void> {
    const { api, log, signal } = this.#parts;
    const type = storageVersionOf(conversion);
    for (let attempt = 1; migration && !signal.aborted; attempt++) {
      try {
        const objects = await migrate(api, type, { ...migration, signal, log });
        if (objects > 0) log.info({ objects }, `Every ${type.kind} is now stored as ${type.version}`);
        return;
      } catch (error) {
        if (!signal.aborted)
          log.error({ err: toError(error) }, `The migration of ${type.kind} will be tried again`);
        await sleep(api.clock, backoffDelay(MIGRATION_BACKOFF, attempt), signal);
      }
    }
  }
}
