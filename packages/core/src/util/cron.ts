// This module is imported dynamically, so that only an operator with a schedule loads the library.
import { Cron } from 'croner';
import { toError } from './errors.ts';

/** Two consecutive times of a cron expression, in milliseconds since 1970. */
export interface CronTimes {
  readonly latest: number;
  readonly next: number;
}

const MOST_REMEMBERED = 100_000;
/** A search costs more than the rest of a settled run, and its result holds until the next time has come. */
const remembered = new Map<string, CronTimes>();

/** The last time of `cron` that is not after `now`, and the first one that is. Throws if either text is wrong. */
export function cronTimesAround(now: number, cron: string, timeZone: string): CronTimes {
  const key = JSON.stringify([cron, timeZone]);
  let times = remembered.get(key);
  if (!times || now < times.latest || now >= times.next) {
    if (remembered.size >= MOST_REMEMBERED) remembered.clear();
    remembered.set(key, (times = search(now, cron, timeZone)));
  }
  return times;
}

function search(now: number, cron: string, timeZone: string): CronTimes {
  const times = parse(cron, timeZone);
  let next;
  try {
    next = times.nextRun(new Date(now));
  } catch {
    throw new Error(`"${timeZone}" is not a known time zone. Use an IANA name, such as "Europe/Berlin".`);
  }
  if (!next) throw new Error(`The cron expression "${cron}" never comes due. Check its day and month.`);
  return { latest: times.previousRuns(1, next)[0]?.getTime() ?? -Infinity, next: next.getTime() };
}

function parse(cron: string, timezone: string): Cron {
  try {
    // The library would take text with a colon for a single date.
    if (cron.includes(':')) throw new Error('it has a colon');
    // It is given no function, so it sets no timer. `sloppyRanges` allows "0/15", as a CronJob does.
    return new Cron(cron.trim(), { timezone, mode: '5-part', sloppyRanges: true });
  } catch (error) {
    const cause = toError(error).message.replace(/^CronPattern: |\.$/g, '');
    throw new Error(
      `"${cron}" is not a valid cron expression (${cause}). Give the minute, hour, day, month and weekday, such as "30 2 * * SUN".`,
      { cause: error },
    );
  }
}
