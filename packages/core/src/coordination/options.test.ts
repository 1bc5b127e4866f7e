import { expect, it } from '@jest/globals';
import { leaderElectionSchema } from './options.ts';

it("has client-go's timings", () => {
  expect(leaderElectionSchema.parse({})).toEqual({
    leaseDuration: 15_000,
    renewDeadline: 10_000,
    retryPeriod: 2000,
  });
});

it.each([{ leaseDuration: '10s' }, { retryPeriod: '9s' }])(
  'refuses %j, with which two replicas could write at once',
  (options) => {
    expect(() => leaderElectionSchema.parse(options)).toThrow('two replicas could write at once');
  },
);
