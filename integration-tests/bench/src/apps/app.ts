import { defineResource, type ResourceOf } from '@steersman/core';
import * as z from 'zod';

/** The primary of the Apps job. It names one Secret, and its Pods carry its name in the label `app`. */
export const App = defineResource({
  group: 'bench.example.com',
  version: 'v1',
  kind: 'App',
  spec: z.object({ secret: z.string() }),
  status: z.object({ readyPods: z.int().optional(), secretSize: z.int().optional() }),
});
export type App = ResourceOf<typeof App>;
