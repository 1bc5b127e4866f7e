import { TerminalError } from '../util/errors.ts';
import { field } from '../util/json.ts';
import type { LabelSelector } from './kind-parts.ts';
import type { ObjectMeta } from './object.ts';

/** Whether the selector selects the object. As in Kubernetes, an empty one selects all, and an absent one none. */
export function matchesLabelSelector(
  selector: LabelSelector | undefined,
  { metadata: { labels } }: { metadata: Pick<ObjectMeta, 'labels'> },
): boolean {
  if (!selector) return false;
  const { matchLabels = {}, matchExpressions = [] } = selector;
  return (
    Object.entries(matchLabels).every(([key, value]) => field(labels, key) === value) &&
    matchExpressions.every(({ key, operator, values = [] }) => {
      const value = field(labels, key);
      if (operator === 'In') return values.some((each) => each === value);
      if (operator === 'NotIn') return values.every((each) => each !== value);
      if (operator === 'Exists') return value !== undefined;
      if (operator === 'DoesNotExist') return value === undefined;
      throw new TerminalError(
        `The selector has the operator "${operator}" for "${key}". Use In, NotIn, Exists or DoesNotExist.`,
      );
    })
  );
}
