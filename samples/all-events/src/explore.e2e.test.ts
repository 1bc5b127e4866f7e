import { test } from '@jest/globals';
import { Operator } from '@steersman/core';
import { assertSurvives } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { FeatureFlag } from './feature-flag.ts';
import { FeatureFlagReconciler } from './reconciler.ts';

const env = useTestCluster({ crds: [FeatureFlag] });

test('the memory mirrors the flags, and each flag can be deleted, whatever the fault', async () => {
  const reconcilers = new Map<string, FeatureFlagReconciler>();
  await assertSurvives({
    cluster: env.cluster,
    resource: FeatureFlag,
    operator({ kubeConfig, namespace }) {
      const reconciler = new FeatureFlagReconciler(async () => {});
      reconcilers.set(namespace, reconciler);
      return new Operator({ kubeConfig }).register(reconciler, { namespaces: [namespace] });
    },
    specs: [{ enabled: false }, { enabled: true, audited: true }],
    observe: ({ namespace }) => reconcilers.get(namespace)?.flags,
    budget: { trials: 14 },
  });
}, 900_000);
