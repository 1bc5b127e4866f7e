import type { z } from 'zod';
import { toGoPattern } from './go-pattern.ts';
import { compact, refuse, type SchemaNode } from './schema-node.ts';

// Turns zod's checks into OpenAPI's. The server must accept all that zod accepts, so a check that it would
// judge more strictly is left to zod, which parses each primary before a run.

type Check = z.core.$ZodChecks['_zod']['def'];

/** The checks that apply to the stored value. Those after `.trim()` and the like see another value. */
function checksOf(schema: z.core.$ZodType): Check[] {
  const { def } = schema._zod;
  // A format such as z.email() is its own first check.
  const checks = [
    ...('check' in def ? [def] : []),
    ...(def.checks ?? []).map((check) => check._zod.def),
  ] as Check[];
  const overwrite = checks.findIndex(({ check }) => check === 'overwrite');
  return overwrite < 0 ? checks : checks.slice(0, overwrite);
}

/** The least and greatest length of a string or array. */
export function lengthsOf(schema: z.core.$ZodType): { min?: number; max?: number } {
  const lengths: { min?: number; max?: number } = {};
  for (const check of checksOf(schema)) {
    const exact = check.check === 'length_equals' ? check.length : undefined;
    const min = check.check === 'min_length' ? check.minimum : exact;
    const max = check.check === 'max_length' ? check.maximum : exact;
    // The server reads a length as an int64.
    if (min !== undefined && Number.isSafeInteger(Math.ceil(min)))
      lengths.min = Math.max(Math.ceil(min), lengths.min ?? min);
    if (max !== undefined && Number.isSafeInteger(Math.floor(max)))
      lengths.max = Math.min(Math.floor(max), lengths.max ?? max);
  }
  return lengths;
}

/** The schema of a string or a template literal. */
export function stringNode(schema: z.core.$ZodType, path: string): SchemaNode {
  const { min, max } = lengthsOf(schema);
  const patterns: (string | undefined)[] = [];
  let format: string | undefined;
  if (schema._zod.def.type === 'template_literal' && schema._zod.pattern) {
    patterns.push(toGoPattern(schema._zod.pattern));
  }
  for (const check of checksOf(schema)) {
    if (check.check !== 'string_format') continue;
    format ??= serverFormat(check);
    // zod does not check these by their patterns, which are narrower.
    if (!check.pattern || ['ipv6', 'cidrv6'].includes(check.format)) continue;
    if ('position' in check && check.position !== undefined) continue;
    const pattern = toGoPattern(check.pattern);
    if (pattern === undefined && check.format === 'regex') {
      refuse(
        path,
        `has the pattern ${check.pattern}, which the API server's regular expressions cannot express`,
        'Do without lookarounds, backreferences, Unicode properties and counts above 1000 (nested counts multiply), or test it in .refine()',
      );
    }
    patterns.push(pattern);
  }
  const [pattern, ...more] = new Set(patterns.filter((each) => each !== undefined));
  const allOf = more.length > 0 ? more.map((each) => ({ pattern: each })) : undefined;
  return compact({ type: 'string', format, minLength: min, maxLength: max, pattern, allOf });
}

/** The server's other formats, such as `duration` and `uri`, differ from zod's of the same name. */
function serverFormat(check: z.core.$ZodCheckStringFormatDef): string | undefined {
  if (check.format === 'date') return 'date';
  const needsZoneAndSeconds = !check.pattern?.test('2000-01-01T00:00Z') && !('local' in check && check.local);
  return check.format === 'datetime' && needsZoneAndSeconds ? 'date-time' : undefined;
}

const INT32: [number, number] = [-(2 ** 31), 2 ** 31 - 1];

const integerRanges: Record<string, [number, number] | undefined> = {
  safeint: [Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER],
  int32: INT32,
  uint32: [0, 2 ** 32 - 1],
};

/** The schema of a number. */
export function numberNode(schema: z.core.$ZodType): SchemaNode {
  const checks = checksOf(schema);
  const ranges = checks.flatMap(
    (check) => (check.check === 'number_format' && integerRanges[check.format]) || [],
  );
  const integer = ranges.length > 0;
  const lower = ranges.filter((_, index) => index % 2 === 0).map((value) => ({ value, inclusive: true }));
  const upper = ranges
    .filter((_, index) => index % 2 === 1)
    .map((value) => ({ value: -value, inclusive: true }));
  let multipleOf: number | undefined;
  for (const check of checks) {
    if (check.check === 'greater_than')
      lower.push({ value: Number(check.value), inclusive: check.inclusive });
    if (check.check === 'less_than') upper.push({ value: -Number(check.value), inclusive: check.inclusive });
    // The server rounds fractions differently from zod.
    if (check.check === 'multiple_of' && integer && Number.isSafeInteger(check.value)) {
      multipleOf ??= Math.abs(Number(check.value)) || undefined;
    }
  }
  const min = tightest(lower, integer);
  const max = tightest(upper, integer);
  return compact({
    type: integer ? 'integer' : 'number',
    minimum: min && min.value + 0,
    exclusiveMinimum: min?.exclusive,
    maximum: max && 0 - max.value,
    exclusiveMaximum: max?.exclusive,
    multipleOf,
  });
}

/**
 * Makes an integer's bounds and its `format: 'int32'` agree. From 1.36 the API server accepts a CRD in which they do
 * not, and then refuses every value of the field. The limits of a plain `z.int()` give way to the format, and the
 * format gives way to bounds that were chosen, such as those of `z.uint32()`.
 */
export function withConsistentFormat(node: SchemaNode): SchemaNode {
  if (node.type !== 'integer' || node.format !== 'int32') return node;
  const [least, most] = INT32;
  const chosen = (bound?: number) => (Math.abs(bound ?? 0) === Number.MAX_SAFE_INTEGER ? undefined : bound);
  const [minimum = least, maximum = most] = [chosen(node.minimum), chosen(node.maximum)];
  const fits = [minimum, maximum, node.multipleOf ?? 1].every((value) => value >= least && value <= most);
  return fits ? { ...node, minimum, maximum } : { ...node, format: 'int64' };
}

/**
 * The greatest of some lower bounds. To compare a whole number, the server first cuts the bound to an int64:
 * a huge bound overflows, and "above -0.5" would refuse 0.
 */
function tightest(
  bounds: { value: number; inclusive: boolean }[],
  integer: boolean,
): { value: number; exclusive?: true } | undefined {
  const [bound] = bounds
    .filter(({ value }) => Math.abs(value) <= Number.MAX_SAFE_INTEGER)
    .toSorted((a, b) => b.value - a.value || Number(a.inclusive) - Number(b.inclusive));
  if (!bound) return undefined;
  const { value, inclusive } = bound;
  if (integer) return { value: inclusive ? Math.ceil(value) : Math.floor(value) + 1 };
  return !inclusive && Number.isInteger(value) ? { value, exclusive: true } : { value };
}
