import { pino, type DestinationStream, type Level } from 'pino';
import type { Logger } from '../../resource/logger.ts';

/** The logger of an operator that was given none: JSON lines, or text for people on a terminal. */
export function createDefaultLogger(level: Level | 'silent'): Logger {
  const options = {
    level,
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };
  return process.stdout.isTTY ? pino(options, readableDestination()) : pino(options);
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
