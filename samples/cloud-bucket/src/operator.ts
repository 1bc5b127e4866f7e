import { Operator } from '@steersman/core';
import { registerBuckets } from './reconcilers.ts';

// The cloud allows 20 calls a second. Some are left over, because the network can bunch calls up.
export default registerBuckets(new Operator(), {
  url: process.env['CLOUD_URL'] ?? 'http://127.0.0.1:8470',
  maxCallsPerSecond: 15,
});
