import type { Container } from '@steersman/core/kinds';
import { toYaml, toYamlStream } from '../yaml-output.ts';
import { annotated, type Objects } from './objects.ts';

/** A placeholder for the Helm release's namespace, which is replaced once the objects have been rendered. */
export const RELEASE_NAMESPACE = 'steersman-release-namespace';

const placeholder = (value: string): string => `steersman-helm-value-${value}`;

/** The files of a chart, by their paths in it. */
export function chartOf(objects: Objects, name: string, version: string): Record<string, string> {
  const { spec } = objects.deployment;
  const [container] = (spec?.template.spec?.containers ?? []) as [Container];
  const values = { image: container.image, replicas: spec?.replicas, resources: container.resources };
  const containers = [{ ...container, image: placeholder('image'), resources: placeholder('resources') }];
  const template = { ...spec?.template, spec: { ...spec?.template.spec, containers } };
  const deployment = {
    ...objects.deployment,
    spec: { ...spec, replicas: placeholder('replicas'), template },
  };
  const templates = {
    // The CRDs are templates, because Helm never upgrades crds/, and would not fill in a conversion webhook's namespace
    // there.
    crds: objects.crds.map((crd) => annotated(crd, { 'helm.sh/resource-policy': 'keep' })),
    rbac: objects.rbac,
    deployment: [deployment],
    extensions: objects.extensions,
  };
  return {
    'Chart.yaml': toYaml({ apiVersion: 'v2', name, type: 'application', version, appVersion: version }),
    'values.yaml': toYaml(values),
    ...Object.fromEntries(
      Object.entries(templates)
        .filter(([, list]) => list.length > 0)
        .map(([file, list]) => [`templates/${file}.yaml`, toTemplate(list)]),
    ),
  };
}

function toTemplate(objects: readonly unknown[]): string {
  return (
    toYamlStream(objects)
      // Braces in the user's text, such as a description, are escaped so that Helm does not evaluate them.
      .replace(/\{\{+/g, (braces) => `{{ "${braces}" }}`)
      .replace(new RegExp(`${placeholder('(\\w+)')}$`, 'gm'), '{{ toJson .Values.$1 }}')
      // Where the namespace is a whole value, it is quoted, since YAML would read a name such as 2024 as a number.
      .replace(new RegExp(`(?<=[:-] )${RELEASE_NAMESPACE}$`, 'gm'), '{{ quote .Release.Namespace }}')
      .replaceAll(RELEASE_NAMESPACE, '{{ .Release.Namespace }}')
  );
}
