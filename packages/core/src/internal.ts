// What the other Steersman packages need of core. Not for users: any release may change it.
export { toMilliseconds } from './time/duration.ts';
