import { ConfigurationError } from '@steersman/core';

/** The types of fault, in the order in which a report prefers them as its example. */
export const FAULT_TYPES = [
  'crashBeforeWrite',
  'crashAfterWrite',
  'refusedWrite',
  'lostAnswer',
  'downtime',
  'missedEdits',
  'recreatedPrimary',
  'laggingWatch',
  'serverBehind',
  'editedObject',
  'deletedObject',
] as const;

/** A type of fault that {@link explore} injects. */
export type FaultType = (typeof FAULT_TYPES)[number];

/** The faults that strike one of the operator's writes. */
export const WRITE_FAULTS: readonly FaultType[] = FAULT_TYPES.slice(0, 4);

/** One fault at one place in a scenario. */
export interface Fault {
  readonly type: FaultType;
  /** The step in which or after which it strikes, counted from 0. */
  readonly step: number;
  /** A write as `verb:Kind/name:subresource`, an object as `Kind/name`, or a watch's plural. A generated name is `*`. */
  readonly target?: string | undefined;
  /** Which of the step's writes to the target it strikes, from 1. For `missedEdits`, how many steps before `step` are missed. */
  readonly count?: number | undefined;
}

/** A write of the operator's. */
export interface Write {
  readonly step: number;
  readonly verb: string;
  readonly kind: string;
  /** With its namespace, if that is not the trial's. Empty if the server chooses it. */
  readonly name: string;
  readonly subresource: string;
  outcome: 'created' | 'done' | 'failed';
}

/** A write as the target of a {@link Fault}. Pass `*` as `name` for any name. */
export function targetOf({ verb, kind, subresource }: Write, name: string): string {
  return `${verb}:${kind}/${name}${subresource && `:${subresource}`}`;
}

/** The text that names a trial: the ids of its steps, and then its fault. */
export function toReplay(key: string, fault: Fault | undefined): string {
  const { type, step, target = '-', count = 0 } = fault ?? {};
  return fault ? `${key} ${type} ${step} ${encodeURI(target).replaceAll("'", '%27')} ${count}` : key;
}

/** Reads what {@link toReplay} wrote. */
export function fromReplay(replay: string): { ids: number[]; fault: Fault | undefined } {
  const [, key, type, step, target, count] =
    /^(\d+(?:,\d+)*)(?: (\w+) (\d+) (\S+) (\d+))?$/.exec(replay.trim()) ?? [];
  if (!key || (type && !FAULT_TYPES.includes(type as FaultType)))
    throw new ConfigurationError(
      `"${replay}" is not a valid replay. Copy the whole text that a finding gives as its "replay".`,
    );
  const fault = type && {
    type: type as FaultType,
    step: Number(step),
    target: decodeURI(target ?? ''),
    count: Number(count),
  };
  return { ids: key.split(',').map(Number), fault: fault || undefined };
}

const PAST: Record<string, string> = { create: 'created', delete: 'deleted' };

function objectIn({ kind, name, subresource }: Write): string {
  return `${subresource && `the ${subresource} of `}${name ? `${kind} ${name}` : `a ${kind}`}`;
}

const did = (write: Write): string =>
  `${write.outcome === 'created' ? 'created' : (PAST[write.verb] ?? 'wrote')} ${objectIn(write)}`;

/** What a fault did, as a sentence. `before` and `after` are the writes on either side of a crash, or the write that was struck. */
export function describeFault(
  fault: Fault,
  { before, after }: { before?: Write | undefined; after?: Write | undefined },
): string {
  const step = `step ${fault.step + 1}`;
  const object = fault.target?.replace('/', ' ');
  const write = before ? `the operator's request to ${before.verb} ${objectIn(before)}` : 'a write';
  switch (fault.type) {
    case 'crashBeforeWrite':
    case 'crashAfterWrite': {
      const when = [before && `after it ${did(before)}`, after && `before it ${did(after)}`];
      return `In ${step}, the operator was killed ${when.filter(Boolean).join(' and ')}, and started again.`;
    }
    case 'refusedWrite':
      return `In ${step}, the API server refused ${write} once, with a 500.`;
    case 'lostAnswer':
      return `In ${step}, ${write} was carried out, but the answer was lost.`;
    case 'downtime':
      return `The operator was down during ${step}, and was then started again.`;
    case 'missedEdits':
      return `The operator saw steps ${fault.step + 1 - (fault.count ?? 0)} to ${fault.step + 1} as one change.`;
    case 'recreatedPrimary':
      return `After ${step}, the primary was deleted and at once created again.`;
    case 'laggingWatch':
      return `In ${step}, the watch of ${fault.target} lagged while the operator ran again, and then caught up.`;
    case 'serverBehind':
      return `In ${step}, the operator reconnected to an API server that was behind, and later caught up.`;
    case 'editedObject':
      return `After ${step}, someone edited ${object}.`;
    case 'deletedObject':
      return `After ${step}, someone deleted ${object}.`;
  }
}
