import { hash } from 'node:crypto';

/** A seeded stream of choices. Each actor has one of its own, so that timing cannot change what another draws. */
export class Random {
  readonly #name: string;
  #drawn = 0;

  constructor(seed: number, actor: string) {
    this.#name = `${seed}/${actor}`;
  }

  /** A whole number from `least` to `most`. */
  between(least: number, most: number): number {
    return (
      least + (hash('sha256', `${this.#name}/${this.#drawn++}`, 'buffer').readUInt32BE() % (most - least + 1))
    );
  }

  chance(percent: number): boolean {
    return this.between(1, 100) <= percent;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.between(0, items.length - 1)] as T;
  }

  shuffled<T>(items: readonly T[]): T[] {
    const left = [...items];
    return items.flatMap(() => left.splice(this.between(0, left.length - 1), 1));
  }
}
