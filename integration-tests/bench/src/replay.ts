import assert from 'node:assert/strict';
import type { KubernetesObject, ResourceType } from '@steersman/core';
import { ConfigMap, Deployment, Secret } from '@steersman/core/kinds';
import { runReconcile } from '@steersman/testing';
import { Pool } from 'undici';
import { accessTo } from './api-server.ts';
import { check, edit, namesToEdit, type Figures, type Stage } from './phases.ts';
import { SiteReconciler } from './site-reconciler.ts';
import { htmlOf, isObserved, Site } from './site.ts';
import { median, quantile } from './statistics.ts';

/** The name of this side. */
export const REPLAY = 'bare-requests';

const DEPENDENTS: readonly ResourceType[] = [ConfigMap, Secret, Deployment];
/** As the operator has them. */
const WORKERS = 32;
const CONNECTIONS = 64;
const FIELD_MANAGER = `${Site.plural}.${Site.group}`;

interface Patch {
  readonly path: string;
  readonly contentType: string;
  readonly body: string;
}

function collectionOf({ apiVersion, group, plural }: ResourceType): string {
  return `/${group ? 'apis' : 'api'}/${apiVersion}/namespaces/default/${plural}`;
}

function applyOf(type: ResourceType, object: KubernetesObject, resourceVersion?: string): Patch {
  return {
    path: `${collectionOf(type)}/${object.metadata.name}?fieldManager=${FIELD_MANAGER}&force=true&fieldValidation=Ignore`,
    contentType: 'application/apply-patch+yaml',
    body: JSON.stringify({ ...object, metadata: { ...object.metadata, resourceVersion } }),
  };
}

function observationOf({ metadata }: Site): Patch {
  return {
    path: `${collectionOf(Site)}/${metadata.name}/status?fieldManager=${FIELD_MANAGER}`,
    contentType: 'application/json-patch+json',
    body: JSON.stringify([
      { op: 'add', path: '/status', value: { observedGeneration: metadata.generation } },
      { op: 'replace', path: '/metadata/resourceVersion', value: metadata.resourceVersion },
    ]),
  };
}

/** What the operator would apply for a Site, in the order of {@link DEPENDENTS}. */
async function appliesFor(site: Site, resourceVersion?: string): Promise<Patch[]> {
  const run = await runReconcile(new SiteReconciler(), site);
  return DEPENDENTS.map((type) =>
    applyOf(type, run.intended(type)[0] ?? assert.fail(type.kind), resourceVersion),
  );
}

/**
 * The floor under the wall times: the operator's writes and watches, with no operator. Every body is made before
 * the clock starts, and every answer is thrown away unread.
 */
export async function replay(stage: Stage, signal: AbortSignal): Promise<Partial<Figures>> {
  const { cluster, names, tracker } = stage;
  const { origin, connect, headers } = accessTo(cluster);
  const pool = new Pool(origin, {
    connect,
    connections: CONNECTIONS + DEPENDENTS.length + 1,
    bodyTimeout: 0,
  });
  const send = async ({ path, contentType, body }: Patch): Promise<void> => {
    const answer = await pool.request({
      method: 'PATCH',
      path,
      headers: { ...headers, 'content-type': contentType },
      body,
    });
    if (answer.statusCode >= 300) throw new Error(`${path}: ${await answer.body.text()}`);
    await answer.body.dump();
  };
  try {
    const sites = await cluster.client.list(Site);
    const plans: { applies: Patch[]; status: Patch }[] = [];
    for (const site of sites)
      plans.push({ applies: await appliesFor(site, '1'), status: observationOf(site) });
    const since = sites
      .map(({ metadata }) => Number(metadata.resourceVersion))
      .reduce((a, b) => Math.max(a, b));
    for (const type of [Site, ...DEPENDENTS]) {
      const path = `${collectionOf(type)}?watch=true&resourceVersion=${since}`;
      const { statusCode, body } = await pool.request({ method: 'GET', path, headers, signal });
      assert.equal(statusCode, 200, path);
      body.on('error', () => {}).resume();
    }

    const queue = plans.values();
    const work = async (): Promise<void> => {
      for (const { applies, status } of queue) {
        await Promise.all(applies.map(send));
        await send(status);
      }
    };
    const started = performance.now();
    const [observedAt] = await Promise.all([
      tracker.until(names, isObserved),
      Promise.all(Array.from({ length: WORKERS }, work)),
    ]);
    await check(stage);

    const editTimes: number[] = [];
    for (const [turn, name] of namesToEdit(stage, stage.edits).entries()) {
      const html = htmlOf(`edit ${turn}`);
      const site = sites.find(({ metadata }) => metadata.name === name) ?? assert.fail(name);
      const [page] = await appliesFor({ ...site, spec: { ...site.spec, html } });
      const began = performance.now();
      const { edited, observed } = await edit(stage, name, html);
      await send(page as Patch);
      await send(observationOf(edited));
      editTimes.push((await observed()) - began);
    }
    await check(stage);
    return {
      convergeSeconds: (observedAt - started) / 1000,
      editMedianMilliseconds: median(editTimes),
      editP99Milliseconds: quantile(editTimes, 0.99),
    };
  } finally {
    await pool.destroy();
  }
}
