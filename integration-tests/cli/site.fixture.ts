import {
  defineResource,
  ExternalDependentResource,
  isReady,
  KubernetesBulkDependentResource,
  KubernetesDependentResource,
  Operator,
  PollingEventSource,
  type OperatorOptions,
  type ResourceOf,
} from '@steersman/core';
import { ConfigMap, Deployment, Secret } from '@steersman/core/kinds';
import * as z from 'zod';

export const siteType = (release: string) =>
  defineResource({
    group: 'plan.cli.test',
    version: 'v1',
    kind: 'Site',
    spec: z.object({
      title: release === 'strict' ? z.string().max(4) : z.string(),
      ...(release !== 'strict' && { owner: z.string().optional() }),
    }),
  });
type Site = ResourceOf<ReturnType<typeof siteType>>;

function forbidden(what: string): never {
  console.error(`FORBIDDEN: ${what}`);
  throw new Error(what);
}

/** The release `old` is the one that runs. `new` changes its dependents, and `strict` its schema. */
export function siteOperator(release: string, options: OperatorOptions = {}) {
  const isNew = release === 'new';
  const page = new KubernetesDependentResource(ConfigMap, {
    name: 'page',
    desired: (site: Site) => {
      if (isNew && site.spec.title === 'broken') throw new Error('No such theme');
      return { data: { html: `<h1>${site.spec.title}</h1>\n${isNew ? 'Welcome' : 'Hello'}\n` } };
    },
  });
  const keys = new KubernetesDependentResource(Secret, {
    desired: () => ({
      stringData: { user: 'sesame-user', token: isNew ? 'sesame-new' : 'sesame-old' },
    }),
  });
  const extras = new KubernetesBulkDependentResource(ConfigMap, {
    name: 'extras',
    onImmutableChange: 'recreate',
    desired: ({ metadata: { name } }: Site, context) => [
      {
        metadata: { name: `${name}-${isNew ? 'added' : 'dropped'}` },
        data: { copy: `key=${atob(context.getSecondaryResource(Secret)?.data?.['token'] ?? '')}` },
      },
      { metadata: { name: `${name}-frozen` }, immutable: true, data: { isNew: String(isNew) } },
    ],
  });
  const server = new KubernetesDependentResource(Deployment, {
    rollOnChange: [page],
    desired: ({ metadata: { name } }: Site) => ({
      spec: {
        selector: { matchLabels: { name } },
        template: {
          metadata: { labels: { name } },
          spec: {
            containers: [
              {
                name: 'web',
                image: 'web',
                env: [{ name: 'PAGE', valueFrom: { configMapKeyRef: { name, key: 'html' } } }],
              },
            ],
          },
        },
      },
    }),
  });
  const dns = new ExternalDependentResource({
    name: 'dns',
    desired: () => forbidden('desired'),
    fetch: () => forbidden('fetch'),
    create: () => forbidden('create'),
  });
  const record = new KubernetesDependentResource(ConfigMap, {
    name: 'record',
    desired: () => forbidden('record'),
  });
  return new Operator(options).register(
    {
      prepareEventSources: () =>
        isNew ? [new PollingEventSource({ fetchAll: () => forbidden('poll') })] : [],
      reconcile: () => (isNew ? forbidden('reconcile') : undefined),
    },
    {
      resource: siteType(release),
      workflow: {
        dependents: [
          page,
          keys,
          { dependent: extras, dependsOn: [keys] },
          { dependent: server, dependsOn: [page], readyPostcondition: isReady },
          ...(isNew ? [dns, { dependent: record, dependsOn: [dns] }] : []),
        ],
      },
    },
  );
}

export default siteOperator(process.env.RELEASE ?? 'old');
