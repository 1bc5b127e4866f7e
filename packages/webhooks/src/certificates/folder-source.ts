import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ConfigurationError, type Clock } from '@steersman/core';
import { toError } from '@steersman/core/extension';
import { authoritiesIn, expiryOf, isWhole } from './key-pair.ts';
import type { Bundles, CertificateSource, Holder } from './source.ts';

/** Where the files are, and the overlap in milliseconds. */
export interface FolderSettings {
  readonly folder: string;
  readonly injectCaBundle: boolean;
  readonly overlap: number;
}

/** The files are polled, because the kubelet updates them by swapping a symlink, which a file watcher can miss. */
const POLL_INTERVAL = 10_000;

/** Certificates that somebody else renews, such as cert-manager, as `tls.crt`, `tls.key` and `ca.crt` in a folder. */
export class FolderSource implements CertificateSource {
  readonly watched = [];
  readonly #settings: FolderSettings;
  readonly #clock: Clock;
  /** The CAs of the files, and since when the bundles have held them. */
  #trusted: { authorities: string; since: number } | undefined;

  constructor(settings: FolderSettings, clock: Clock) {
    this.#settings = settings;
    this.#clock = clock;
  }

  async refresh(holder: Holder, readBundles: () => Promise<Bundles>): Promise<number> {
    const { folder, injectCaBundle, overlap } = this.#settings;
    const now = this.#clock.date().getTime();
    const pair = { cert: await this.#read('tls.crt'), key: await this.#read('tls.key') };
    if (!isWhole(pair))
      throw new ConfigurationError(`tls.crt and tls.key in ${folder} are not a PEM certificate and its key.`);
    if (expiryOf(pair.cert) <= now)
      throw new ConfigurationError(`tls.crt in ${folder} has expired. Renew it.`);

    const trustedFor = injectCaBundle ? await this.#publish(readBundles, now) : Infinity;
    const left = holder.pair ? expiryOf(holder.pair.cert) - now : 0;
    if (trustedFor >= Math.min(overlap, left - 2 * POLL_INTERVAL)) holder.use(pair);
    return Math.min(POLL_INTERVAL, overlap / 2);
  }

  /** Resolves to how long the files' CAs have been trusted. */
  async #publish(readBundles: () => Promise<Bundles>, now: number): Promise<number> {
    const ours = authoritiesIn(await this.#read('ca.crt'), now);
    if (ours.length === 0) {
      throw new ConfigurationError(
        `ca.crt in ${this.#settings.folder} holds no valid certificate. If something else keeps the caBundle, ` +
          `set the option "certificate.injectCaBundle" to false.`,
      );
    }
    const authorities = ours.join('');
    // Replicas get new files at different times, so each adds its CAs and takes out only those that have expired.
    await (await readBundles()).write((bundle) => authoritiesIn(bundle + authorities, now).join(''));
    if (this.#trusted?.authorities !== authorities)
      this.#trusted = { authorities, since: this.#trusted ? this.#clock.now() : -Infinity };
    return this.#clock.now() - this.#trusted.since;
  }

  async #read(name: string): Promise<string> {
    try {
      return await readFile(join(this.#settings.folder, name), 'utf8');
    } catch (error) {
      if (name === 'ca.crt') return '';
      throw new ConfigurationError(
        `Cannot read the certificate: ${toError(error).message}. Mount its Secret at "certificate.folder".`,
      );
    }
  }
}
