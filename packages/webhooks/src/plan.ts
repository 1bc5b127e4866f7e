import { toCustomResourceDefinition, type ResourceType } from '@steersman/core';
import type { CustomResourceDefinition } from '@steersman/core/kinds';
import type { Address } from './admission/configurations.ts';
import type { Hook } from './admission/hook.ts';
import type { Conversion } from './conversion/conversion.ts';
import { conversionPath } from './conversion/review.ts';
import type { Settings } from './options.ts';

/** A kind that the webhooks convert. */
export interface ConvertedKind {
  readonly conversion: Conversion;
  readonly migration: { readonly settleTime?: number | undefined } | undefined;
}

/** All that a `Webhooks` has been asked to do. */
export interface Plan {
  readonly settings: Settings;
  readonly hooks: Hook[];
  readonly kinds: ConvertedKind[];
}

/** The CRD of all versions, whose conversion is at `address`. */
export function definitionOf(conversion: Conversion, address: Address): CustomResourceDefinition {
  const webhook = { clientConfig: address(conversionPath(conversion)), conversionReviewVersions: ['v1'] };
  return toCustomResourceDefinition(conversion.versions, { conversion: { strategy: 'Webhook', webhook } });
}

/** The version that is stored. A lone one need not say so. */
export function storageVersionOf({ versions, hub }: Conversion): ResourceType {
  return versions.find(({ definition }) => definition?.storage) ?? hub;
}

/** The name under which the webhooks' own writes appear in `managedFields`. */
export const FIELD_MANAGER = 'steersman-webhooks';
