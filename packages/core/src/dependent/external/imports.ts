/** `importId` and `observeOnly`: resources that exist already, and resources that must not be written to. */
import type { KubernetesObject } from '../../resource/object.ts';
import { TerminalError } from '../../util/errors.ts';
import type { ExternalOptions } from './options.ts';
import type { Records } from './state-source.ts';

/** Whether the primary's resources may only be fetched. */
export function isObserveOnly<P>(
  { observeOnly = false }: { readonly observeOnly?: boolean | ((primary: P) => boolean) | undefined },
  primary: P,
): boolean {
  const answer: unknown = typeof observeOnly === 'function' ? observeOnly(primary) : observeOnly;
  if (typeof answer === 'boolean') return answer;
  throw new TerminalError('observeOnly() must return true or false, so nothing was written.');
}

/** What `importId` names, by the id of each desired resource that is to be imported. */
export function importsOf<R, D, P extends KubernetesObject>(
  options: ExternalOptions<R, D, P, unknown>,
  primary: P,
  desired: ReadonlyMap<string, D>,
): Map<string, string> {
  const imports = new Map<string, string>();
  for (const [id, one] of options.importId ? desired : []) {
    const state: unknown = options.importId?.(primary, one);
    if (state === undefined) continue;
    // Taking an empty id for none would create a resource where the user expects an existing one.
    if (typeof state !== 'string' || state === '')
      throw new TerminalError(
        'importId() must return a string that is not empty, or undefined to create a resource.',
      );
    imports.set(id, state);
  }
  return imports;
}

/** The error for an import in place of a recorded resource, which would then have to be deleted or left behind. */
export function importConflictIn(records: Records, imports: ReadonlyMap<string, string>): Error | undefined {
  for (const [id, state] of imports) {
    const record = records.get(id);
    if (record && 'state' in record && record.state !== state)
      return new TerminalError(
        `"${state}" cannot be imported, because this primary already manages "${record.state}". Undo the change ` +
          `to the import id, and import the resource into a new primary with another name.`,
      );
  }
  return undefined;
}
