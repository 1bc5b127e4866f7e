import type { KubernetesObject } from '@steersman/core';
import { HASH_ANNOTATION, INPUTS_KEY_ANNOTATION, keyOf, type Effect } from '@steersman/core/tooling';
import { toYaml } from '../yaml-output.ts';
import { lineDiff } from './line-diff.ts';

/** The change to one object, ready to be printed. */
export interface ObjectDiff {
  readonly action: 'create' | 'change' | 'delete';
  readonly title: string;
  readonly lines: readonly string[];
}

type Content = KubernetesObject & { data?: Record<string, string>; stringData?: Record<string, string> };

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** The diff of a write, without any Secret's values. There is none if only bookkeeping fields change. */
export function diffOf({ before, after, member }: Effect): ObjectDiff | undefined {
  const object = after ?? before;
  if (!object) return undefined;
  const title = titleOf(object, member);
  if (!after) return { action: 'delete', title, lines: [] };
  const text = toYaml(shown(after, before), true);
  if (!before)
    return {
      action: 'create',
      title,
      lines: text
        .trimEnd()
        .split('\n')
        .map((line) => `+ ${line}`),
    };
  const lines = lineDiff(toYaml(shown(before, undefined), true), text);
  return lines.length > 0 ? { action: 'change', title, lines } : undefined;
}

/** The object's kind and key, such as `Secret shop/keys`. */
export function titleOf({ kind, metadata }: KubernetesObject, member?: string): string {
  return `${kind} ${keyOf(metadata)}${member === undefined ? '' : ` in the member ${member}`}`;
}

function shown(object: Content, earlier: Content | undefined): object {
  const { labels, annotations, ownerReferences, finalizers } = object.metadata;
  // kubectl's annotation repeats a Secret's values, and the inputs key would let a reader test guesses of them.
  const kept = {
    ...annotations,
    [HASH_ANNOTATION]: undefined,
    [INPUTS_KEY_ANNOTATION]: undefined,
    [LAST_APPLIED]: undefined,
  };
  const metadata = { labels, annotations: annotations && kept, ownerReferences, finalizers };
  const content = { ...object, apiVersion: undefined, kind: undefined, metadata, status: undefined };
  if (object.apiVersion !== 'v1' || object.kind !== 'Secret') return content;
  const hide = (values: Content['data']): object | undefined =>
    values &&
    Object.fromEntries(
      Object.entries(values).map(([name, value]) => [
        name,
        (earlier?.data?.[name] ?? value) === value ? '(hidden)' : '(hidden, changed)',
      ]),
    );
  return { ...content, data: hide(object.data), stringData: hide(object.stringData) };
}
