import { defineResource, type ResourceOf } from '@steersman/core';
import { Conversion } from '@steersman/webhooks';
import { z } from 'zod';

/** Three versions of a kind. `v1` has an address, `v2` a host and a port, and `v3` an endpoint that holds both. */
export function definePools(kind: string, stored: 'v1' | 'v2') {
  const shared = { group: 'webhooks.test.steersman.dev', kind };
  const status = z.object({ seen: z.string().optional() });
  const extras = { note: z.string().optional(), free: z.looseObject({}).optional() };
  const V1 = defineResource({
    ...shared,
    version: 'v1',
    storage: stored === 'v1',
    spec: z.object({ address: z.string(), ...extras }),
    status,
  });
  const V2 = defineResource({
    ...shared,
    version: 'v2',
    storage: stored === 'v2',
    spec: z.object({ host: z.string(), port: z.int(), ...extras }),
    status,
  });
  const V3 = defineResource({
    ...shared,
    version: 'v3',
    spec: z.object({ endpoint: z.object({ host: z.string(), port: z.int() }), ...extras }),
    status,
  });
  const conversion = new Conversion(V2)
    .spoke(V1, {
      toHub({ spec: { address, ...rest }, status }) {
        if (address === 'poison') throw new Error('that is no address');
        const [host = '', port = 0] = address.split(':');
        return { spec: { ...rest, host, port: Number(port) }, status };
      },
      fromHub: ({ spec: { host, port, ...rest }, status }) => ({
        spec: { ...rest, address: `${host}:${port}` },
        status,
      }),
    })
    .spoke(V3, {
      toHub: ({ spec: { endpoint, ...rest }, status }) => ({ spec: { ...rest, ...endpoint }, status }),
      fromHub: ({ spec: { host, port, ...rest }, status }) => ({
        spec: { ...rest, endpoint: { host, port } },
        status,
      }),
    });
  return { V1, V2, V3, conversion };
}

export type PoolV2 = ResourceOf<ReturnType<typeof definePools>['V2']>;
