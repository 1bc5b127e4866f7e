import { inspect } from 'node:util';

const HIDDEN = '<hidden>';
const MAX_LENGTH = 8000;

function hideValues(map: unknown): unknown {
  if (typeof map !== 'object' || map === null) return map;
  return Object.fromEntries(Object.keys(map).map((key) => [key, HIDDEN]));
}

/** Items of a list carry no kind on the wire, so a Secret is known by its shape too. */
function isSecret(object: Record<string, unknown>): boolean {
  if (object['kind'] !== undefined) return object['kind'] === 'Secret';
  return 'stringData' in object || ('data' in object && 'type' in object && 'metadata' in object);
}

function censor(value: unknown, ancestors: readonly unknown[]): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (ancestors.includes(value)) return '<circular>';
  const inner = (item: unknown) => censor(item, [...ancestors, value]);
  const tag = Object.prototype.toString.call(value).slice('[object '.length, -1);
  if (tag === 'Array' || tag === 'Set') return [...(value as Iterable<unknown>)].map(inner);
  if (tag === 'Map') return new Map(inner([...(value as Map<unknown, unknown>)]) as [unknown, unknown][]);
  if (tag === 'Date' || tag === 'RegExp') return value;
  if (tag === 'Error') return `${(value as Error).name}: ${(value as Error).message}`;
  if (tag !== 'Object') return `<${tag}>`;

  const entries = Object.entries(value).filter(([key]) => key !== 'managedFields');
  const copy = Object.fromEntries(entries.map(([key, item]) => [key, inner(item)]));
  if (!isSecret(copy)) return copy;
  for (const key of ['data', 'stringData']) if (key in copy) copy[key] = hideValues(copy[key]);
  // kubectl keeps a copy of the whole Secret in an annotation.
  const metadata = copy['metadata'] as { annotations?: unknown } | undefined;
  if (metadata?.annotations) metadata.annotations = hideValues(metadata.annotations);
  return copy;
}

/** Text for a failure message, without `managedFields` and without the values of any Secret within. */
export function show(value: unknown): string {
  const text = inspect(censor(value, []), { depth: 12, maxStringLength: 500, breakLength: 100 });
  return text.length > MAX_LENGTH ? `${text.slice(0, MAX_LENGTH)}\n… (shortened)` : text;
}

function holdsSecret(value: unknown, seen = new Set<unknown>()): boolean {
  if (typeof value !== 'object' || value === null || seen.has(value) || ArrayBuffer.isView(value))
    return false;
  seen.add(value);
  const children = Symbol.iterator in value ? [...(value as Iterable<unknown>)] : Object.values(value);
  return isSecret(value as Record<string, unknown>) || children.some((child) => holdsSecret(child, seen));
}

/**
 * The message of what a probe or a check threw. An assertion prints what it compared, cut up and coloured, so
 * no search could remove a Secret's values from it: if `state` holds any, only the place of the error is shown.
 */
export function showError(error: unknown, state: unknown): string {
  if (typeof error !== 'object' || error === null || !('message' in error)) return show(error);
  if (!holdsSecret([state, error])) return String(error.message);
  const stack = 'stack' in error ? String(error.stack).replace(String(error.message), '') : '';
  const place = stack.split('\n').find((line) => /^\s+at /.test(line) && !line.includes('node_modules'));
  return `(hidden, since it may quote a Secret)${place ? ` ${place.trim()}` : ''}`;
}
