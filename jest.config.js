const swc = {
  jsc: {
    target: 'es2023',
    parser: { syntax: 'typescript', decorators: true },
    transform: { decoratorVersion: '2023-11' },
  },
};

const shared = {
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', swc] },
  testPathIgnorePatterns: ['/node_modules/', '/dist/'],
};

export default {
  testTimeout: 60_000,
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
