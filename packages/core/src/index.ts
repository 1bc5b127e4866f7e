export * from './client/index.ts';
export * from './resource/index.ts';
export type { Clock } from './time/clock.ts';
export type { Duration } from './time/duration.ts';
