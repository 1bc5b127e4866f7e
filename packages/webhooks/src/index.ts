export type {
  AdmissionHandler,
  AdmissionOptions,
  AdmissionRequest,
  IncomingObject,
  MutateOptions,
  Operation,
  UserInfo,
  ValidateOptions,
} from './admission/types.ts';
export { Conversion, type Converted } from './conversion/conversion.ts';
export { migrateStorage, type MigrationOptions } from './conversion/migration.ts';
export { assertRoundTrip } from './conversion/round-trip.ts';
export type { CertificateOptions, ConvertOptions, WebhooksOptions } from './options.ts';
export { Webhooks } from './webhooks.ts';
