export default {
  test: {
    include: ['vitest.fixture.js'],
    globalSetup: '@steersman/testing/vitest-setup',
    testTimeout: 60_000,
  },
};
