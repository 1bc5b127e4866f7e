import { conditionsSchema, defineResource, kube, type ResourceOf } from '@steersman/core';
import * as z from 'zod';

/** With the value `true`, a Secret holds the kubeconfig of a cluster that apps in its namespace may choose. */
export const MEMBER_LABEL = 'samples.steersman.dev/member';

/** An application that runs in each cluster that it selects. */
export const GlobalApp = defineResource({
  group: 'samples.steersman.dev',
  version: 'v1',
  kind: 'GlobalApp',
  spec: z.object({
    image: z.string().min(1),
    replicas: z.int().min(0).default(1).describe('In each cluster.'),
    env: z.record(z.string(), z.string()).default({}),
    clusterSelector: kube.labelSelector().describe("Matches the labels of the members' Secrets."),
  }),
  status: z.object({
    members: z
      .array(
        z.object({
          name: z.string(),
          state: z.enum(['ready', 'waiting', 'unreachable', 'failed']),
          readyReplicas: z.int().optional(),
        }),
      )
      .optional(),
    observedGeneration: z.int().optional(),
    conditions: conditionsSchema,
  }),
});
export type GlobalApp = ResourceOf<typeof GlobalApp>;
