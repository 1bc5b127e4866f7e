export * from './api/index.ts';
export * from './client/index.ts';
export * from './dependent/index.ts';
export * from './manager/index.ts';
export * from './resource/index.ts';
export * from './source/index.ts';
export type { Clock } from './util/clock.ts';
export type { Duration } from './util/duration.ts';
