import assert from 'node:assert/strict';
import { KubernetesBulkDependentResource, KubernetesDependentResource } from '@steersman/core';
import { ConfigMap, Secret } from '@steersman/core/kinds';
import type { Feature, Stage } from './feature.ts';
import {
  checkCopies,
  copyOfText,
  createItems,
  forEach,
  Item,
  measureSettledAndPruning,
  nameOf,
  range,
} from './items.ts';

const NODES = 20;
const SETTLED_ROUNDS = 50;
const LARGE_BYTES = 500_000;
const OWN_SECRETS = 100;
const FOREIGN_SECRET_BYTES = 4096;

const converge =
  ({ start, until }: Stage, runs: number) =>
  () =>
    start().then(() => until('run', runs));

/** Each node waits for two earlier ones, and for their ready conditions. */
export const workflow: Feature = {
  name: 'workflow',
  of: `primaries of ${NODES} nodes`,
  sizes: [10, 100],
  operate({ operator, count }) {
    const nodes = range(NODES).map((index) => copyOfText(`node-${index}`));
    const dependents = nodes.map((dependent, index) => ({
      dependent,
      dependsOn: nodes.slice(0, index).filter((_, other) => other === index >> 1 || other === index - 3),
      readyPostcondition: (actual: ConfigMap) => actual.data !== undefined,
    }));
    operator.register(
      {
        reconcile(_, context) {
          if (context.workflow.result?.isComplete) count('complete run');
        },
      },
      { resource: Item, workflow: { dependents } },
    );
  },
  async drive(stage) {
    const { client, size, measure, rerun, until } = stage;
    await createItems(client, size);
    await measure({ name: 'create', unit: 'object', units: size * NODES }, converge(stage, size));
    await checkCopies(client, size, NODES);
    await measure({ name: 'settled', unit: 'run', isSilent: true }, () => rerun(SETTLED_ROUNDS));
    await until('complete run', size * (SETTLED_ROUNDS + 1));
  },
};

/** One primary with many objects, and then with none. */
export const bulk: Feature = {
  name: 'bulk',
  of: 'objects',
  sizes: [100, 1000],
  operate({ operator, size }) {
    const copies = new KubernetesBulkDependentResource(ConfigMap, {
      desired: ({ spec: { text } }: Item) =>
        range(text ? size : 0).map((index) => ({ metadata: { name: `copy-${index}` }, data: { text } })),
    });
    operator.register({ reconcile() {} }, { resource: Item, workflow: { dependents: [copies] } });
  },
  async drive(stage) {
    const { client, size, measure } = stage;
    await createItems(client, 1);
    await measure({ name: 'create', unit: 'object', units: size }, converge(stage, 1));
    await checkCopies(client, 1, size);
    await measureSettledAndPruning(stage, SETTLED_ROUNDS);
    assert.equal((await client.list(ConfigMap)).length, 0, 'The surplus was not deleted.');
  },
};

/** The primary and its dependent each hold 500 KB. */
export const largeObjects: Feature = {
  name: 'large-objects',
  of: 'primaries of 500 KB',
  sizes: [10, 100],
  operate({ operator }) {
    operator.register({ reconcile() {} }, { resource: Item, workflow: { dependents: [copyOfText()] } });
  },
  async drive(stage) {
    const { client, size, measure, rerun } = stage;
    await createItems(client, size, (index) => nameOf(index).padEnd(LARGE_BYTES, '<p class="x">text</p>\n'));
    await measure({ name: 'create', unit: 'primary', units: size }, converge(stage, size));
    await checkCopies(client, size);
    await measure({ name: 'settled', unit: 'run', isSilent: true }, () => rerun(3));
  },
};

/** The operator keeps a few Secrets among many that are not its own. */
export const foreignSecrets: Feature = {
  name: 'foreign-secrets',
  of: 'Secrets of others',
  sizes: [0, 10_000],
  hasFlatMemory: true,
  operate({ operator }) {
    const token = new KubernetesDependentResource(Secret, {
      desired: (item: Item) => ({ stringData: { token: item.spec.text } }),
    });
    operator.register({ reconcile() {} }, { resource: Item, workflow: { dependents: [token] } });
  },
  async drive(stage) {
    const { client, size, measure } = stage;
    const stringData = { key: 'x'.repeat(FOREIGN_SECRET_BYTES) };
    await forEach(size, (index) =>
      client.create(Secret, { metadata: { name: `other-${index}` }, stringData }),
    );
    await createItems(client, OWN_SECRETS);
    await measure({ name: 'create', unit: 'primary', units: OWN_SECRETS }, converge(stage, OWN_SECRETS));
    await forEach(OWN_SECRETS, async (index) =>
      assert.equal((await client.get(Secret, nameOf(index)))?.data?.['token'], btoa(nameOf(index))),
    );
  },
};
