import { fileURLToPath } from 'node:url';

export default {
  globalSetup: fileURLToPath(new URL('dist/jest/global-setup.js', import.meta.url)),
  globalTeardown: fileURLToPath(new URL('dist/jest/global-teardown.js', import.meta.url)),
};
