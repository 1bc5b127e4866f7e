import { defineResource } from '@steersman/core';
import * as z from 'zod';

/** A kind in a group of its own. */
export function widgetType(group: string) {
  const spec = z.object({ size: z.number().optional() });
  return defineResource({ group: `${group}.testing.steersman.dev`, version: 'v1', kind: 'Widget', spec });
}
