/** A time as Leases and Events take it: the server insists on six fractional digits. */
export function microTime(date: Date): string {
  return date.toISOString().replace('Z', '000Z');
}
