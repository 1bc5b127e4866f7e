import type { Logger } from '@steersman/core';

export interface LogLine {
  level: 'debug' | 'info' | 'warn' | 'error';
  message: string;
  fields: Record<string, any>;
}

/** A logger that keeps its lines, of every level, instead of printing them. */
export function captureLog() {
  const lines: LogLine[] = [];
  const loggerWith = (bound: object): Logger => {
    const method = (level: LogLine['level']) => (first: object | string, message?: string) => {
      const fields = typeof first === 'string' ? {} : first;
      lines.push({ level, message: message ?? (first as string), fields: { ...bound, ...fields } });
    };
    return {
      debug: method('debug'),
      info: method('info'),
      warn: method('warn'),
      error: method('error'),
      child: (fields) => loggerWith({ ...bound, ...fields }),
    };
  };
  const textOf = ({ message, fields }: LogLine) =>
    fields.err ? `${message}: ${fields.err.message}` : message;
  return {
    logger: loggerWith({}),
    lines,
    /** The warnings and errors, each with its error's message. */
    problems: () => lines.filter(({ level }) => level === 'warn' || level === 'error').map(textOf),
  };
}
