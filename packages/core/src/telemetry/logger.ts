import { pino, type DestinationStream, type Level } from 'pino';
import type { Logger } from '../util/logger.ts';
import { standardOutput } from './log-output.ts';

/** The logger of an operator that was given none: JSON lines, or text for people on a terminal. */
export function createDefaultLogger(level: Level | 'silent'): Logger {
  const options = {
    level,
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };
  if (process.stdout.isTTY) return pino(options, readableDestination());
  // A test or a process manager that has replaced `write` expects the lines to pass through it.
  return pino(options, Object.hasOwn(process.stdout, 'write') ? process.stdout : standardOutput);
}

/** Loaded only here, so that an operator in a pod does not pay for it. */
function readableDestination(): DestinationStream {
  let format: ((line: string) => string) | undefined;
  const loaded = import('pino-pretty').then(
    ({ prettyFactory }) => (format = prettyFactory({ singleLine: true })),
  );
  const print = (line: string): void => void process.stdout.write(format?.(line) ?? line);
  return { write: (line) => (format ? print(line) : void loaded.finally(() => print(line))) };
}
