/** Writes one line: a message, or fields and then a message. An error goes in the field `err`. */
export interface LogMethod {
  (message: string): void;
  (fields: object, message: string): void;
}

/** The part of pino's interface that the operator needs. Any logger of this shape can take its place. */
export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
  /** A logger that adds `fields` to each line. */
  child(fields: Record<string, unknown>): Logger;
}
