import type { InstallationTarget, KubernetesObject } from '@steersman/core';
import type { CustomResourceDefinition } from '@steersman/core/kinds';
import type { Loaded } from '../../entry.ts';
import { CommandError } from '../../errors.ts';
import { toYaml } from '../../yaml-output.ts';
import { isWebhookConfiguration } from '../earlier-releases.ts';
import { SCRAPER_RULES } from '../metrics.ts';
import type { Objects } from '../objects.ts';
import { roleObjects } from '../rbac.ts';
import { admissionFilesOf, waitingForAdmission } from './admission.ts';
import { readBase, type Base } from './base.ts';
import { CSV_KIND, OLM_GROUP } from './conventions.ts';
import { installOf } from './install.ts';
import { webhookDefinitionsOf, withOlmService } from './webhooks.ts';

/** What the command line and package.json say of a release. */
export interface Release {
  readonly version: string;
  /** The first is the default. */
  readonly channels: readonly string[];
  readonly baseFile: string | undefined;
}

/** It tells webhooks where OLM mounts their certificate, and so that OLM keeps their Service and configurations. */
export const OLM_ENVIRONMENT = { OLM_CERTIFICATE_FOLDER: '/tmp/k8s-webhook-server/serving-certs' };

/** The kinds that OLM installs from a bundle. Bindings are left out, since their subjects would need a namespace. */
const BUNDLED_KINDS = [
  'ClusterRole',
  'ConfigMap',
  'PodDisruptionBudget',
  'PriorityClass',
  'PrometheusRule',
  'Role',
  'Secret',
  'Service',
  'ServiceMonitor',
];
const SEMANTIC_VERSION = /^\d+\.\d+\.\d+(?:[-+][\da-z.+-]*[\da-z])?$/i;

/** The files of an OLM bundle, by their paths in it. `target.namespace` is only suggested to whoever installs it. */
export function bundleOf(
  loaded: Loaded,
  objects: Objects,
  target: InstallationTarget,
  { version, channels, baseFile }: Release,
): Record<string, string> {
  const { name } = target;
  const description = loaded.core.describeOperator(loaded.operator, target);
  const base = readBase(baseFile);
  const webhooks = webhookDefinitionsOf(objects, target);
  const csv = {
    apiVersion: `${OLM_GROUP}/v1alpha1`,
    kind: CSV_KIND,
    metadata: {
      name: csvNameOf(name, version),
      labels: base.metadata.labels,
      annotations: {
        containerImage: objects.deployment.spec?.template.spec?.containers[0]?.image,
        'operatorframework.io/suggested-namespace': target.namespace,
        ...base.metadata.annotations,
      },
    },
    spec: {
      displayName: name,
      provider: { name },
      minKubeVersion: '1.30.0',
      ...base.spec,
      version,
      customresourcedefinitions: {
        ...base.spec.customresourcedefinitions,
        owned: ownedOf(objects.crds, base),
      },
      ...installOf(loaded, description, waitingForAdmission(objects, target), target),
      webhookdefinitions: webhooks.length > 0 ? webhooks : undefined,
    },
  };
  const others = [
    ...objects.crds.map((crd) => withOlmService(crd, target)),
    ...objects.extensions
      .filter((object) => !isWebhookConfiguration(object))
      .map((object) => bundled(object, target)),
    ...(description.secureMetricsPort === undefined
      ? []
      : roleObjects(target, { name: `${name}-metrics-reader` }, SCRAPER_RULES).slice(0, 1)),
  ];
  const annotations = annotationsOf(name, channels);
  return {
    [fileOf(name, CSV_KIND)]: toYaml(csv),
    ...Object.fromEntries(
      others.map((object) => [fileOf(object.metadata.name, object.kind), toYaml(object)]),
    ),
    ...admissionFilesOf(objects, target),
    'metadata/annotations.yaml': toYaml({ annotations }),
    'bundle.Dockerfile': [
      'FROM scratch',
      ...Object.entries(annotations).map(([key, value]) => `LABEL ${key}=${value}`),
      'COPY manifests /manifests/',
      'COPY metadata /metadata/\n',
    ].join('\n'),
  };
}

function fileOf(name: string, kind: string): string {
  return `manifests/${encodeURIComponent(name)}.${kind.toLowerCase()}.yaml`;
}

function annotationsOf(name: string, channels: readonly string[]): Record<string, string | undefined> {
  const values = {
    mediatype: 'registry+v1',
    manifests: 'manifests/',
    metadata: 'metadata/',
    package: name,
    channels: channels.join(','),
    'channel.default': channels[0],
  };
  return Object.fromEntries(
    Object.entries(values).map(([key, value]) => [`operators.operatorframework.io.bundle.${key}.v1`, value]),
  );
}

/** OLM puts this name into labels, which take neither "+" nor more than 63 characters. */
function csvNameOf(name: string, version: string): string {
  if (!SEMANTIC_VERSION.test(version) || version === '0.0.0')
    throw new CommandError(
      `OLM cannot order the version "${version}". Give package.json a "version" such as 1.0.0.`,
    );
  const csvName = `${name}.v${version.toLowerCase().replaceAll('+', '-')}`;
  if (csvName.length <= 63) return csvName;
  throw new CommandError(
    `"${csvName}" has more than the 63 characters that OLM allows. Choose a shorter --name.`,
  );
}

/** An entry for each version of each CRD. The base may add to one, as with `specDescriptors`. */
function ownedOf(crds: readonly CustomResourceDefinition[], base: Base): object[] {
  const owned = crds.flatMap(({ metadata: { name }, spec: { names, versions } }) =>
    versions.map(({ name: version, schema }) => ({
      name,
      version,
      kind: names.kind,
      displayName: names.kind,
      description: schema?.openAPIV3Schema?.description,
    })),
  );
  for (const given of base.spec.customresourcedefinitions.owned) {
    const entry = owned.find(({ name, version }) => name === given.name && version === given.version);
    if (!entry)
      throw new CommandError(
        `--csv describes ${given.name} ${given.version}, which the operator does not define. Remove it.`,
      );
    Object.assign(entry, given);
  }
  return owned;
}

/** OLM puts each namespaced object into the namespace that the operator is installed in. */
function bundled(object: KubernetesObject, target: InstallationTarget): KubernetesObject {
  const { namespace = target.namespace, ...metadata } = object.metadata;
  if (BUNDLED_KINDS.includes(object.kind) && namespace === target.namespace) return { ...object, metadata };
  throw new CommandError(
    `An extension adds the ${object.kind} ${metadata.name}, which an OLM bundle cannot hold. A bundle takes only these ` +
      `kinds, and only in the operator's namespace: ${BUNDLED_KINDS.join(', ')}. Use a Helm chart, or leave the object out.`,
  );
}
