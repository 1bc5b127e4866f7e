import * as z from 'zod';
import type { KubernetesObject } from '../resource/object.ts';
import type { CronTimes } from '../util/cron.ts';
import type { Duration } from '../util/duration.ts';
import { TerminalError, toError } from '../util/errors.ts';
import { parseOptions } from '../util/parse-options.ts';
import type { Context } from './context.ts';
import { positiveDuration } from './option-schemas.ts';
import { internalsOf } from './run-internals.ts';

/** Times that recur. */
export interface CronOptions {
  /** Five fields as in a CronJob, such as `'30 2 * * SUN'`, or a name such as `'@daily'`. */
  cron: string;
  /** An IANA name, such as `'Europe/Berlin'`. UTC by default, whatever the machine's zone is. */
  timeZone?: string | undefined;
}

/** Options of {@link checkSchedule}. */
export interface ScheduleOptions extends CronOptions {
  /**
   * The last `due` that was dealt with, as it is stored in the status. No time up to this one is due again.
   * While it is `undefined`, times count from the primary's creation.
   */
  lastScheduleTime: string | Date | undefined;
  /** A time that was missed by more than this is skipped. By default it is made up for, however late. */
  startingDeadline?: Duration | undefined;
}

/** Where a schedule stands. */
export interface ScheduleState {
  /** The time whose work is owed now. Of several that were missed, it is the latest. */
  readonly due: Date | undefined;
  /** The first time that is still to come. The primary runs again then. */
  readonly next: Date;
}

/** Options of {@link checkWindow}. The window opens at each time of `cron`. */
export interface WindowOptions extends CronOptions {
  /** How long it stays open. */
  duration: Duration;
}

/** Where a time window stands. */
export interface WindowState {
  readonly isOpen: boolean;
  /** When it closes if it is open, and otherwise when it opens. The primary runs again then. */
  readonly until: Date;
}

const cronShape = { cron: z.string().max(1000), timeZone: z.string().max(100).optional() };
const timestamp = z.union([z.date(), z.iso.datetime({ offset: true }).pipe(z.coerce.date())], {
  error: 'must be a Date, or a time such as "2030-06-01T02:30:00Z"',
});
const scheduleSchema = z.strictObject({
  ...cronShape,
  lastScheduleTime: timestamp.optional(),
  startingDeadline: positiveDuration.optional(),
});
const windowSchema = z.strictObject({ ...cronShape, duration: positiveDuration });

/**
 * Tells whether a cron time is due for this run's primary, and has the primary run again at the next one.
 * It keeps nothing in memory: store `due`, and pass it as `lastScheduleTime` from then on.
 *
 * @example
 * ```ts
 * import { checkSchedule, type Context } from '@steersman/core';
 *
 * declare function backUp(name: string): Promise<void>;
 *
 * async function backUpNightly(status: { lastScheduleTime?: string }, context: Context) {
 *   const { lastScheduleTime } = status;
 *   const { due } = await checkSchedule(context, { cron: '30 2 * * *', lastScheduleTime });
 *   if (!due) return;
 *   // A run that crashes before it writes the status is repeated, with the same name.
 *   await backUp(`nightly-${due.getTime()}`);
 *   status.lastScheduleTime = due.toISOString();
 * }
 * ```
 */
export async function checkSchedule<P extends KubernetesObject>(
  context: Context<P>,
  options: ScheduleOptions,
): Promise<ScheduleState> {
  const { checked, now, latest, next } = await locate(context, scheduleSchema, options, 'The schedule');
  const { lastScheduleTime, startingDeadline = Infinity } = checked;
  const { creationTimestamp = now } = context.getPrimaryResource().metadata;
  const isNew = latest > (lastScheduleTime ?? new Date(creationTimestamp)).getTime();
  const due = isNew && now - latest <= startingDeadline ? new Date(latest) : undefined;
  return { due, next: runAgainAt(context, next) };
}

/**
 * Tells whether a recurring time window is open, and has the primary run again when it opens or closes.
 *
 * @example
 * ```ts
 * import { checkWindow, type Context } from '@steersman/core';
 *
 * async function mayRestart(context: Context) {
 *   const sundayNight = { cron: '0 2 * * SUN', duration: '3h', timeZone: 'Europe/Berlin' } as const;
 *   return (await checkWindow(context, sundayNight)).isOpen;
 * }
 * ```
 */
export async function checkWindow<P extends KubernetesObject>(
  context: Context<P>,
  options: WindowOptions,
): Promise<WindowState> {
  const { checked, now, latest, next } = await locate(context, windowSchema, options, 'The time window');
  const end = latest + checked.duration;
  const isOpen = now < end;
  return { isOpen, until: runAgainAt(context, isOpen ? end : next) };
}

/** Checks the options, and finds the cron times around the present. The options often come from a primary's spec. */
async function locate<Checked extends CronOptions>(
  { clock }: Pick<Context, 'clock'>,
  schema: z.ZodType<Checked>,
  options: CronOptions,
  subject: string,
): Promise<CronTimes & { checked: Checked; now: number }> {
  const { cronTimesAround } = await import('../util/cron.ts');
  try {
    const checked = parseOptions(schema, options, subject);
    const present = clock.schedulesStopAt ?? clock.date().getTime();
    const times = cronTimesAround(present, checked.cron, checked.timeZone || 'UTC');
    return { checked, now: clock.schedulesStopAt === undefined ? present : times.latest, ...times };
  } catch (error) {
    // No retry can correct them.
    throw new TerminalError(toError(error).message);
  }
}

function runAgainAt<P extends KubernetesObject>(context: Context<P>, time: number): Date {
  const { clock } = context;
  internalsOf(context).runAgainBy(clock.now() + time - clock.date().getTime());
  return new Date(time);
}
