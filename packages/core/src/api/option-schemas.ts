import * as z from 'zod';
import { parseFieldSelector, parseLabelSelector } from '../cache/selectors.ts';
import { toError } from '../util/errors.ts';
import { DNS_NAME, NAMESPACE_NAME } from '../resource/object.ts';
import { isResourceType, type ResourceType } from '../resource/resource-type.ts';
import { DURATION_HINT, parseDuration } from '../util/duration.ts';

/** A duration of any sign, as milliseconds. */
const signedDuration = z.unknown().transform((value, context) => {
  const milliseconds = parseDuration(value);
  if (milliseconds !== undefined) return milliseconds;
  context.addIssue({ code: 'custom', message: `"${String(value)}" is not a duration; ${DURATION_HINT}` });
  return z.NEVER;
});

/** A duration above zero, as milliseconds. */
export const positiveDuration = signedDuration.refine((value) => value > 0, 'must be longer than 0');

/** A duration of zero or more, as milliseconds. */
export const nonNegativeDuration = signedDuration.refine((value) => value >= 0, 'must not be negative');

/** A duration that 0 or less turns off, as milliseconds or Infinity. */
export const optionalLimit = signedDuration.transform((value) => (value > 0 ? value : Infinity));

/** Any function. */
export const callback = z.custom<(...parameters: never[]) => never>(
  (value) => typeof value === 'function',
  'must be a function',
);

/** A resource type. */
export const resourceTypeSchema = z.custom<ResourceType>(
  isResourceType,
  'must be a resource type: one from defineResource(), untypedResource() or "@steersman/core/kinds"',
);

/** A name such as Kubernetes gives to objects. */
export const dnsName = z
  .string()
  .max(200)
  .regex(
    new RegExp(`^${DNS_NAME}$`),
    'must be lower-case letters, digits, "-" and ".", such as "secret-replicator"',
  );

/** A finalizer's name. */
export const finalizerName = z
  .string()
  .max(317)
  .regex(
    new RegExp(String.raw`^${DNS_NAME}/[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`),
    'must be a domain, a slash and a name, such as "example.com/cleanup"',
  );

const NAMESPACES_HINT = `must be 'all', 'current' or a list of namespace names, such as ['team-a']`;

/** The `namespaces` option. */
export const namespacesSchema = z.custom<'all' | 'current' | string[]>(
  (value) =>
    value === 'all' ||
    value === 'current' ||
    (Array.isArray(value) &&
      value.length > 0 &&
      value.every((name) => typeof name === 'string' && NAMESPACE_NAME.test(name))),
  NAMESPACES_HINT,
);

/** The `permissions` option. An empty list of names would stand for all names. */
export const permissionsSchema = z.array(
  z.strictObject({
    resource: resourceTypeSchema,
    subresource: z.string().min(1).optional(),
    verbs: z
      .array(
        z
          .string()
          .regex(/^(\*|[a-z]+)$/, "must be one verb, such as 'get'")
          .refine(
            (verb) => verb !== 'apply' && verb !== 'edit',
            "is not an RBAC verb. For apply(), grant 'create' and 'patch'; for edit(), grant 'get' and 'patch'",
          ),
      )
      .min(1),
    names: z.array(z.string().min(1)).min(1).optional(),
    namespaces: namespacesSchema.optional(),
  }),
);

function selector(parse: (text: string) => unknown): z.ZodString {
  return z.string().check((context) => {
    try {
      parse(context.value);
    } catch (error) {
      context.issues.push({ code: 'custom', message: toError(error).message, input: context.value });
    }
  });
}

/** A label selector in the form of an object, as in a Deployment's spec. */
export const labelSelectorSchema = z.strictObject({
  matchLabels: z.record(z.string(), z.string()).optional(),
  matchExpressions: z
    .array(
      z.strictObject({
        key: z.string(),
        operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
        values: z.array(z.string()).optional(),
      }),
    )
    .optional(),
});

/** The options that choose objects on the server. */
export const selectorShape = {
  labelSelector: selector(parseLabelSelector).optional(),
  fieldSelector: selector(parseFieldSelector).optional(),
};

/** The options of `Filters`. */
export const filterShape = {
  onAddFilter: callback.optional(),
  onUpdateFilter: callback.optional(),
  onDeleteFilter: callback.optional(),
  genericFilter: callback.optional(),
};
