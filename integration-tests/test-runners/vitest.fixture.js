import { useTestCluster } from '@steersman/testing/vitest';
import { afterEach, beforeAll, describe, test } from 'vitest';
import { defineTests, Thing } from './scenario.fixture.js';

defineTests(useTestCluster({ crds: [Thing] }), { test, describe, beforeAll, afterEach });
