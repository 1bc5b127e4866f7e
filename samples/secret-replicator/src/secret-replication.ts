import { conditionsSchema, defineResource, kube, type ResourceOf } from '@steersman/core';
import * as z from 'zod';

/** With the value `true`, a Secret's owner consents to its being copied. */
export const CONSENT_LABEL = 'samples.steersman.dev/replicable';

/** Cluster-scoped, because whoever creates one decides who gets to read a Secret: no tenant may do that. */
export const SecretReplication = defineResource({
  group: 'samples.steersman.dev',
  version: 'v1',
  kind: 'SecretReplication',
  scope: 'Cluster',
  spec: z.object({
    source: z.object({ namespace: z.string().min(1), name: z.string().min(1) }),
    // The server drops a misspelt field, and what is left of the selector would select every namespace.
    namespaceSelector: kube.rules(kube.labelSelector(), {
      rule: 'has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0',
      message: 'must have matchLabels or matchExpressions',
    }),
  }),
  status: z.object({
    copies: z.int().describe('How many namespaces have a copy.'),
    observedGeneration: z.int(),
    conditions: conditionsSchema,
  }),
});
export type SecretReplication = ResourceOf<typeof SecretReplication>;
