import * as z from 'zod';
import { labelSelectorSchema, selectorShape } from '../../api/option-schemas.ts';
import { equalitiesOf, parseLabelSelector, type Selects } from '../../cache/selectors.ts';
import { matchesLabelSelector } from '../../resource/label-selector.ts';

const placeShape = { namespace: z.string().optional(), allNamespaces: z.boolean().optional() };

/** The options of `context.list`, with each form of selector. A union would hide what is wrong with the given form. */
export const listOptionsSchemas = {
  text: z.strictObject({ ...placeShape, labelSelector: selectorShape.labelSelector }),
  object: z.strictObject({ ...placeShape, labelSelector: labelSelectorSchema }),
};

/** A label selector, ready to be looked up. */
export interface LabelQuery {
  /** The same for equal selectors, and different for all others. */
  readonly id: string;
  /** For people. An object's values need not be valid labels, so this is never sent or parsed. */
  readonly text: string;
  /** The labels that each match has, sorted by key. */
  readonly equalities: readonly (readonly [key: string, value: string])[];
  readonly selects: Selects;
}

/** Compiles a selector that one of the {@link listOptionsSchemas} has accepted. */
export function toLabelQuery(selector: string | z.infer<typeof labelSelectorSchema> = ''): LabelQuery {
  const id = JSON.stringify(selector);
  if (typeof selector === 'string')
    return {
      id,
      text: selector,
      equalities: sorted(equalitiesOf(selector)),
      selects: parseLabelSelector(selector),
    };
  const equalities = sorted(Object.entries(selector.matchLabels ?? {}));
  const expressions = (selector.matchExpressions ?? []).map(({ key, operator, values = [] }) => {
    if (operator === 'Exists' || operator === 'DoesNotExist') return operator === 'Exists' ? key : `!${key}`;
    return `${key} ${operator.toLowerCase()} (${values.join(',')})`;
  });
  const text = [...equalities.map((pair) => pair.join('=')), ...expressions].join(',');
  return { id, text, equalities, selects: (object) => matchesLabelSelector(selector, object) };
}

function sorted(pairs: [string, string][]): [string, string][] {
  return pairs.toSorted(([a], [b]) => (a < b ? -1 : 1));
}
