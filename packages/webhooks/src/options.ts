import type { Duration, Permission } from '@steersman/core';
import { optionSchemas, parseOptions } from '@steersman/core/extension';
import * as z from 'zod';

/** Where the serving certificate comes from. By default the operator makes and renews its own, in a Secret. */
export interface CertificateOptions {
  /** How long a certificate of its own is valid. 365 days by default. */
  lifetime?: Duration;
  /** How long before it expires it is renewed. A third of `lifetime` by default. */
  renewBefore?: Duration;
  /** How long a new CA is trusted before it is used, and an old one after. 10 minutes by default. */
  overlap?: Duration;
  /** Reads `tls.crt`, `tls.key` and `ca.crt` from this folder instead, and again when they change. */
  folder?: string;
  /** With `folder`: false if something else, such as cert-manager's injector, keeps the `caBundle`. */
  injectCaBundle?: boolean;
}

/** Options of {@link Webhooks}. All but `permissions` apply only in a pod. */
export interface WebhooksOptions {
  /** The port of the pod and of the Service. 9443 by default. */
  port?: number;
  /** The address for `port`. By default all of the pod's. */
  host?: string;
  certificate?: CertificateOptions;
  /** How long a stopping replica goes on answering, while the Service drops it. 5 s by default. */
  shutdownDelay?: Duration;
  /** What the handlers read through `request.client`, for the generated RBAC. */
  permissions?: readonly Permission[];
}

/** Options of `Webhooks.convert`. */
export interface ConvertOptions {
  /** Rewrites the objects that are stored in another version, in the background. Off by default. */
  migrateStorage?: boolean | { settleTime?: Duration };
}

const certificateSchema = z
  .strictObject({
    lifetime: optionSchemas.positiveDuration.refine(Number.isFinite, 'must be finite').prefault('365d'),
    renewBefore: optionSchemas.positiveDuration.optional(),
    overlap: optionSchemas.positiveDuration.prefault('10m'),
    folder: z.string().min(1).optional(),
    injectCaBundle: z.boolean().default(true),
  })
  .transform((options) => ({ ...options, renewBefore: options.renewBefore ?? options.lifetime / 3 }))
  .refine(
    ({ lifetime, renewBefore }) => renewBefore < lifetime,
    '"renewBefore" must be shorter than "lifetime"',
  )
  .refine(
    ({ folder, overlap, renewBefore }) => folder !== undefined || 2 * overlap <= renewBefore,
    '"overlap" must be at most half of "renewBefore"',
  )
  .refine(
    ({ folder, injectCaBundle }) => folder !== undefined || injectCaBundle,
    '"injectCaBundle" needs "folder"',
  );

const schema = z.strictObject({
  port: z.int().min(1).max(65_535).default(9443),
  host: z.string().min(1).optional(),
  certificate: certificateSchema.prefault({}),
  shutdownDelay: optionSchemas.nonNegativeDuration.prefault('5s'),
  permissions: z.custom<readonly Permission[]>(Array.isArray, 'must be a list').default([]),
});

const convertSchema = z.strictObject({
  migrateStorage: z
    .union([z.boolean(), z.strictObject({ settleTime: optionSchemas.nonNegativeDuration.optional() })])
    .optional(),
});

/** The options, checked. Times are in milliseconds. */
export type Settings = z.output<typeof schema> & {
  /** Whether OLM has installed the operator, and so keeps its Service, certificate and configurations. */
  readonly isUnderOlm: boolean;
};

/** @throws ConfigurationError if an option is wrong. */
export function resolveOptions(options: WebhooksOptions): Settings {
  const settings = parseOptions(schema, options, 'Webhooks');
  // The Deployment of an OLM bundle sets this variable. The same image may also be installed in other ways.
  const folder = process.env.OLM_CERTIFICATE_FOLDER;
  if (!folder) return { ...settings, isUnderOlm: false };
  const certificate = { ...settings.certificate, folder, injectCaBundle: false };
  return { ...settings, certificate, isUnderOlm: true };
}

/** The migration's options, if there is to be one. */
export function migrationOf(options: ConvertOptions): { settleTime?: number | undefined } | undefined {
  const { migrateStorage } = parseOptions(convertSchema, options, 'convert()');
  return migrateStorage === true ? {} : migrateStorage || undefined;
}
