import type { ZodString, ZodType } from 'zod';
import * as schemas from '../api/option-schemas.ts';
import type { LabelSelector } from '../resource/kinds.ts';
import type { ResourceType } from '../resource/resource-type.ts';

/** Schemas for `parseOptions` that accept what the operator's own options of these sorts accept. */
export const optionSchemas: {
  readonly callback: ZodType<(...parameters: never[]) => never>;
  readonly dnsName: ZodString;
  /** A label selector with `matchLabels` and `matchExpressions`. */
  readonly labelSelector: ZodType<LabelSelector>;
  readonly namespaces: ZodType<'all' | 'current' | string[]>;
  /** A `Duration` of zero or more, as milliseconds. */
  readonly nonNegativeDuration: ZodType<number>;
  /** A `Duration` above zero, as milliseconds. */
  readonly positiveDuration: ZodType<number>;
  readonly resourceType: ZodType<ResourceType>;
} = {
  callback: schemas.callback,
  dnsName: schemas.dnsName,
  labelSelector: schemas.labelSelectorSchema,
  namespaces: schemas.namespacesSchema,
  nonNegativeDuration: schemas.nonNegativeDuration,
  positiveDuration: schemas.positiveDuration,
  resourceType: schemas.resourceTypeSchema,
};
