import type { ZodObject, ZodType } from 'zod';
import { TOO_DEEP } from './depth-limit.ts';
import { toError } from '../util/errors.ts';
import { field, isJsonObject, jsonCopy, type JsonObject } from '../util/json.ts';
import type { KubernetesObject } from './object.ts';
import { isReducedPrimary, markAsPartial, reductionOf } from './partial-copy.ts';
import type { ResourceType } from './resource-type.ts';

/** An object as its schemas see it. If its spec is invalid, `problem` says why and the spec is left as it was. */
export interface Parsed<T> {
  readonly object: T;
  readonly problem?: string;
}

const MAX_REPORTED_ISSUES = 5;

/** Applies the type's schemas to `raw`, in place: defaults come in, and fields that the schemas lack go. */
export function parseObject<T extends KubernetesObject>(type: ResourceType<T>, raw: T): Parsed<T> {
  const fields = raw as { spec?: unknown; status?: unknown };
  // A reduced primary was parsed before it was reduced, if there was anything to parse. Only our own status was left raw.
  const isReduced = isReducedPrimary(raw);
  if (isReduced && type.origin !== 'own') return { object: raw };
  if (type.origin === 'foreign' && (type.spec ?? type.status)) markAsPartial(raw, 'schema');
  if (type.status && isJsonObject(fields.status)) fields.status = parseStatus(type.status, fields.status);
  if (reductionOf(raw) === 'depth') return { object: raw, problem: TOO_DEEP };
  if (isReduced || !type.spec || (type.isSpecOptional && fields.spec === undefined)) return { object: raw };
  try {
    const { data, error } = type.spec.safeParse(fields.spec ?? {});
    if (error) {
      const issues = error.issues.slice(0, MAX_REPORTED_ISSUES);
      const problem = issues
        .map(({ path, message }) => `${['spec', ...path].join('.')}: ${message}`)
        .join('; ');
      return { object: raw, problem };
    }
    // The server has filled in our own kinds' defaults. Any that zod adds would be shared between runs.
    fields.spec = type.origin === 'own' ? data : jsonCopy(data);
    return { object: raw };
  } catch (error) {
    return { object: raw, problem: `spec: a refinement threw: ${toError(error).message}` };
  }
}

/** A status never blocks a run: a field that its schema refuses is left out of the copy. */
export function parseStatus(schema: ZodObject, status: JsonObject): JsonObject {
  const valid: JsonObject = schema.def.catchall ? { ...status } : {};
  for (const [key, fieldSchema] of Object.entries<ZodType>(schema.shape)) {
    let value: unknown;
    try {
      value = fieldSchema.safeParse(field(status, key)).data;
    } catch {
      // A refinement that throws refuses the field like any other.
    }
    if (value === undefined) delete valid[key];
    else valid[key] = value;
  }
  return valid;
}
