import { expect, test } from '@jest/globals';
import * as z from 'zod';
import type { Connection } from '../../client/transport/connection.ts';
import { setCondition } from '../../resource/conditions.ts';
import { conditionsSchema } from '../../crd/conditions-schema.ts';
import { defineResource } from '../../resource/define-resource.ts';
import type { ResourceOf } from '../../resource/resource-type.ts';
import { RunClient } from './run-client.ts';

const Site = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Site',
  status: z.object({ conditions: conditionsSchema }),
});
const setReady = (site: ResourceOf<typeof Site>) =>
  setCondition(site, { type: 'Ready', status: false, reason: 'Warming' });

test.each([
  ['the client itself', (client: RunClient) => client],
  ['inNamespace()', (client: RunClient) => client.inNamespace('shop')],
])('setting Ready to what it is, through %s, is noticed though nothing is sent', async (_, derive) => {
  const site: ResourceOf<typeof Site> = {
    apiVersion: 'example.com/v1',
    kind: 'Site',
    metadata: { name: 'a', namespace: 'shop', resourceVersion: '1' },
  };
  setReady(site);
  const writer = () => Promise.reject(new Error('No write is expected'));
  const noticed: string[] = [];
  const client = new RunClient(
    { connection: {} as Connection, writer, namespace: undefined, fieldManager: 'test' },
    ({ metadata }) => noticed.push(metadata.name),
  );
  await derive(client).edit(Site, site, setReady, { subresource: 'status' });
  expect(noticed).toEqual(['a']);
});
