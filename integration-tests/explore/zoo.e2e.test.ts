import { describe, expect, test } from '@jest/globals';
import { explore } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { App } from './app.fixture.ts';
import { zoo } from './zoo.fixture.ts';

const env = useTestCluster({ crds: [App] });
const TIMEOUT = 600_000;

describe.each(zoo)('an operator that $bug', ({ faults, type, message, options }) => {
  const common = () => ({ cluster: env.cluster, resource: App, onProgress() {} });

  test.each(faults.length > 0 ? faults : [undefined])(
    'is found, with the fault %s',
    async (fault) => {
      const { findings } = await explore({ ...common(), ...options(true), faults: fault ? [fault] : [] });
      expect(findings).toMatchObject([{ type, fault, message: expect.stringMatching(message) }]);
    },
    TIMEOUT,
  );

  test(
    'has no finding once it is fixed',
    async () => {
      const chosen = process.env['EXPLORE'] === 'full' ? undefined : faults;
      const report = await explore({ ...common(), ...options(false), faults: chosen });
      expect(report.findings.map((finding) => finding.message)).toEqual([]);
      for (const fault of faults) expect(report.faults[fault]?.tried).toBeGreaterThan(0);
    },
    TIMEOUT,
  );
});
