/** A unit in a {@link Duration}. */
export type DurationUnit = 'ms' | 's' | 'm' | 'h' | 'd';

const UNITS: Record<DurationUnit, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Milliseconds, or text such as `'500ms'`, `'30s'`, `'1h30m'` or `'40d'`. */
export type Duration =
  number | `${number}${DurationUnit}` | `${number}${DurationUnit}${number}${DurationUnit}${string}` | '0';

const PART = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;

/** The milliseconds in a duration, or `undefined` if the value is none. */
export function parseDuration(value: unknown): number | undefined {
  if (typeof value === 'number') return Number.isNaN(value) ? undefined : value;
  if (typeof value !== 'string' || value === '' || value.length > 64) return undefined;
  if (value === '0') return 0;
  let total = 0;
  const rest = value.replace(PART, (_, amount: string, unit: DurationUnit) => {
    total += Number(amount) * UNITS[unit];
    return '';
  });
  return rest === '' ? total : undefined;
}

/** How to write a duration, for error messages. */
export const DURATION_HINT = "use milliseconds, or text such as '500ms', '30s', '5m', '1h30m' or '2d'";

/** The milliseconds in a duration. Throws, naming `what`, if it is malformed or negative. */
export function toMilliseconds(duration: Duration, what: string): number {
  const milliseconds = parseDuration(duration);
  if (milliseconds !== undefined && milliseconds >= 0) return milliseconds;
  throw new TypeError(`${what}: "${String(duration)}" is not a duration; ${DURATION_HINT}.`);
}
