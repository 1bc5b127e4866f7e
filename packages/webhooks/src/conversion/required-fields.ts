import { field, isJsonObject, setField } from '@steersman/core/extension';

/** The keywords of a CRD's structural schema that decide what a missing field is filled with. */
export interface SchemaNode {
  readonly type?: string;
  readonly default?: unknown;
  readonly enum?: readonly unknown[];
  readonly required?: readonly string[];
  readonly properties?: Record<string, SchemaNode>;
  readonly items?: SchemaNode;
  readonly additionalProperties?: SchemaNode;
}

const EMPTY: Record<string, unknown> = {
  string: '',
  integer: 0,
  number: 0,
  boolean: false,
  array: [],
  object: {},
};

/** The value with all that its schema promises: a missing field gets its default, or if it is required, an empty value. */
export function withRequiredFields(value: unknown, schema: SchemaNode | undefined): unknown {
  if (Array.isArray(value)) return value.map((item) => withRequiredFields(item, schema?.items));
  if (!schema || !isJsonObject(value)) return value;
  const completed = { ...value };
  for (const key of Object.keys({ ...value, ...schema.properties })) {
    const node = (field(schema.properties, key) as SchemaNode | undefined) ?? schema.additionalProperties;
    let item = field(value, key);
    if (item === undefined) item = node?.default;
    if (item === undefined && schema.required?.includes(key))
      item = node?.enum?.[0] ?? EMPTY[node?.type ?? 'string'];
    setField(completed, key, withRequiredFields(item, node));
  }
  return completed;
}
