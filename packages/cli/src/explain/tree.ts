import type { Explanation, ObjectRead, Trigger } from '@steersman/core';

type Tree = readonly [text: string, children?: readonly Tree[]];

const STATES: Record<Explanation['state'], string> = {
  running: 'running',
  queued: 'queued',
  idle: 'idle',
  standby: 'on standby, because another replica leads',
  filtered: "ignored, because the controller's filters have let no event through",
  unknown:
    'unknown. It does not exist, or is outside the watched namespaces, selectors or shards; check --namespace',
};

/** Renders an explanation as a tree. Times are given relative to `now`. */
export function renderExplanation(explanation: Explanation, now: number, pod?: string): string {
  const { controller, kind, name, namespace, state, pendingTriggers, nextRun, retries, lastRun, lastWrite } =
    explanation;
  const when = (time: string): string => relative(Date.parse(time) - now);
  const branches: Tree[] = [[`controller: ${controller}${pod ? ` in pod ${pod}` : ''}`]];
  if (lastRun) {
    const dependents = lastRun.dependents.map(
      ({ name: dependent, state: result, operation, message }): Tree => [
        `${dependent}: ${result}${operation === 'unchanged' ? '' : `, ${operation}`}${message ? `: ${message}` : ''}`,
      ],
    );
    branches.push([
      `last ${lastRun.phase}: ${lastRun.result}, ${when(lastRun.endedAt)}, took ${lastRun.milliseconds} ms`,
      [
        ...(lastRun.message ? [[lastRun.message] as const] : []),
        ...section('because', lastRun.triggers.map(describeTrigger)),
        ...section('dependents', dependents),
      ],
    ]);
  }
  if (lastWrite) {
    const writes = lastWrite.writes.map(({ target, operation, fields }): Tree => [
      `${target}: ${operation}${fields.length > 0 ? ` ${fields.join(', ')}` : ''}`,
    ]);
    branches.push([`last write: ${when(lastWrite.at)}`, writes]);
  }
  // An operator of release 0.1.0 sends no `reads`.
  branches.push(...section('reads', (explanation.reads ?? []).map(describeRead)));
  branches.push(...section('waiting to run because', pendingTriggers.map(describeTrigger)));
  if (nextRun)
    branches.push([
      `next run: ${nextRun.reason}, ${when(nextRun.at)}${retries > 0 ? ` (retries used: ${retries})` : ''}`,
    ]);
  return linesOf([`${kind} ${namespace ? `${namespace}/` : ''}${name}: ${STATES[state]}`, branches]).join(
    '\n',
  );
}

function section(title: string, children: readonly Tree[]): Tree[] {
  return children.length > 0 ? [[title, children]] : [];
}

function describeTrigger({ reason, source, key, action }: Trigger): Tree {
  return [source ? [source, key, action].filter(Boolean).join(' ') : reason];
}

function describeRead({ kind, namespace, name, labelSelector }: ObjectRead): Tree {
  if (name !== undefined) return [`${kind} ${namespace ? `${namespace}/` : ''}${name}`];
  return [
    `each ${kind}${namespace ? ` in ${namespace}` : ''}${labelSelector ? ` with ${labelSelector}` : ''}`,
  ];
}

function relative(milliseconds: number): string {
  const units = [
    ['day', 86_400_000],
    ['hour', 3_600_000],
    ['minute', 60_000],
  ] as const;
  const [unit, size] = units.find(([, length]) => Math.abs(milliseconds) >= 2 * length) ?? ['second', 1000];
  return new Intl.RelativeTimeFormat('en', { numeric: 'auto' }).format(Math.round(milliseconds / size), unit);
}

function linesOf([text, children = []]: Tree): string[] {
  const below = children.flatMap((child, index) => {
    const [first, rest] = index === children.length - 1 ? ['└─ ', '   '] : ['├─ ', '│  '];
    return linesOf(child).map((line, at) => (at === 0 ? first : rest) + line);
  });
  return [...text.split('\n'), ...below];
}
