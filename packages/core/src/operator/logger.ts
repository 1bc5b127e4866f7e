import { pino } from 'pino';
import type { Logger } from '../resource/logger.ts';

/** The logger of an operator that was given none. */
export function createDefaultLogger(): Logger {
  return pino({
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level) => ({ level }) },
  });
}
