import { isDeepStrictEqual } from 'node:util';
import type { KubernetesObject } from '@steersman/core';
import { DEPENDENT_ANNOTATION, OWNER_ANNOTATION, type Effect } from '@steersman/core/tooling';
import { titleOf } from './object-diff.ts';

/** The planned writes that a reviewer must not overlook, a line for each. No line holds a Secret's value. */
export interface Risks {
  readonly deleted: string[];
  readonly secrets: string[];
  readonly restarts: string[];
  readonly takeovers: string[];
}

interface Content extends KubernetesObject {
  data?: Record<string, string>;
  stringData?: Record<string, string>;
  spec?: { template?: unknown; replicas?: number; paused?: boolean; updateStrategy?: { type?: string } };
}

/** An object as it is now, and as all its planned writes together would leave it. */
interface Change {
  readonly title: string;
  readonly before: Content;
  after: Content | undefined;
  isDeleted: boolean;
}

/** The kinds whose controllers replace their pods when the template changes. */
const ROLLING = ['Deployment', 'StatefulSet', 'DaemonSet'];

/** Picks out the planned writes that are risky. */
export function risksOf(effects: readonly Effect[]): Risks {
  const changes = new Map<string, Change>();
  for (const { before, after, member } of effects) {
    const object = before ?? after;
    if (!object) continue;
    const title = titleOf(object, member);
    const id = `${object.apiVersion} ${title}`;
    const change = changes.get(id) ?? (before && { title, before, after, isDeleted: false });
    if (change) changes.set(id, { ...change, after, isDeleted: change.isDeleted || !after });
  }
  const linesOf = (describe: (change: Change) => string | undefined): string[] =>
    [...changes.values()]
      .flatMap((change) => {
        const detail = describe(change);
        return detail === undefined ? [] : [change.title + detail];
      })
      .toSorted();
  return {
    deleted: linesOf(({ isDeleted, after }) => (isDeleted ? (after ? ', and created anew' : '') : undefined)),
    secrets: linesOf(changedValues),
    restarts: linesOf(restart),
    takeovers: linesOf(takeover),
  };
}

function changedValues({ before, after }: Change): string | undefined {
  if (before.apiVersion !== 'v1' || before.kind !== 'Secret' || !after) return undefined;
  // An object that would be created anew has not passed through the server, so it may still have stringData.
  const encoded = Object.entries(after.stringData ?? {}).map(
    ([key, text]) => [key, Buffer.from(text).toString('base64')] as const,
  );
  const values = new Map([...Object.entries(after.data ?? {}), ...encoded]);
  const keys = Object.entries(before.data ?? {})
    .filter(([key, value]) => values.get(key) !== value)
    .map(([key]) => (values.has(key) ? key : `${key} (removed)`));
  return keys.length > 0 ? `: ${keys.join(', ')}` : undefined;
}

function restart({ before, after, isDeleted }: Change): string | undefined {
  if (!after) return undefined;
  if (before.apiVersion === 'v1' && before.kind === 'Pod' && isDeleted) return '';
  if (before.apiVersion !== 'apps/v1' || !ROLLING.includes(before.kind) || before.spec?.replicas === 0)
    return undefined;
  if (isDeleted) return ': all at once';
  if (isDeepStrictEqual(before.spec?.template, after.spec?.template)) return undefined;
  if (after.spec?.paused) return ': once it is resumed';
  return after.spec?.updateStrategy?.type === 'OnDelete' ? ': as each pod is deleted' : '';
}

function takeover({ before, after, isDeleted }: Change): string | undefined {
  const [was, is] = [before.metadata.annotations, after?.metadata.annotations];
  if (isDeleted || !is?.[OWNER_ANNOTATION]) return undefined;
  if (!was?.[OWNER_ANNOTATION]) {
    const managers = new Set(
      before.metadata.managedFields?.flatMap(({ manager, subresource }) => (subresource ? [] : manager)),
    );
    return managers.size > 0 ? `: written by ${[...managers].join(', ')}` : '';
  }
  if (was[OWNER_ANNOTATION] !== is[OWNER_ANNOTATION]) return ': from an earlier primary of the same name';
  const [dependent] = was[DEPENDENT_ANNOTATION]?.split('@') ?? [];
  return was[DEPENDENT_ANNOTATION] === is[DEPENDENT_ANNOTATION]
    ? undefined
    : `: from the dependent "${dependent}"`;
}
