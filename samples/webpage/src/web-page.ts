import { conditionsSchema, defineResource, type ResourceOf } from '@steersman/core';
import * as z from 'zod';

/** A page of HTML, served by nginx. */
export const WebPage = defineResource({
  group: 'samples.steersman.dev',
  version: 'v1',
  kind: 'WebPage',
  shortNames: ['wp'],
  spec: z.object({
    html: z.string().describe('The content of index.html.'),
    exposed: z.boolean().default(false).describe('Whether an Ingress leads to the page.'),
  }),
  status: z.object({
    url: z.string().optional().describe('Where the page is served inside the cluster.'),
    observedGeneration: z.int().optional(),
    conditions: conditionsSchema,
  }),
});
export type WebPage = ResourceOf<typeof WebPage>;
