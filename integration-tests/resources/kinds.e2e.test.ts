import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { get, type RequestOptions } from 'node:https';
import { json } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import * as kinds from '@steersman/core/kinds';
import { useTestCluster } from '@steersman/testing/jest';
import { minorVersion } from '../support/server.fixture.ts';

interface Discovery {
  items: {
    metadata: { name?: string };
    versions: {
      version: string;
      resources?: { resource: string; scope: string; responseKind: { kind: string } }[];
    }[];
  }[];
}

const env = useTestCluster();

async function discover(path: string): Promise<Discovery['items']> {
  const options: RequestOptions = {
    headers: { accept: 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList' },
  };
  await env.kubeConfig.applyToHTTPSOptions(options);
  const request = get(`${env.kubeConfig.getCurrentCluster()?.server}${path}`, options);
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  return ((await json(response)) as Discovery).items;
}

test('the built-in kinds are exactly the stable ones that the server has', async () => {
  const groups = [...(await discover('/api')), ...(await discover('/apis'))];
  // Other tests add groups through CRDs. The server labels the APIServices of its own groups.
  const own = await env.client.list(kinds.APIService, {
    labelSelector: 'kube-aggregator.kubernetes.io/automanaged=onstart',
  });
  const ownGroups = new Set([kinds.APIService.group, ...own.map(({ spec }) => spec?.group ?? '')]);
  const served = groups.flatMap(({ metadata: { name: group = '' }, versions }) =>
    versions
      .filter(({ version }) => ownGroups.has(group) && /^v\d+$/.test(version))
      .flatMap(({ version, resources = [] }) =>
        resources.map(({ resource, scope, responseKind }) =>
          [group, version, responseKind.kind, resource, scope].join(),
        ),
      ),
  );
  const declared = Object.values(kinds).map(({ group, version, kind, plural, scope }) =>
    [group, version, kind, plural, scope].join(),
  );
  expect(declared).toEqual(expect.arrayContaining(served));
  // An older server lacks the kinds that became stable since.
  if ((await minorVersion(env.kubeConfig)) >= 37) expect(declared.toSorted()).toEqual(served.toSorted());
});
