import { Namespace } from '@steersman/core/kinds';
import type { Feature, Setting } from './feature.ts';
import { checkCopies, copyOfText, createItems, forEach, Item, nameOf, range } from './items.ts';

const ITEMS_PER_NAMESPACE = 3;
const ITEMS_PER_CONTROLLER = 10;

const tenantOf = ({ namespace }: Setting, index: number): string => `${namespace}-${index}`;

/** One controller with a dependent, on a list of namespaces: two watches for each. */
export const namespaces: Feature = {
  name: 'namespaces',
  of: 'namespaces',
  sizes: [50, 500],
  operate(workshop) {
    workshop.operator.register(
      { reconcile() {} },
      {
        resource: Item,
        namespaces: range(workshop.size).map((index) => tenantOf(workshop, index)),
        workflow: { dependents: [copyOfText()] },
      },
    );
  },
  async drive(stage) {
    const { client, size, start, measure, until } = stage;
    const tenant = (index: number) => client.inNamespace(tenantOf(stage, index));
    await forEach(size, (index) => client.create(Namespace, { metadata: { name: tenantOf(stage, index) } }));
    await measure({ name: 'start', unit: 'namespace', units: size }, start);
    const units = size * ITEMS_PER_NAMESPACE;
    await measure({ name: 'create', unit: 'primary', units }, async () => {
      await forEach(size, (index) => createItems(tenant(index), ITEMS_PER_NAMESPACE));
      await until('run', units);
    });
    await forEach(size, (index) => checkCopies(tenant(index), ITEMS_PER_NAMESPACE));
  },
};

/** Controllers that divide one kind by a label, each with a dependent: two watches for each. */
export const controllers: Feature = {
  name: 'controllers',
  of: 'controllers',
  sizes: [10, 100],
  operate({ operator, size }) {
    for (const name of range(size).map((index) => `team-${index}`)) {
      operator.register(
        { reconcile() {} },
        {
          resource: Item,
          name,
          fieldManager: name,
          finalizerName: `${Item.group}/${name}`,
          labelSelector: `team=${name}`,
          workflow: { dependents: [copyOfText()] },
        },
      );
    }
  },
  async drive({ client, size, start, measure, until }) {
    await measure({ name: 'start', unit: 'controller', units: size }, start);
    const units = size * ITEMS_PER_CONTROLLER;
    await measure({ name: 'create', unit: 'primary', units }, async () => {
      await forEach(units, (index) =>
        client.create(Item, {
          metadata: { name: nameOf(index), labels: { team: `team-${index % size}` } },
          spec: { text: nameOf(index) },
        }),
      );
      await until('run', units);
    });
    await checkCopies(client, units);
  },
};
