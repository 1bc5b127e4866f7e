import type { Tree } from './state-tree.ts';
import { shown, type Shape } from './variation.ts';

const HIDDEN = '<hidden>';
const LONGEST_VALUE = 300;
/** A shorter value is hidden only where it stands alone, since it is part of many an innocent word. */
const SHORTEST_SEARCHED = 4;

/** Remembers the values of all Secrets that an exploration has seen, and keeps them out of its report. */
export class Redactor {
  readonly #values = new Set<string>();

  add(value: string): void {
    if (value === '') return;
    const forms = [
      Buffer.from(value).toString('base64'),
      JSON.stringify(value).slice(1, -1),
      encodeURIComponent(value),
    ];
    for (const form of [value, ...forms]) this.#values.add(form);
  }

  redact(text: string): string {
    if (this.#values.has(text)) return HIDDEN;
    const found = [...this.#values].filter(
      (value) => value.length >= SHORTEST_SEARCHED && text.includes(value),
    );
    return found
      .sort((a, b) => b.length - a.length)
      .reduce((rest, value) => rest.replaceAll(value, HIDDEN), text);
  }

  /** The values at a path, as text. Generated ones are left out too, because they may be passwords. */
  show(trees: readonly Tree[], shape: Shape, path: string): string {
    // kubectl keeps a copy of a whole Secret in an annotation.
    if (/^Secret\/.*\.(data|annotations)\b/.test(path)) return HIDDEN;
    const text = trees.map((tree) => this.#show(tree, shape)).join(', ');
    return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
  }

  #show(tree: Tree, shape: Shape): string {
    if (typeof tree !== 'object') {
      if (shape.varies) return '<generated>';
      return typeof tree === 'string' ? JSON.stringify(this.redact(tree)) : String(tree);
    }
    const parts = [...tree].map(([own, child]) => {
      const [key, childShape] = shape.resolve(own);
      const text = this.#show(child, childShape);
      return key.startsWith('[') ? text : `${this.redact(shown(key).slice(1))}: ${text}`;
    });
    return [...tree.keys()][0]?.startsWith('[') ? `[${parts.join(', ')}]` : `{ ${parts.join(', ')} }`;
  }
}
