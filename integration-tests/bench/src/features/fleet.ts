import assert from 'node:assert/strict';
import { FleetDependentResource, KubernetesDependentResource } from '@steersman/core';
import { ConfigMap, Namespace, Secret } from '@steersman/core/kinds';
import type { Feature, Stage } from './feature.ts';
import { createItems, forEach, Item, nameOf, range } from './items.ts';

const PRIMARIES = 10;
const SETTLED_ROUNDS = 50;

/** Each member is another namespace of the same control plane, with a connection and a watch of its own. */
function kubeConfigIn(namespace: string, { proxy }: Stage): string {
  const config = JSON.parse(proxy().kubeConfig.exportConfig()) as { contexts: { context: object }[] };
  for (const entry of config.contexts) entry.context = { ...entry.context, namespace };
  return JSON.stringify(config);
}

/** A few primaries that are placed in every member, and then in none. */
export const fleet: Feature = {
  name: 'fleet',
  of: `members of ${PRIMARIES} primaries`,
  sizes: [10, 100],
  usesProxy: true,
  operate({ operator, size, count }) {
    const copy = new KubernetesDependentResource(ConfigMap, {
      namespaces: 'current',
      desired: ({ spec: { text } }: Item, { member }) => ({
        metadata: { namespace: member?.namespace },
        data: { text },
      }),
    });
    const members = new FleetDependentResource({
      members: ({ spec: { text } }: Item) => range(text ? size : 0).map((index) => `member-${index}`),
      dependents: [copy],
    });
    const completed = new Set<string>();
    operator.register(
      {
        reconcile({ metadata: { name, generation } }, { workflow }) {
          if (!workflow.result?.isComplete || completed.has(`${name} ${generation}`)) return;
          completed.add(`${name} ${generation}`);
          count('completed spec');
        },
      },
      { resource: Item, workflow: { dependents: [members] } },
    );
  },
  async drive(stage) {
    const { client, namespace, size, measure, start, rerun, until, proxy } = stage;
    await forEach(size, async (index) => {
      const name = `${namespace}-${index}`;
      await client.create(Namespace, { metadata: { name } });
      const stringData = { kubeconfig: kubeConfigIn(name, stage) };
      await client.create(Secret, { metadata: { name: `member-${index}` }, stringData });
    });
    await createItems(client, PRIMARIES);
    const countCopies = async (): Promise<number> =>
      (await client.list(ConfigMap, { allNamespaces: true })).filter(
        ({ metadata, data }) =>
          metadata.namespace?.startsWith(`${namespace}-`) && data?.['text'] === metadata.name,
      ).length;
    const phase = { unit: 'object', units: size * PRIMARIES };

    await measure({ name: 'place', ...phase }, () => start().then(() => until('completed spec', PRIMARIES)));
    assert.equal(await countCopies(), size * PRIMARIES);
    proxy().clearLog();
    const settled = { ...phase, name: 'settled', units: phase.units * SETTLED_ROUNDS, isSilent: true };
    await measure(settled, () => rerun(SETTLED_ROUNDS));
    assert.deepEqual(proxy().requests(), [], 'A settled run must send no request to a member either.');
    await measure({ name: 'leave', ...phase }, async () => {
      await forEach(PRIMARIES, (index) => client.patch(Item, nameOf(index), { spec: { text: '' } }));
      await until('completed spec', 2 * PRIMARIES);
    });
    assert.equal(await countCopies(), 0);
  },
};
