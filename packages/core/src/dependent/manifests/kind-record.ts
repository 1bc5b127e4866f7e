/**
 * Records on the primary the kinds of which a manifests dependent may have objects. A kind is recorded before its first
 * object is created, and dropped after its last has gone. So a new process knows what to watch and prune, even if
 * `desired` no longer names that kind.
 */
import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import { isObjectNotFound } from '../../client/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { MANIFEST_KINDS_ANNOTATION } from '../../resource/stored-names.ts';
import { jsonEqual } from '../../util/json.ts';
import { editPrimary, newestPrimary } from '../kubernetes/primary-records.ts';
import { versionedKindOf, type KindName } from './kind-order.ts';

/** One dependent's entry in the record, during one run. */
export class KindRecord<P extends KubernetesObject> {
  readonly #context: Context<P>;
  readonly #key: string;
  #entry: string[] | undefined;

  constructor(dependent: string, context: Context<P>) {
    this.#context = context;
    this.#key = `${dependent}@${context.configuration.fieldManager}`;
    this.#entry = entriesOn(newestPrimary(context))[this.#key];
  }

  /** Absent if nothing is recorded, as on a new primary, or after `kubectl replace`. */
  get kinds(): KindName[] | undefined {
    return this.#entry?.map(parseKind);
  }

  /** The entries of all of this controller's dependents, in this release and in earlier ones. */
  get all(): { dependent: string; kinds: KindName[] }[] {
    const suffix = `@${this.#context.configuration.fieldManager}`;
    return Object.entries(entriesOn(newestPrimary(this.#context)))
      .filter(([key]) => key.endsWith(suffix))
      .map(([key, entry = []]) => ({ dependent: key.slice(0, -suffix.length), kinds: entry.map(parseKind) }));
  }

  /** The annotation's text with an empty entry for this dependent, which ends the search for its kinds. */
  get textWithoutKinds(): string {
    return this.#textWith([], newestPrimary(this.#context));
  }

  /** Sends nothing if these are recorded already. */
  async write(kinds: readonly KindName[]): Promise<void> {
    const entry = [...new Set(kinds.map(versionedKindOf))].toSorted();
    if (jsonEqual(entry, this.#entry)) return;
    try {
      await editPrimary(this.#context, (primary) => {
        const text = this.#textWith(entry, primary);
        primary.metadata.annotations = { ...primary.metadata.annotations, [MANIFEST_KINDS_ANNOTATION]: text };
      });
    } catch (error) {
      if (!isObjectNotFound(error) || !this.#context.isPrimaryResourceDeleted()) throw error;
    }
    this.#entry = entry;
  }

  #textWith(entry: string[], primary: KubernetesObject): string {
    return JSON.stringify({ ...entriesOn(primary), [this.#key]: entry });
  }
}

function parseKind(text: string): KindName {
  const slash = text.lastIndexOf('/');
  return { apiVersion: text.slice(0, slash), kind: text.slice(slash + 1) };
}

let recordSchema: z.ZodType<Record<string, string[]>> | undefined;

/** A damaged record counts as none, since a search can take its place. */
function entriesOn({ metadata }: KubernetesObject): Record<string, string[] | undefined> {
  recordSchema ??= z.record(z.string(), z.array(z.string().regex(/^([\w.-]+\/)?[\w-]+\/[\w-]+$/)));
  try {
    return recordSchema.parse(JSON.parse(metadata.annotations?.[MANIFEST_KINDS_ANNOTATION] ?? '{}'));
  } catch {
    return {};
  }
}
