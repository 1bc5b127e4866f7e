import assert from 'node:assert/strict';
import { ManifestsDependentResource, parseManifests, type ResourceType } from '@steersman/core';
import { ConfigMap, Role, Secret, ServiceAccount } from '@steersman/core/kinds';
import type { Feature } from './feature.ts';
import { createItems, Item, measureSettledAndPruning, range } from './items.ts';

const KINDS: ResourceType[] = [ConfigMap, Secret, ServiceAccount, Role];
const SETTLED_ROUNDS = 20;
const LABEL = 'bench.steersman.dev/addon';

/** One primary with many objects of four kinds, which each run reads from YAML; and then with none. */
export const manifests: Feature = {
  name: 'manifests',
  of: 'objects',
  sizes: [100, 1000],
  operate({ operator, size }) {
    const yaml = range(size / KINDS.length)
      .flatMap((index) =>
        KINDS.map(
          ({ apiVersion, kind }) =>
            `apiVersion: ${apiVersion}\nkind: ${kind}\nmetadata:\n  name: part-${index}\n  labels:\n    ${LABEL}: one\n`,
        ),
      )
      .join('---\n');
    const objects = new ManifestsDependentResource({
      name: 'objects',
      desired: ({ spec: { text } }: Item) => parseManifests(text ? yaml : '---'),
    });
    operator.register({ reconcile() {} }, { resource: Item, workflow: { dependents: [objects] } });
  },
  async drive(stage) {
    const { client, size, measure, start, until } = stage;
    const count = async (): Promise<number> =>
      (await Promise.all(KINDS.map((type) => client.list(type, { labelSelector: LABEL })))).flat().length;
    await createItems(client, 1);
    await measure({ name: 'create', unit: 'object', units: size }, () => start().then(() => until('run', 1)));
    assert.equal(await count(), size, 'Not every object was created.');
    await measureSettledAndPruning(stage, SETTLED_ROUNDS);
    assert.equal(await count(), 0, 'The surplus was not deleted.');
  },
};
