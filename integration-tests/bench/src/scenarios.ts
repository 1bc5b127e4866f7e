import assert from 'node:assert/strict';
import type { KubernetesClient, KubernetesObject, ResourceType } from '@steersman/core';
import { ConfigMap, Deployment, Secret } from '@steersman/core/kinds';
import type { Site } from './site.ts';

/**
 * One job. In each, an operator keeps a ConfigMap with the Site's name and `index.html`, whatever else it
 * does, and then sets `observedGeneration`. Ours is `operators/<name>.ts`.
 */
export interface Scenario {
  readonly name: string;
  /** The scenario whose operator it runs, if it has none of its own. */
  readonly operator?: string;
  /** Creates whatever must exist beside the Sites before the operator starts. */
  readonly prepare?: (client: KubernetesClient, sites: readonly Site[]) => Promise<void>;
  /** Throws unless the cluster holds exactly what the Sites ask for. Every side gets the same check. */
  readonly check: (client: KubernetesClient, sites: readonly Site[]) => Promise<void>;
}

const siteScenario: Scenario = {
  name: 'site',
  async check(client, sites) {
    await checkOwned(client, sites, ConfigMap, (site, { data }) => [data, { 'index.html': site.spec.html }]);
    await checkOwned(client, sites, Secret, (site, { data }) => [
      data,
      { token: btoa(site.metadata.uid ?? '') },
    ]);
    await checkOwned(client, sites, Deployment, ({ metadata: { name }, spec: { replicas } }, { spec }) => [
      {
        replicas: spec?.replicas,
        selector: spec?.selector.matchLabels,
        containers: spec?.template.spec?.containers.map((container) => ({
          name: container.name,
          image: container.image,
          ports: container.ports?.map((port) => port.containerPort),
          mounts: container.volumeMounts?.map((mount) => mount.name),
        })),
        volumes: spec?.template.spec?.volumes?.map((volume) => [volume.name, volume.configMap?.name]),
      },
      {
        replicas,
        selector: { app: name },
        containers: [{ name: 'web', image: 'nginx:1.27', ports: [80], mounts: ['html'] }],
        volumes: [['html', name]],
      },
    ]);
  },
};

/** Every scenario. The last two compare our operator with a variant of itself. */
export const scenarios: readonly Scenario[] = [
  siteScenario,
  { ...siteScenario, name: 'telemetry', operator: 'site' },
  { ...siteScenario, name: 'sharding', operator: 'site' },
];

/** Checks that each Site owns one labelled object of its own name, and that there is no other. */
async function checkOwned<T extends KubernetesObject>(
  client: KubernetesClient,
  sites: readonly Site[],
  type: ResourceType<T>,
  content: (site: Site, object: T) => [actual: unknown, expected: unknown],
): Promise<void> {
  const objects = new Map((await client.list(type)).map((object) => [object.metadata.name, object]));
  assert.equal(
    objects.size,
    sites.length,
    `There are ${objects.size} ${type.kind}s for ${sites.length} Sites.`,
  );
  for (const site of sites) {
    const { name, uid } = site.metadata;
    const object = objects.get(name);
    assert.ok(object, `${type.kind} ${name} is missing.`);
    const { labels, ownerReferences } = object.metadata;
    const [actual, expected] = content(site, object);
    const id = `${type.kind} ${name}`;
    assert.deepEqual(
      {
        id,
        app: labels?.['app'],
        owners: ownerReferences?.map((owner) => owner.uid),
        content: actual,
      },
      { id, app: name, owners: [uid], content: expected },
    );
  }
}
