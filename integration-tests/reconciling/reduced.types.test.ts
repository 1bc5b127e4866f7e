import { expect, test } from '@jest/globals';
import { ControllerConfiguration, Operator, type Reconciler, type Reduced } from '@steersman/core';
import { Deployment } from '@steersman/core/kinds';
import { runReconcile, testObject } from '@steersman/testing';

const transform = ({ spec }: Deployment) => ({ spec: { replicas: spec?.replicas } });
const whole = testObject(Deployment, {
  metadata: { name: 'web' },
  spec: { replicas: 3, selector: {}, template: {} },
});

test('a reduced primary has in its type just what the run gets', async () => {
  const seen: unknown[] = [];

  @ControllerConfiguration({ resource: Deployment, name: 'transformed', transform })
  class Transformed implements Reconciler<Reduced<Deployment, typeof transform>> {
    reconcile({ spec }: Reduced<Deployment, typeof transform>) {
      seen.push(spec?.replicas satisfies number | undefined);
      // @ts-expect-error the transform drops the template
      seen.push(spec?.template);
    }
  }
  @ControllerConfiguration({ resource: Deployment, name: 'bare', metadataOnly: true })
  class Bare implements Reconciler<Reduced<Deployment>> {
    reconcile(deployment: Reduced<Deployment>) {
      seen.push(deployment.metadata.name);
      // @ts-expect-error only the metadata is fetched
      seen.push(deployment.spec);
    }
  }

  new Operator()
    .register(new Transformed(), { resource: Deployment, transform })
    .register(new Bare(), { resource: Deployment, metadataOnly: true });
  await runReconcile(new Transformed(), whole);
  await runReconcile(new Bare(), whole);
  expect(seen).toEqual([3, undefined, 'web', undefined]);
});
