import type { Deployment } from '@steersman/core/kinds';

/** The API group of the Operator Lifecycle Manager. */
export const OLM_GROUP = 'operators.coreos.com';
/** The kind that describes one release of an operator to OLM. */
export const CSV_KIND = 'ClusterServiceVersion';

/** OLM lists the OperatorGroup's namespaces in this annotation of the pods. It is empty for all namespaces. */
const TARGETS_ANNOTATION = 'olm.targetNamespaces';
const TARGETS_VARIABLE = 'OLM_TARGET_NAMESPACES';

/** The variables with which the controllers watch the OperatorGroup's namespaces. */
export const TARGET_VARIABLES = [
  {
    name: TARGETS_VARIABLE,
    valueFrom: { fieldRef: { fieldPath: `metadata.annotations['${TARGETS_ANNOTATION}']` } },
  },
  // The comma makes a list of a single namespace that is named "all" or "current".
  { name: 'STEERSMAN_NAMESPACES', value: `$(${TARGETS_VARIABLE}),` },
];

/** A variable's value as the Deployment's pods see it, if it refers to the OperatorGroup's namespaces. */
export function withTargetNamespaces(value: string, deployment: Deployment | undefined): string {
  const targets = deployment?.spec?.template.metadata?.annotations?.[TARGETS_ANNOTATION];
  return targets === undefined ? value : value.replace(`$(${TARGETS_VARIABLE})`, () => targets);
}

/** The name of the Service that OLM makes for a Deployment's webhooks. */
export function olmServiceOf(deployment: string): string {
  return `${deployment}-service`;
}

/** The name of the ConfigMap which shows that a bundle's admission.yaml has been applied. */
export function admissionMarkerOf(deployment: string): string {
  return `${deployment}-admission-policy`;
}
