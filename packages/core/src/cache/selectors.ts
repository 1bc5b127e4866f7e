import type { Collection } from '../client/reads.ts';
import { field, valueAt } from '../util/json.ts';
import type { KubernetesObject } from '../resource/object.ts';

/** Tells whether the server would select an object. */
export type Selects = (object: KubernetesObject) => boolean;

const NAME = String.raw`[\w./-]+`;
const PRESENCE = new RegExp(String.raw`^(!?)\s*(${NAME})$`);
const COMPARISON = new RegExp(String.raw`^(${NAME})\s*(==|!=|=|<|>)\s*([\w.-]*)$`);
const MEMBERSHIP = new RegExp(String.raw`^(${NAME})\s+(in|notin)\s*\(([\w\s.,-]*)\)$`);
const INTEGER = /^\d+$/;

/** The selectable fields of built-in kinds that are found elsewhere, or that stand for more than '' when absent. */
const IRREGULAR_FIELDS = new Map<string, { paths?: string[]; absent?: string }>([
  ['v1 Node spec.unschedulable', { absent: 'false' }],
  ['v1 Pod spec.hostNetwork', { absent: 'false' }],
  ['v1 Event source', { paths: ['source.component', 'reportingComponent'] }],
  ['batch/v1 Job status.successful', { paths: ['status.succeeded'], absent: '0' }],
]);

/** Compiles both selectors of a collection into one test. */
export function parseSelectors({ labelSelector = '', fieldSelector = '' }: Collection): Selects {
  const [byLabels, byFields] = [parseLabelSelector(labelSelector), parseFieldSelector(fieldSelector)];
  return (object) => byLabels(object) && byFields(object);
}

/** Compiles a label selector. Throws a SyntaxError that names the malformed term. */
export function parseLabelSelector(selector: string): Selects {
  const tests = termsOf(selector).map(parseLabelTerm);
  return ({ metadata }) =>
    tests.every(([key, test]) => test(field(metadata.labels, key) as string | undefined));
}

/** The labels that a selector demands with `=` or `==`. */
export function equalitiesOf(selector: string): [key: string, value: string][] {
  return termsOf(selector).flatMap((term): [string, string][] => {
    const [, key = '', operator, value = ''] = COMPARISON.exec(term) ?? [];
    return operator === '=' || operator === '==' ? [[key, value]] : [];
  });
}

function termsOf(selector: string): string[] {
  return selector.trim() === '' ? [] : selector.split(/,(?![^(]*\))/).map((term) => term.trim());
}

function parseLabelTerm(term: string): [key: string, test: (value: string | undefined) => boolean] {
  const [, not, presentKey] = PRESENCE.exec(term) ?? [];
  if (presentKey) return [presentKey, (value) => (value === undefined) === (not === '!')];

  const [, key, operator, operand = ''] = COMPARISON.exec(term) ?? MEMBERSHIP.exec(term) ?? [];
  if (!key) {
    throw new SyntaxError(
      `"${term}" is not a label requirement. Write key=value, key!=value, key in (a,b), key or !key`,
    );
  }
  if (operator === '<') return [key, (value = '') => INTEGER.test(value) && Number(value) < Number(operand)];
  if (operator === '>') return [key, (value = '') => INTEGER.test(value) && Number(value) > Number(operand)];
  const values: unknown[] = operand.split(',').map((value) => value.trim());
  const isNegated = operator === '!=' || operator === 'notin';
  return [key, (value) => values.includes(value) !== isNegated];
}

/** Compiles a field selector. Throws a SyntaxError that names the malformed term. */
export function parseFieldSelector(selector: string): Selects {
  const tests = (selector.match(/(?:\\.|[^,])+/g) ?? []).map((term): Selects => {
    const [, path, operator, escaped = ''] = /^([\w.-]+)(==|!=|=)(.*)$/.exec(term) ?? [];
    if (!path) throw new SyntaxError(`"${term}" is not a field requirement. Write path=value or path!=value`);
    const wanted = escaped.replace(/\\(.)/g, '$1');
    return (object) => {
      const { paths = [path], absent = '' } =
        IRREGULAR_FIELDS.get(`${object.apiVersion} ${object.kind} ${path}`) ?? {};
      const values = paths.map(
        (each) => valueAt(object, each.split('.')) as string | number | boolean | undefined,
      );
      const actual = String(values.find((value) => value !== undefined) ?? absent);
      return operator === '!=' ? actual !== wanted : actual === wanted;
    };
  });
  return (object) => tests.every((test) => test(object));
}
