import { readFileSync } from 'node:fs';
import { readManifestFile } from '@steersman/core/tooling';
import * as z from 'zod';
import { CommandError } from '../../errors.ts';
import { CSV_KIND } from './conventions.ts';

const generated = z.never('is generated. Leave it out').optional();
const texts = z.record(z.string(), z.string());

const baseSchema = z.object({
  metadata: z
    .strictObject({ name: generated, annotations: texts.optional(), labels: texts.optional() })
    .prefault({}),
  spec: z
    .looseObject({
      version: generated,
      install: generated,
      installModes: generated,
      webhookdefinitions: generated,
      customresourcedefinitions: z
        .looseObject({ owned: z.array(z.looseObject({ name: z.string(), version: z.string() })).default([]) })
        .prefault({}),
    })
    .prefault({}),
});

/** The part of a ClusterServiceVersion that people write, such as its description and icon. */
export type Base = z.output<typeof baseSchema>;

/** Reads the file that `--csv` names. Without one, the base is empty. */
export function readBase(file: string | undefined): Base {
  if (file === undefined) return baseSchema.parse({});
  const [entry, ...others] = readManifestFile(readFileSync(file), file);
  if (entry?.kind !== CSV_KIND || others.length > 0)
    throw new CommandError(`${file} has to hold one object, with "kind: ${CSV_KIND}".`);
  const { data, error } = baseSchema.safeParse(entry.value);
  if (data) return data;
  const { path, message } = error.issues[0] as z.core.$ZodIssue;
  return entry.fail(path, `${z.core.toDotPath(path)}: ${message}.`);
}
