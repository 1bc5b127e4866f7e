import { hash } from 'node:crypto';
import { replaceValues } from './replace-values.ts';

const STAND_IN = /"steersman:deep:[\w-]{43}"/g;

/**
 * Takes the values that are nested beyond a limit out of JSON text, and puts them back later. A short text stands in
 * for each meanwhile, so recursive code can handle the rest. Equal values get equal stand-ins.
 */
export class DeepValues {
  /** Each value's JSON, by the JSON of its stand-in. */
  readonly #values = new Map<string, string>();

  /** The text, which has to be well-formed, with a stand-in for each object or list below `levels` others. */
  takeOut(text: string, levels: number): string {
    return replaceValues(text, levels, (json) => {
      if (!json.startsWith('{') && !json.startsWith('[')) return json;
      const standIn = `"steersman:deep:${hash('sha256', json, 'base64url')}"`;
      this.#values.set(standIn, json);
      return standIn;
    });
  }

  /** The text with the original values in place of their stand-ins. */
  putBack(text: string): string {
    return text.replace(STAND_IN, (standIn) => this.#values.get(standIn) ?? standIn);
  }

  /** Whether `value` holds a stand-in that `other` does not. */
  hasAnyBeyond(value: unknown, other: unknown): boolean {
    const known = new Set(this.#standInsIn(other));
    return this.#standInsIn(value).some((standIn) => !known.has(standIn));
  }

  #standInsIn(value: unknown): string[] {
    return JSON.stringify(value ?? null).match(STAND_IN) ?? [];
  }
}
