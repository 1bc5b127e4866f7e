import * as z from 'zod';
import { MAX_CONDITION_MESSAGE_BYTES, type Condition } from '../resource/conditions.ts';
import { listMap } from './kube.ts';

/** The schema of `status.conditions`: an optional list, keyed by type. */
export const conditionsSchema: z.ZodOptional<z.ZodArray<z.ZodType<Condition, Condition>>> = listMap(
  z.array(
    // Limits and formats are metadata, checked by the server alone, so that zod accepts all that is stored.
    z.object({
      type: z.string().meta({ maxLength: 316, description: 'The aspect of the state, such as Ready.' }),
      status: z.enum(['True', 'False', 'Unknown']).describe('Whether the condition holds.'),
      reason: z.string().meta({ maxLength: 1024, description: 'The cause, as one CamelCase word.' }),
      message: z
        .string()
        .meta({ maxLength: MAX_CONDITION_MESSAGE_BYTES, description: 'The cause, for people.' }),
      lastTransitionTime: z
        .string()
        .meta({ format: 'date-time', description: 'When the status last changed.' }),
      observedGeneration: z.int().min(0).optional().describe('The generation that the condition speaks of.'),
    }),
  ),
  'type',
)
  .describe('The latest observations of the state.')
  .optional();
