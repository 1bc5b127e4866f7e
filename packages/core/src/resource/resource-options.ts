import * as z from 'zod';
import { DNS_NAME } from './object.ts';
import { pluralOf, type Scope } from './resource-type.ts';

/** A CEL rule that the API server checks on each write. */
export interface ValidationRule {
  /** A CEL expression over `self`, and over `oldSelf` for a rule about changes. */
  rule: string;
  message?: string;
  /** A CEL expression that gives the message. */
  messageExpression?: string;
  reason?: 'FieldValueInvalid' | 'FieldValueForbidden' | 'FieldValueRequired' | 'FieldValueDuplicate';
  /** The field that the error points to, relative to the rule, such as `.replicas`. */
  fieldPath?: string;
  /** Runs a rule about changes on creation too, where `oldSelf` has no value. */
  optionalOldSelf?: boolean;
}

/** A column of `kubectl get`. */
export interface PrinterColumn {
  name: string;
  /** Such as `.spec.replicas`. */
  jsonPath: string;
  type: 'string' | 'integer' | 'number' | 'boolean' | 'date';
  description?: string;
  format?: string;
  /** Above 0, the column shows only with `-o wide`. */
  priority?: number;
}

/** The options that only shape the CRD. */
export interface DefinitionOptions {
  /** Defaults to the kind in lower case. */
  singular?: string;
  /** What `kubectl explain` says of the kind. */
  description?: string;
  shortNames?: readonly string[];
  categories?: readonly string[];
  /** Replaces the default columns, Ready and Reason. Age is added unless a column has that name. */
  printerColumns?: readonly PrinterColumn[];
  /** Turns on the scale subresource, for `kubectl scale` and autoscalers. */
  scale?: {
    specReplicasPath: `.spec.${string}`;
    statusReplicasPath: `.status.${string}`;
    labelSelectorPath?: `.${'spec' | 'status'}.${string}`;
  };
  /** Fields that field selectors may use, such as `.spec.color`. */
  selectableFields?: readonly string[];
  /** CEL rules over the whole object. */
  rules?: readonly ValidationRule[];
  /** Marks the version that is stored, in a CRD with several. */
  storage?: boolean;
}

/** The schema of a `spec`. With `.optional()`, an object may have none. */
export type SpecSchema = z.ZodObject | z.ZodOptional<z.ZodObject>;

/** What `defineResource` takes. */
export interface ResourceOptions<
  Group extends string = string,
  Version extends string = string,
  Kind extends string = string,
  Spec extends SpecSchema | undefined = SpecSchema | undefined,
  Status extends z.ZodObject | undefined = z.ZodObject | undefined,
  KindScope extends Scope = Scope,
> extends DefinitionOptions {
  /** A domain that you own, such as `shop.example.com`. */
  group: Group;
  version: Version;
  kind: Kind;
  /** Defaults to the regular English plural of the kind, in lower case. */
  plural?: string;
  /** Defaults to `Namespaced`. */
  scope?: KindScope;
  spec?: Spec;
  status?: Status;
  /** The CRD belongs to another project. The schemas need only cover the fields that you use. */
  foreign?: boolean;
}

const lowerName = '[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?';

function matching(pattern: string, expected: string): z.ZodString {
  const error = `must be ${expected}`;
  return z.string({ error }).regex(new RegExp(`^${pattern}$`), { error });
}

const name = matching(lowerName, 'up to 63 lower-case letters, digits and hyphens, and start with a letter');
const jsonPath = matching('\\..+', "a path that starts with a dot, such as '.spec.size'");
const objectSchema = z.instanceof(z.ZodObject, {
  error: 'must be a z.object() of zod 4, with no .optional(), .default() or .transform() around it',
});
const specSchema = z.custom(
  (value) => (value instanceof z.ZodOptional ? value.unwrap() : value) instanceof z.ZodObject,
  {
    error: 'must be a z.object() of zod 4, with no .default() or .transform() around it',
  },
);

const names = {
  // The server's limit is 63, for the list kind too.
  kind: matching(
    '[A-Za-z](?:[-A-Za-z0-9]{0,57}[A-Za-z0-9])?',
    "up to 59 letters and digits, such as 'WebPage'",
  ),
  plural: name.optional(),
  scope: z.enum(['Namespaced', 'Cluster']).optional(),
};

/** Checks a list of CEL rules. */
export const rulesSchema = z.array(
  z.strictObject({
    rule: z.string().regex(/\S/, 'must be a CEL expression'),
    message: matching('.*\\S.*', 'one line of text').optional(),
    messageExpression: z.string().optional(),
    reason: z
      .enum(['FieldValueInvalid', 'FieldValueForbidden', 'FieldValueRequired', 'FieldValueDuplicate'])
      .optional(),
    fieldPath: z.string().optional(),
    optionalOldSelf: z.boolean().optional(),
  }),
);

/** Checks the options of `untypedResource`. */
export const untypedOptionsSchema = z.strictObject({
  ...names,
  apiVersion: matching(
    `(?:${DNS_NAME}/)?${lowerName}`,
    "a group and a version, such as 'cert-manager.io/v1'",
  ),
});

/** Checks the options of `defineResource`. */
export const resourceOptionsSchema = z
  .strictObject({
    ...names,
    group: matching(DNS_NAME, "a lower-case domain name without the version, such as 'shop.example.com'"),
    version: matching(lowerName, "a lower-case version, such as 'v1' or 'v1alpha1'"),
    spec: specSchema.optional(),
    status: objectSchema.optional(),
    foreign: z.boolean().optional(),
    singular: name.optional(),
    description: z.string().optional(),
    shortNames: z.array(name).optional(),
    categories: z.array(name).optional(),
    printerColumns: z
      .array(
        z.strictObject({
          name: z.string().min(1),
          jsonPath,
          type: z.enum(['string', 'integer', 'number', 'boolean', 'date']),
          description: z.string().optional(),
          format: z
            .enum(['int32', 'int64', 'float', 'double', 'byte', 'date', 'date-time', 'password'])
            .optional(),
          priority: z.int32().min(0).optional(),
        }),
      )
      .optional(),
    scale: z
      .strictObject({
        specReplicasPath: matching('\\.spec\\..+', "a path under .spec, such as '.spec.replicas'"),
        statusReplicasPath: matching('\\.status\\..+', "a path under .status, such as '.status.replicas'"),
        labelSelectorPath: matching('\\.(?:spec|status)\\..+', 'a path under .spec or .status').optional(),
      })
      .optional(),
    selectableFields: z.array(jsonPath).max(8, 'must hold at most 8 fields').optional(),
    rules: rulesSchema.optional(),
    storage: z.boolean().optional(),
  })
  .superRefine(({ group, kind, plural, foreign }, context) => {
    const refuse = (message: string) => context.addIssue({ code: 'custom', path: ['group'], message });
    if (foreign) return;
    if (!group.includes('.')) refuse(`must hold a dot, such as '${group}.example.com'`);
    if (/(?:^|\.)(?:k8s|kubernetes)\.io$/.test(group)) {
      refuse(
        "is reserved for Kubernetes. Use a domain of your own, or foreign: true for another project's CRD",
      );
    }
    if (`${plural ?? pluralOf(kind)}.${group}`.length > 253) {
      refuse('is too long: with the plural it must fit in 253 characters');
    }
  });
