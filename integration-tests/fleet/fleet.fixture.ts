import { readFileSync } from 'node:fs';
import {
  conditionsSchema,
  defineResource,
  FleetDependentResource,
  KubernetesDependentResource,
  Operator,
  type ResourceOf,
} from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import * as z from 'zod';

export const Spread = defineResource({
  group: 'fleet.test.steersman.dev',
  version: 'v1',
  kind: 'Spread',
  spec: z.object({ members: z.array(z.string()), text: z.string().default('one') }),
  status: z.object({ conditions: conditionsSchema }),
});
export type Spread = ResourceOf<typeof Spread>;

/** A ConfigMap named `<primary>-<name>`, in the namespace of the member's kubeconfig. */
export const copy = (name: string, options: { createOnly?: boolean; deletionPolicy?: 'Retain' } = {}) =>
  new KubernetesDependentResource(ConfigMap, {
    name,
    namespaces: 'current',
    ...options,
    desired: ({ metadata, spec }: Spread, { member }) => ({
      metadata: { name: `${metadata.name}-${name}`, namespace: member?.namespace },
      data: { text: process.env['TEXT'] ?? spec.text },
    }),
  });

/** The text of a kubeconfig file, with its context in another namespace. */
export function kubeConfigIn(namespace: string, path: string, user?: object): string {
  const config = JSON.parse(readFileSync(path, 'utf8'));
  config.contexts[0].context.namespace = namespace;
  if (user) config.users[0].user = user;
  return JSON.stringify(config);
}

const fleet = new FleetDependentResource({
  members: ({ spec }: Spread) => spec.members,
  dependents: [copy('text')],
});

/** The entry for the commands. */
export default new Operator().register(
  { reconcile() {} },
  {
    resource: Spread,
    namespaces: 'current',
    workflow: process.env['NO_FLEET'] ? undefined : { dependents: [fleet] },
  },
);
