import { defineResource, type ResourceOf } from '@steersman/core';
import * as z from 'zod';

/** The primary resource of every scenario. */
export const Site = defineResource({
  group: 'bench.example.com',
  version: 'v1',
  kind: 'Site',
  spec: z.object({ html: z.string(), replicas: z.int32() }),
  status: z.object({ observedGeneration: z.int().optional() }),
});
export type Site = ResourceOf<typeof Site>;

const HTML_BYTES = 512;

/** A Site's content, which holds this text. */
export const htmlOf = (text: string): string => `${`<p>${text} `.padEnd(HTML_BYTES - 4, 'x')}</p>`;

/** Whether an operator has dealt with the Site's latest change. */
export const isObserved = (site: Site): boolean =>
  site.status?.observedGeneration === site.metadata.generation;
