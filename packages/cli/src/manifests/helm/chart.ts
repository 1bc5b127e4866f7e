import type { InstallationTarget } from '@steersman/core';
import type { Loaded } from '../../entry.ts';
import { toYaml } from '../../yaml-output.ts';
import { leaseNameOf } from '../deployment.ts';
import { annotated, type Objects } from '../objects.ts';
import { deploymentTemplate } from './deployment.ts';
import { monitoringTemplate } from './monitoring.ts';
import { policiesTemplate } from './policies.ts';
import { rbacTemplate } from './rbac.ts';
import { helpersOf, toTemplate, type Documents } from './template.ts';
import { valueFilesOf } from './values.ts';

/** The files of a chart, by their paths in it. With its default values, the chart renders as `objects`. */
export function chartOf(
  { operator, core }: Loaded,
  objects: Objects,
  target: InstallationTarget,
  version: string,
): Record<string, string> {
  const { name } = target;
  const description = core.describeOperator(operator, target);
  const leaseName = leaseNameOf(description, target);
  const templates: Record<string, Documents> = {
    // The CRDs are templates, because Helm never upgrades crds/, and would not fill in a conversion webhook's namespace
    // there.
    crds: objects.crds.map((crd) => annotated(crd, { 'helm.sh/resource-policy': 'keep' })),
    rbac: rbacTemplate((namespaces) => core.accessOf(operator, target, leaseName, namespaces), target),
    admission: objects.admission,
    deployment: deploymentTemplate(objects.deployment, description),
    extensions: objects.extensions,
    policies: policiesTemplate(description, target),
    monitoring: monitoringTemplate(description, target),
  };
  return {
    'Chart.yaml': toYaml({ apiVersion: 'v2', name, type: 'application', version, appVersion: version }),
    ...valueFilesOf(objects.deployment),
    'templates/_steersman.tpl': helpersOf(name),
    ...Object.fromEntries(
      Object.entries(templates)
        .filter(([, documents]) => documents.length > 0)
        .map(([file, documents]) => [`templates/${file}.yaml`, toTemplate(documents, name)]),
    ),
  };
}
