import type { Logger } from '@steersman/core';
import { Secret } from '@steersman/core/kinds';
import type { ClusterConnection } from '@steersman/core/extension';
import { issue } from './issue.ts';
import { expiryOf, isSignedBy } from './key-pair.ts';
import type { Bundles, CertificateSource, Holder } from './source.ts';
import { fromSecret, toSecret, type StoredCertificates } from './stored-certificates.ts';

/** Where the certificate is kept, whom it is for, and its times in milliseconds. */
export interface SecretSettings {
  readonly name: string;
  readonly namespace: string;
  readonly host: string;
  readonly lifetime: number;
  readonly renewBefore: number;
  readonly overlap: number;
}

/**
 * Certificates that the replicas share through a Secret. Any replica may take the next step of a renewal, and the
 * Secret's resourceVersion lets only one succeed. The steps, with `overlap` between them, are:
 *
 * 1. A successor is made, and its CA joins the bundle.
 * 2. Every API server trusts both CAs, so the successor is served.
 * 3. Every replica serves it, so the former CA leaves the bundle.
 */
export class SecretSource implements CertificateSource {
  readonly watched;
  readonly #api: ClusterConnection;
  readonly #settings: SecretSettings;
  readonly #log: Logger;
  #inUse: StoredCertificates | undefined;
  /** Since when, by our own clock, the bundles have held what this state of the Secret says. */
  #published: { state: string; since: number } | undefined;

  constructor(api: ClusterConnection, settings: SecretSettings, log: Logger) {
    this.#api = api;
    this.#settings = settings;
    this.#log = log;
    this.watched = [{ type: Secret, name: settings.name, namespace: settings.namespace }];
  }

  async refresh(holder: Holder, readBundles: () => Promise<Bundles>): Promise<number> {
    const { client, clock } = this.#api;
    const { name, namespace, host } = this.#settings;
    // The bundles are read before the Secret, and neither from a cache. So a bundle is only ever replaced by a newer
    // one.
    const bundles = await readBundles();
    const secret = await client.get(Secret, { name, namespace });
    const { current, next, authorities = [] } = secret ? fromSecret(secret, host, this.#now()) : {};
    const stored = current
      ? { current, next, authorities }
      : await this.#store(secret, next ? { current: next, authorities } : await this.#replacement());

    this.#inUse = stored;
    // The certificate is served before the bundles are written. Otherwise a bundle that cannot be written would keep
    // this replica on a certificate that is being retired.
    holder.use(stored.current);
    const bundle = stored.authorities.join('');
    await bundles.write(() => bundle);
    if (!current) return 0;
    const state = bundle + current.cert;
    if (this.#published?.state !== state) this.#published = { state, since: clock.now() };

    const wait = this.#untilNextStep(stored, clock.now() - this.#published.since);
    // Twice per overlap, so that a replica whose watch has fallen silent still keeps up.
    if (wait > 0) return Math.min(wait, this.#settings.overlap / 2);
    await this.#store(secret, await this.#nextStep(stored));
    return 0;
  }

  #untilNextStep({ current, next, authorities }: StoredCertificates, publishedFor: number): number {
    const { overlap, renewBefore } = this.#settings;
    const left = expiryOf(current.cert) - this.#now();
    // After a long downtime, the certificate may expire sooner than the overlap ends. The overlap is then half of the
    // time that is left.
    if (next) return Math.min(overlap - publishedFor, (left - publishedFor) / 2);
    return authorities.length > 1 ? overlap - publishedFor : left - renewBefore;
  }

  async #nextStep({ current, next, authorities }: StoredCertificates): Promise<StoredCertificates> {
    if (next) return { current: next, authorities };
    if (authorities.length > 1)
      return { current, authorities: authorities.filter((authority) => isSignedBy(current.cert, authority)) };
    const { authority, ...successor } = await this.#issue();
    return { current, next: successor, authorities: [...authorities, authority] };
  }

  /**
   * Replaces a Secret that is missing or damaged. The certificate that this replica still serves is phased out as in a
   * renewal.
   */
  async #replacement(): Promise<StoredCertificates> {
    const { authority, ...fresh } = await this.#issue();
    const shown = this.#inUse;
    return shown && expiryOf(shown.current.cert) > this.#now()
      ? { current: shown.current, next: fresh, authorities: [...shown.authorities, authority] }
      : { current: fresh, authorities: [authority] };
  }

  /** Rejects with a 409 if another replica was first. */
  async #store(before: Secret | undefined, stored: StoredCertificates): Promise<StoredCertificates> {
    const { client } = this.#api;
    const { name, namespace } = this.#settings;
    const { type, metadata, data } = toSecret(stored);
    if (before) {
      await client.patch(Secret, before, {
        metadata: { resourceVersion: before.metadata.resourceVersion },
        data: { 'next.crt': null, 'next.key': null, ...data },
      });
    } else {
      // RBAC can limit an apply to one name, which it cannot do for a POST. With this resourceVersion, the apply never
      // overwrites an existing Secret.
      await client.apply(Secret, {
        type,
        data,
        metadata: { ...metadata, name, namespace, resourceVersion: '1' },
      });
    }
    const facts = {
      secret: name,
      authorities: stored.authorities.length,
      hasSuccessor: Boolean(stored.next),
    };
    this.#log.info(facts, 'Stored the certificates');
    return stored;
  }

  #issue() {
    return issue(this.#settings.host, this.#now(), this.#settings.lifetime);
  }

  #now(): number {
    return this.#api.clock.date().getTime();
  }
}
