export * from './api/index.ts';
export * from './client/index.ts';
export * from './dependent/index.ts';
export * from './operator/index.ts';
export * from './resource/index.ts';
export * from './source/index.ts';
export type { Clock } from './time/clock.ts';
export type { Duration } from './time/duration.ts';
