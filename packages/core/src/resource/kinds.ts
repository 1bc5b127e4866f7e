// Each kind is an interface, not an alias, so that hovers and errors show its name.
export type * from './kind-parts.ts';
export * from './kinds/access.ts';
export * from './kinds/infrastructure.ts';
export * from './kinds/workloads.ts';
