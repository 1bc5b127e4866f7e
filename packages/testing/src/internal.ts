// What the `steersman` command needs of this package. Not for users: any release may change it.
export { readManifestFile } from '@steersman/core/tooling';
