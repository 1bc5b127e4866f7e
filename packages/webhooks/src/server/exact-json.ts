import { isDeeperThan, MAX_DEPTH } from '@steersman/core/extension';
import { DeepValues } from './deep-values.ts';
import { replaceValues } from './replace-values.ts';

/** A number of 16 digits may be beyond 2^53. Text that only looks like one merely takes the slow way. */
const MAY_HOLD_LARGE_INTEGER = /[:,[]\s*-?\d{16}/;
const LONG_INTEGER = /^-?\d{16,19}$/;

/**
 * JSON whose 64-bit integers survive a round trip. Kubernetes stores them exactly, and a Number would round them:
 * so each is read as a Number that stands for it alone, and that Number is written as the original digits.
 * Values that are nested too deeply survive in the same way, so that one such object cannot fail a list's conversion.
 */
export class ExactJson {
  /** Present if the parsed text was nested too deeply. */
  deepValues: DeepValues | undefined;
  readonly #levels: number;
  #standIns: StandIns | undefined;

  /** `envelope` is the number of levels around the Kubernetes objects in the text. */
  constructor(envelope = 0) {
    this.#levels = MAX_DEPTH + envelope;
  }

  /** @throws SyntaxError, whose message may quote the text. */
  parse(text: string): unknown {
    // First as it is: replaceValues needs well-formed text.
    const value: unknown = JSON.parse(text);
    if (isDeeperThan(value, this.#levels))
      return this.parse((this.deepValues = new DeepValues()).takeOut(text, this.#levels));
    if (!MAY_HOLD_LARGE_INTEGER.test(text)) return value;
    return JSON.parse(
      replaceValues(text, Infinity, (token) => (LONG_INTEGER.test(token) ? this.#standIn(token) : token)),
    );
  }

  stringify(value: unknown): string {
    const text = JSON.stringify(value);
    const digits = this.#standIns?.digits;
    const exact = digits
      ? replaceValues(text, Infinity, (token) => digits.get(Number(token)) ?? token)
      : text;
    return this.deepValues?.putBack(exact) ?? exact;
  }

  #standIn(token: string): string {
    if (Number.isSafeInteger(Number(token))) return token;
    return (this.#standIns ??= new StandIns()).for(token);
  }
}

class StandIns {
  readonly digits = new Map<number, string>();
  readonly #byDigits = new Map<string, number>();
  /** Where the search for a free Number goes on in each neighbourhood, so that many close integers cost no more. */
  readonly #lastSpare = new Map<string, number>();

  for(token: string): string {
    let number = this.#byDigits.get(token);
    if (number !== undefined) return String(number);
    number = Number(token);
    if (this.digits.has(number)) {
      const neighbourhood = number.toPrecision(12);
      number = this.#lastSpare.get(neighbourhood) ?? number;
      while (this.digits.has(number)) number += number * Number.EPSILON;
      this.#lastSpare.set(neighbourhood, number);
    }
    this.digits.set(number, token);
    this.#byDigits.set(token, number);
    return String(number);
  }
}
