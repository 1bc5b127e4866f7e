import type { Duration } from '@steersman/core';
import { waitFor } from '../wait-for.ts';
import type { Exchange } from './exchange.ts';
import { toPredicate, type ProxiedRequest, type RequestFilter } from './request.ts';

/**
 * Where a fault strikes: before the server sees the `request`; after it has acted, before the `response` goes
 * out; or before each of a watch's `events`.
 */
export type Phase = 'request' | 'response' | 'events';

/** Options of every fault. */
export interface RuleOptions {
  /** How many requests it strikes. A watch is one, however many events it has. Default: all. */
  times?: number;
}

/** A fault that is in force. */
export interface FaultRule {
  /** How many requests it has struck. */
  readonly hits: number;
  /** Waits until it has struck `count` requests, and returns the last of those. */
  reached(count?: number, options?: { timeout?: Duration }): Promise<ProxiedRequest>;
  /** Ends the fault. What it holds or delays goes on at once, in order; what it has stalled stays dead. */
  remove(): void;
  /** The same as `remove`. It reads better for a hold. */
  release(): void;
}

/** What a fault does, by phase. `open` is for watches that are open when the rule is added. */
export type Effects = {
  [P in Phase | 'open']?: (exchange: Exchange, removed: Promise<void>) => unknown;
};

/** A fault, with its filter and its count. */
export class Rule implements FaultRule {
  readonly #matches: (request: ProxiedRequest) => boolean;
  readonly #effects: Effects;
  readonly #times: number;
  readonly #struck = new Set<ProxiedRequest>();
  readonly #removed: Promise<void>;
  #signalRemoved!: () => void;
  #isRemoved = false;

  constructor(filter: RequestFilter, effects: Effects, { times = Infinity }: RuleOptions) {
    if (times !== Infinity && !(Number.isInteger(times) && times > 0)) {
      throw new TypeError(
        `times: ${times} is not a positive whole number; leave it out to affect every request.`,
      );
    }
    this.#matches = toPredicate(filter);
    this.#effects = effects;
    this.#times = times;
    this.#removed = new Promise((resolve) => (this.#signalRemoved = resolve));
  }

  get hits(): number {
    return this.#struck.size;
  }

  reached(count = 1, options: { timeout?: Duration } = {}): Promise<ProxiedRequest> {
    const description = `the rule to strike ${count} request(s)`;
    return waitFor(() => [...this.#struck][count - 1], { ...options, description });
  }

  readonly remove = (): void => {
    this.#isRemoved = true;
    this.#signalRemoved();
  };

  readonly release = this.remove;

  /** Has its effect, if it has one on this exchange in this phase. The exchange waits for the result. */
  strike(phase: keyof Effects, exchange: Exchange): unknown {
    const effect = this.#effects[phase];
    const { request } = exchange;
    if (!effect || this.#isRemoved) return undefined;
    if (!this.#struck.has(request) && (this.hits >= this.#times || !this.#matches(request))) return undefined;
    this.#struck.add(request);
    return effect(exchange, this.#removed);
  }
}
