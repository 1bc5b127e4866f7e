import { availableParallelism } from 'node:os';

const swc = {
  jsc: {
    target: 'es2023',
    parser: { syntax: 'typescript', decorators: true },
    transform: { decoratorVersion: '2023-11' },
  },
};

const shared = {
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.c?ts$': ['@swc/jest', swc] },
  testPathIgnorePatterns: ['/node_modules/', '/dist/'],
};

export default {
  testTimeout: 60_000,
  // The tests mostly wait for the API server, so two cores have room for two workers.
  maxWorkers: Math.max(2, Math.min(4, availableParallelism() - 1)),
  // A worker's heap grows with each file that it runs. Workers that are never restarted take twice the CPU.
  workerIdleMemoryLimit: '400MB',
  projects: [
    {
      ...shared,
      displayName: 'unit',
      testMatch: ['**/*.test.ts', '!**/*.e2e.test.ts'],
    },
    {
      ...shared,
      displayName: 'e2e',
      preset: '@steersman/testing',
      testMatch: ['**/*.e2e.test.ts'],
    },
  ],
};
