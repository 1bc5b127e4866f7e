import type { Duration } from '@steersman/core';

const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** The milliseconds in a duration. Throws, naming `what`, if it is malformed or negative. */
export function toMilliseconds(duration: Duration, what: string): number {
  if (duration === '0' || (typeof duration === 'number' && duration >= 0)) return Number(duration);
  const parts = [...String(duration).matchAll(/(\d+(?:\.\d+)?)(ms|[smhd])/g)];
  if (parts.length > 0 && parts.map(([part]) => part).join('') === duration) {
    return parts.reduce((total, [, amount, unit = '']) => total + Number(amount) * (UNITS[unit] ?? 0), 0);
  }
  throw new TypeError(`${what}: "${duration}" is not a duration; use milliseconds, or text such as '30s'.`);
}
