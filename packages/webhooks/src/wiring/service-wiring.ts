import {
  ConfigurationError,
  ConnectionError,
  isApiError,
  type JsonPatchOperation,
  type KubernetesObject,
} from '@steersman/core';
import { backoffDelay, sleep, toError } from '@steersman/core/extension';
import { FolderSource } from '../certificates/folder-source.ts';
import { fromBase64, toBase64 } from '../certificates/key-pair.ts';
import { SecretSource } from '../certificates/secret-source.ts';
import type { Bundles, CertificateSource, Watched } from '../certificates/source.ts';
import { clientConfigsIn, disownConversionBundle } from './client-configs.ts';
import { bundleHoldersOf, namesOf, type Deployed } from './installation.ts';
import { RETRY_BACKOFF, type Wiring, type WiringParts } from './wiring.ts';

/** With the backoff between them, these attempts take about half a minute. */
const START_ATTEMPTS = 8;

/** In a pod. The manifests say where the webhooks are, and the operator writes nothing there but the `caBundle`. */
export class ServiceWiring implements Wiring {
  readonly watched: readonly Watched[];
  readonly #parts: WiringParts;
  readonly #service: { name: string; namespace: string };
  readonly #holders: readonly Watched[];
  readonly #source: CertificateSource;
  readonly #reportedAsMissing = new Set<Watched>();
  #isListening = false;

  constructor(parts: WiringParts, deployed: Deployed) {
    const { plan, api, log } = parts;
    const { certificate } = plan.settings;
    const { folder } = certificate;
    const { namespace } = deployed;
    const { service, secret, host } = namesOf(deployed);
    this.#parts = parts;
    this.#service = { name: service, namespace };
    this.#holders = certificate.injectCaBundle ? bundleHoldersOf(plan, deployed) : [];
    this.#source =
      folder === undefined
        ? new SecretSource(api, { ...certificate, name: secret, namespace, host }, log)
        : new FolderSource({ ...certificate, folder }, api.clock);
    this.watched = [...this.#source.watched, ...this.#holders];
  }

  async connect(): Promise<void> {
    const { plan, api, server, log, signal } = this.#parts;
    for (let attempt = 1; ; attempt++) {
      signal.throwIfAborted();
      try {
        await this.refresh();
        break;
      } catch (error) {
        if (isApiError(error, 403))
          throw new ConfigurationError(`${error.message}. Apply the RBAC that "steersman manifests" prints.`);
        const mayPass = error instanceof ConnectionError || (isApiError(error) && error.code !== 422);
        if (!mayPass || attempt === START_ATTEMPTS) throw error;
        if (!isApiError(error, 409)) log.warn({ err: toError(error) }, 'Still setting up the certificate');
        await sleep(api.clock, backoffDelay(RETRY_BACKOFF, attempt), signal);
      }
    }
    signal.throwIfAborted();
    const port = await server.listen(plan.settings.port, plan.settings.host);
    this.#isListening = true;
    log.info({ port }, 'Serving the webhooks');
  }

  refresh(): Promise<number> {
    return this.#source.refresh(this.#parts.server, () => this.#readBundles());
  }

  /** A pod gets its SIGTERM while the Service still routes requests to it, so it goes on answering for a while. */
  async disconnect(): Promise<void> {
    const { plan, api, server } = this.#parts;
    server.drain();
    if (this.#isListening) await sleep(api.clock, plan.settings.shutdownDelay);
  }

  async #readBundles(): Promise<Bundles> {
    const { client } = this.#parts.api;
    const objects = await Promise.all(this.#holders.map(({ type, name }) => client.get(type, name)));
    return {
      write: async (change) => {
        await Promise.all(this.#holders.map((holder, index) => this.#inject(holder, objects[index], change)));
      },
    };
  }

  async #inject(holder: Watched, object: KubernetesObject | undefined, change: (bundle: string) => string) {
    const { log } = this.#parts;
    const { name, namespace } = this.#service;
    // An entry that points to another Service is not ours, and its `caBundle` is left alone.
    const ours = clientConfigsIn(object).filter(
      ({ service }) => service?.name === name && service.namespace === namespace,
    );
    if (!object || ours.length === 0) {
      if (this.#reportedAsMissing.has(holder)) return;
      this.#reportedAsMissing.add(holder);
      const what = `The ${holder.type.kind} ${holder.name}`;
      log.warn(
        `${what} is missing or does not lead to the Service ${namespace}/${name}. Apply the manifests.`,
      );
      return;
    }
    this.#reportedAsMissing.delete(holder);
    const patch = ours.flatMap(({ path, caBundle }): JsonPatchOperation[] => {
      const value = toBase64(change(fromBase64(caBundle)));
      return value === caBundle ? [] : [{ op: 'add', path: `/${path.join('/')}/caBundle`, value }];
    });
    const patched = await this.#patch(holder, object, patch);
    await this.#patch(holder, patched, disownConversionBundle(patched));
  }

  /** Patches the object, unless there is nothing to change. It fails if somebody else has changed it since. */
  async #patch(
    holder: Watched,
    object: KubernetesObject,
    patch: JsonPatchOperation[],
  ): Promise<KubernetesObject> {
    if (patch.length === 0) return object;
    return this.#parts.api.client.patch(holder.type, holder.name, [
      ...patch,
      { op: 'replace', path: '/metadata/resourceVersion', value: object.metadata.resourceVersion },
    ]);
  }
}
