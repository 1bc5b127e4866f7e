import { inspect } from 'node:util';

/** A failure that trying again cannot mend. The run is not retried; the next event starts a new one. */
export class TerminalError extends Error {
  override readonly name: string = 'TerminalError';
}

/** The operator is set up wrongly. The message names the option and the remedy. */
export class ConfigurationError extends Error {
  override readonly name = 'ConfigurationError';
}

/** Makes an Error of whatever was thrown. Errors of another realm, as under Jest, are kept as they are. */
export function toError(thrown: unknown): Error {
  if (typeof thrown === 'object' && thrown !== null && 'stack' in thrown && 'message' in thrown) {
    return thrown as Error;
  }
  if (typeof thrown === 'string') return new Error(thrown);
  // A thrown object may be a Secret or a response, so only its message or its keys are shown.
  if (typeof thrown === 'object' && thrown !== null) {
    if ('message' in thrown && typeof thrown.message === 'string') return new Error(thrown.message);
    return new Error(`An object that is no Error was thrown, with the keys ${inspect(Object.keys(thrown))}`);
  }
  return new Error(`${inspect(thrown)} was thrown`);
}
