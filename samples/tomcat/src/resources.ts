import { conditionsSchema, defineResource, type ResourceOf } from '@steersman/core';
import * as z from 'zod';

const names = { group: 'samples.steersman.dev', version: 'v1' } as const;
const managedStatus = { observedGeneration: z.int().optional(), conditions: conditionsSchema };

/** A Tomcat server. */
export const Tomcat = defineResource({
  ...names,
  kind: 'Tomcat',
  spec: z.object({
    version: z
      .string()
      .regex(/^\w[\w.-]*$/)
      .default('11.0')
      .describe('A tag of the tomcat image.'),
    replicas: z.int().min(1).default(1),
  }),
  status: z.object({
    serving: z
      .record(z.string(), z.string())
      .optional()
      .describe('For each Webapp that all replicas serve, its archive.'),
    ...managedStatus,
  }),
});
export type Tomcat = ResourceOf<typeof Tomcat>;

/** A web application, served by a Tomcat under the Webapp's name. */
export const Webapp = defineResource({
  ...names,
  kind: 'Webapp',
  spec: z.object({
    tomcat: z.string().min(1).describe('The name of a Tomcat in this namespace.'),
    archive: z
      .string()
      .regex(/^https?:\/\/[!-~]+$/)
      .describe('The URL of the WAR file.'),
  }),
  status: z.object({
    url: z.string().optional().describe('Where the application is served inside the cluster.'),
    ...managedStatus,
  }),
});
export type Webapp = ResourceOf<typeof Webapp>;
